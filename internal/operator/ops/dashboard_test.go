package ops

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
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

func TestAdviceIsMergedByCure(t *testing.T) {
	row := func(cure, subject string, lost time.Duration) insights.Advice {
		return insights.Advice{Cause: "changed", Cure: cure, Subject: subject, Example: "on " + subject, Requests: 1, Lost: lost * time.Millisecond}
	}
	rows := []insights.Advice{row("refresh", "z", 9), row("bound", "a", 5), row("bound", "a", 4)}
	for _, table := range []string{"b", "c", "d", "e", "f", "f", "g"} {
		rows = append(rows, row("bound", table, 1))
	}
	want := []advice{
		{Cause: "changed", Cure: "bound", Subjects: []string{"a", "b", "c", "d", "e"}, MoreSubjects: 2, Example: "on a", Requests: 9, LostMS: 16},
		{Cause: "changed", Cure: "refresh", Subjects: []string{"z"}, Example: "on z", Requests: 1, LostMS: 9},
	}
	if got := byCure(rows); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestManyPagesShareOneCheckOfTheBackend(t *testing.T) {
	var asked atomic.Int32
	var failure error
	check := newBackendCheck(func(context.Context) ([]string, error) {
		if asked.Add(1); failure != nil {
			return nil, failure
		}
		return []string{"sales"}, nil
	})
	defer check.close()
	again := func(want string) {
		t.Helper()
		check.latest()
		check.checks.Wait()
		databases, problem := check.latest()
		if got := fmt.Sprint(asked.Load(), databases, problem); got != want {
			t.Errorf("checks, databases and problem = %s, want %s", got, want)
		}
	}
	again("1 [sales]")
	again("1 [sales]")
	failure, check.ended = errors.New("refused"), time.Time{}
	again("2 [sales]refused")
	failure, check.ended = nil, time.Time{}
	again("3 [sales]")
}
