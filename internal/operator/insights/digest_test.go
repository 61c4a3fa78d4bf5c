package insights

import (
	"reflect"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

func TestDigestIsBoundedInTimeAndRequests(t *testing.T) {
	f := newFixture(t, Options{})
	s := f.login("ann")
	f.record(s, "SELECT old FROM t", missed(eligibility.TablesChanged, "dbo.t", time.Minute))
	f.now = f.now.Add(2 * time.Hour)
	start := f.now
	f.record(s, "SELECT GETDATE() FROM t", missed(eligibility.RuntimeConstant, "GETDATE", 300*time.Millisecond))
	f.record(s, "SELECT a FROM t WHERE b = 1", aHit)
	f.record(s, "SELECT a FROM t WHERE b = 2", aHit)

	d, err := f.Digest(t.Context(), time.Hour, 100)
	must(t, err)
	for i := range d.Queries {
		d.Queries[i].Hash = ""
	}
	wantQueries := []QuerySummary{
		{Command: "SELECT a FROM t WHERE b = 2", Runs: 2, Hits: 2, Elapsed: 2 * aHit.Elapsed, Saved: 2 * aHit.Saved},
		{Command: "SELECT GETDATE() FROM t", Runs: 1, Elapsed: 300 * time.Millisecond, Cause: "runtime_constant"},
	}
	wantAdvice := []Advice{{"sales", "runtime_constant", "GETDATE", cures[eligibility.RuntimeConstant], "SELECT GETDATE() FROM t", NewStatement("SELECT GETDATE() FROM t").Shape(), 1, 300 * time.Millisecond}}
	if d.Requests != 3 || !d.Since.Equal(start) || !reflect.DeepEqual(d.Queries, wantQueries) || !reflect.DeepEqual(d.Advice, wantAdvice) {
		t.Errorf("the last hour = %+v", d)
	}

	d, err = f.Digest(t.Context(), 24*time.Hour, 2)
	must(t, err)
	if d.Requests != 2 || !d.Since.Equal(start.Add(time.Second)) || len(d.Queries) != 1 || d.Advice != nil {
		t.Errorf("the last two requests = %+v", d)
	}
}
