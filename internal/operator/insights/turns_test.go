package insights

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/storage/budget"
)

func TestOneLoginLeavesATurnForOthersSummaries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all turns
		ctx, cancel := context.WithCancel(t.Context())
		ask := func(login, view string) chan func() {
			q, err := parseQuery("SELECT * FROM queryinsights." + view)
			must(t, err)
			turn := make(chan func(), 1)
			go func() {
				if leave, err := all.take(ctx, login, q); err == nil {
					turn <- leave
				}
			}()
			synctest.Wait()
			return turn
		}
		var anns []chan func()
		for _, view := range []string{"Exec_Requests_History", "long_running_queries"} {
			for i := range 4 {
				turn := ask("ann", view)
				if anns = append(anns, turn); len(turn) == 1 != (i < 2) {
					t.Fatalf("query %d on %s: %d turns", i, view, len(turn))
				}
			}
		}
		if len(ask("bob", "result_cache_stats")) == 0 {
			t.Error("another login's summary has to wait")
		}
		(<-anns[4])()
		if synctest.Wait(); len(anns[6]) == 0 || len(anns[7]) > 0 {
			t.Error("a free turn did not go to the first in line alone")
		}
		cancel()
		if synctest.Wait(); len(all.requests.waiting)+len(all.summaries.waiting) > 0 {
			t.Error("a cancelled query stays in line")
		}
	})
}

func TestQueriesShareTheBudget(t *testing.T) {
	memory := budget.New(64 << 20)
	f := newFixture(t, Options{Memory: memory})
	f.traffic()
	const (
		rows    = " FROM ~result_cache_stats, GENERATE_SERIES(1, 3000)"
		sorting = "SELECT COUNT(DISTINCT CONCAT(REPLICATE('x', 7000), value))" + rows
	)
	send := func() error {
		q, err := parseQuery(strings.ReplaceAll("SELECT REPLICATE('x', 100)"+rows, "~", "queryinsights."))
		must(t, err)
		q.Memory = new(memory.Claim())
		defer q.Memory.Release()
		_, _, err = f.Query(t.Context(), everyone, q)
		return err
	}

	others := memory.ClaimWith(0)
	others.Set(64 << 20)
	f.expectError(sorting, engine.NumberNoMemory, "too little memory free")
	expectError(t, send(), engine.NumberNoMemory, "too little memory free")
	for view := range views {
		f.rows(everyone, "SELECT COUNT(*) FROM ~"+view)
	}

	others.Release()
	f.expect(everyone, sorting, "3000")
	must(t, send())
	if memory.Used() != 0 {
		t.Errorf("%d bytes are still claimed", memory.Used())
	}
}
