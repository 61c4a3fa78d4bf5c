package ops

import (
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
)

func TestManyPagesShareOneDashboard(t *testing.T) {
	var cache dashboardCache
	clock, builds := time.Unix(0, 0), 0
	get := func() {
		cache.get(func() time.Time { return clock }, func() *dashboard {
			builds++
			clock = clock.Add(10 * dashboardLife) // slow work must not use up its own result's life
			return &dashboard{}
		})
	}
	var pages sync.WaitGroup
	for range 50 {
		pages.Go(get)
	}
	if pages.Wait(); builds != 1 {
		t.Fatalf("50 pages caused %d builds", builds)
	}
	clock = clock.Add(dashboardLife)
	if get(); builds != 2 {
		t.Fatalf("%d builds once the first had expired, want 2", builds)
	}
}

func TestAdviceIsMergedByCause(t *testing.T) {
	row := func(cause, subject string, lost time.Duration) insights.Advice {
		return insights.Advice{Cause: cause, Subject: subject, Example: "on " + subject, Requests: 1, Lost: lost * time.Millisecond}
	}
	got := byCause([]insights.Advice{row("clock", "GETDATE", 9), row("changed", "a", 5), row("changed", "a", 4), row("changed", "b", 3), row("changed", "c", 2), row("changed", "d", 1)})
	want := []advice{
		{Cause: "changed", Subjects: []string{"a", "b", "c"}, Example: "on a", Requests: 5, LostMS: 15},
		{Cause: "clock", Subjects: []string{"GETDATE"}, Example: "on GETDATE", Requests: 1, LostMS: 9},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}
