package e2e

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestFault13PartialResultStoredAsWhole(t *testing.T) {
	t.Run("cancelled", func(t *testing.T) {
		bed := testbed.New(t)
		s := bed.Session(t)
		ctx, cancel := context.WithCancel(t.Context())
		end := bed.Shim.HoldReply(t, testbed.Marked("CROSS JOIN"))
		fill := s.Go(ctx, pairs)
		end.Wait()
		cancel()
		letItArrive()
		end.Release()
		if got := <-fill; !errors.Is(got.Err, context.Canceled) {
			t.Fatalf("got %v, want it cancelled", got)
		}
		s.Same(pairs) // the backend did finish, so a whole entry would be as right as none
		s.Hit(pairs)
	})
	t.Run("connection lost", func(t *testing.T) {
		bed := testbed.New(t)
		end := bed.Shim.HoldReply(t, testbed.Marked("CROSS JOIN"))
		fill := bed.Session(t).Go(t.Context(), pairs)
		end.Wait()
		end.Cut()
		if got := <-fill; got.Err == nil {
			t.Fatalf("a cut reply passed for whole: %v", got)
		}
		bed.Session(t).Warm(pairs)
	})
	t.Run("over the limit", func(t *testing.T) {
		s := testbed.New(t, "--max-result-rows", "20").Session(t)
		s.Uncached(eligibility.TooManyRows, pairs)
		s.Warm("SELECT id FROM dbo.sales ORDER BY id")
	})
	t.Run("error after some rows", func(t *testing.T) {
		s := testbed.New(t).Session(t)
		const divide = "SELECT id, 100 / (id - 15) AS ratio FROM dbo.sales"
		s.Fails(divide)
		s.Fails(divide)
		s.Recorded(testbed.NotApplicable, eligibility.ReplyError)
		s.Direct.Exec("DELETE FROM dbo.sales WHERE id = 15")
		s.Warm(divide)
	})
}

// stampede holds one session's query at the shim, and sends the same from many others.
// After befall has dealt with the first, all the others must get the right answer.
func stampede(t *testing.T, bed *testbed.Bed, query string, befall func(leader *testbed.Hold, cancel func())) (executions, hits int) {
	t.Helper()
	query += marker
	var followers []*testbed.Conn
	for range crowd {
		followers = append(followers, bed.Connect(t, bed.Through))
	}
	want := bed.Connect(t).Query(query)
	runs := bed.Shim.Count(testbed.Marked(marker))
	leader := bed.Shim.HoldReply(t, testbed.Marked(marker))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first := bed.Connect(t, bed.Through).Go(ctx, query)
	leader.Wait()
	var answers []<-chan testbed.Result
	for _, c := range followers {
		answers = append(answers, c.Go(t.Context(), query))
	}
	letItArrive()
	befall(leader, cancel)
	for _, answer := range answers {
		got := <-answer
		if !got.Same(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if got.Hit {
			hits++
		}
	}
	leader.Release()
	<-first
	return int(runs.Load()), hits
}

const (
	crowd  = 50
	marker = " /* stampede */"
)

// shared checks that a stampede ran its query at most so often, and that the other sessions had hits.
func shared(t *testing.T, bed *testbed.Bed, most int, befall func(*testbed.Hold, func())) {
	t.Helper()
	s := bed.Session(t)
	s.Warm(total)
	attempt := 0
	must(t, bed.Quietly(func() error {
		attempt++
		executions, hits := stampede(t, bed, fmt.Sprint(total, " WHERE id > -", attempt), befall)
		if executions > most || hits != crowd+1-executions {
			return fmt.Errorf("%d executions and %d hits, want at most %d executions", executions, hits, most)
		}
		return nil
	}))
}

func TestManySessionsCauseOneExecution(t *testing.T) {
	shared(t, testbed.New(t), 1, func(leader *testbed.Hold, _ func()) { leader.Release() })
}

func TestFault23FillingRequestFails(t *testing.T) {
	t.Run("connection lost", func(t *testing.T) {
		shared(t, testbed.New(t), 2, func(leader *testbed.Hold, _ func()) { leader.Cut() })
	})
	t.Run("cancelled", func(t *testing.T) {
		shared(t, testbed.New(t), 2, func(leader *testbed.Hold, cancel func()) {
			cancel()
			letItArrive()
			leader.Release()
		})
	})
	t.Run("error", func(t *testing.T) {
		bed := testbed.New(t)
		// Only the first execution fails: the shim misspells a column in it.
		var spoiled atomic.Bool
		bed.Shim.OnRequest(func(r *testbed.Request) {
			if r.Contains(marker) && !spoiled.Swap(true) {
				r.Replace("SUM(amount)", "SUM(amoumt)")
			}
		})
		shared(t, bed, 2, func(leader *testbed.Hold, _ func()) { leader.Release() })
	})
	t.Run("an old entry is not handed out", func(t *testing.T) {
		bed := testbed.New(t)
		s := bed.Session(t)
		s.Warm(total)
		s.Direct.Exec(raise)
		stampede(t, bed, total, func(leader *testbed.Hold, _ func()) { leader.Cut() })
		s.Hit(total)
	})
	t.Run("over the limit", func(t *testing.T) {
		_, hits := stampede(t, testbed.New(t, "--max-result-rows", "2"), stores, func(leader *testbed.Hold, _ func()) { leader.Release() })
		equal(t, "hits", hits, 0)
	})
}

// replayed compares a reply with a direct one, token by token, and reports whether it was a hit.
func replayed(t *testing.T, got, want tds.Reply) bool {
	t.Helper()
	must(t, got.Err())
	isHit := func(m tds.Message) bool { return m.Text == testbed.HitMessage }
	hit := slices.ContainsFunc(got.Messages, isHit)
	if !reflect.DeepEqual(got.Results, want.Results) || !slices.Equal(got.Dones, want.Dones) ||
		!slices.Equal(got.ReturnStatuses, want.ReturnStatuses) || !reflect.DeepEqual(got.EnvChanges, want.EnvChanges) {
		t.Fatalf("got  %.1000s\nwant %.1000s", fmt.Sprint(got.Dones, got.EnvChanges, got.Results), fmt.Sprint(want.Dones, want.EnvChanges, want.Results))
	}
	return hit
}

// wireHit runs a request twice on both connections. The second must be a hit.
func wireHit(t *testing.T, bed *testbed.Bed, proxied, direct *testbed.Wire, request func(*testbed.Wire) tds.Reply) {
	t.Helper()
	must(t, bed.Quietly(func() error {
		replayed(t, request(proxied), request(direct))
		if !replayed(t, request(proxied), request(direct)) {
			return errors.New("the second request was no hit")
		}
		return nil
	}))
}

func TestFault24ClientWithOtherCapabilities(t *testing.T) {
	bed := testbed.New(t)
	// TDS 7.2 has no datetime2 and no rows with a bitmap of NULLs.
	const query = "SELECT a.id, b.id AS other, a.note, NULLIF(1, 1) AS nothing, CAST(a.sold AS datetime2) AS sold, 'größe' AS narrow FROM dbo.sales a CROSS JOIN dbo.sales b ORDER BY 1, 2"
	for _, c := range []struct {
		name string
		edit func(*tds.Login7)
	}{
		{"UTF-8", func(l *tds.Login7) { l.Features = tds.Features{{ID: tds.FeatureUTF8}} }},
		{"plain", nil},
		{"small packets", func(l *tds.Login7) { l.PacketSize = 512 }},
		{"large packets", func(l *tds.Login7) { l.PacketSize = 16384 }},
		{"TDS 7.3", func(l *tds.Login7) { l.Version = tds.Version73 }},
		{"TDS 7.2", func(l *tds.Login7) { l.Version = tds.Version72 }},
	} {
		t.Run(c.name, func(t *testing.T) {
			wireHit(t, bed, bed.Wire(t, c.edit, bed.Through), bed.Wire(t, c.edit), func(w *testbed.Wire) tds.Reply { return w.Batch(query) })
		})
	}
}

func TestFault25SessionStateReplayed(t *testing.T) {
	bed := testbed.New(t)
	connect := func(t *testing.T) (proxied, direct *testbed.Wire) {
		return bed.Wire(t, nil, bed.Through), bed.Wire(t, nil)
	}
	t.Run("reset acknowledgement", func(t *testing.T) {
		proxied, direct := connect(t)
		for _, reset := range []bool{true, false, true} {
			wireHit(t, bed, proxied, direct, func(w *testbed.Wire) tds.Reply {
				if reset {
					w.Reset()
				}
				return w.Batch(total)
			})
		}
	})
	t.Run("prepared handle", func(t *testing.T) {
		const some = "SELECT id FROM dbo.sales WHERE id <= @n ORDER BY id"
		for others := range 2 {
			proxied, direct := connect(t)
			handles := map[*testbed.Wire]tds.Param{}
			for _, w := range []*testbed.Wire{proxied, direct} {
				// The second session's first handle means another statement.
				for range others {
					prepare(t, w, tds.ProcPrepExec, "SELECT @n AS n", named(1))
				}
				var reply tds.Reply
				handles[w], reply = prepare(t, w, tds.ProcPrepExec, some, named(2))
				equal(t, "rows", len(reply.Results[0].Rows), 2)
			}
			wireHit(t, bed, proxied, direct, func(w *testbed.Wire) tds.Reply { return w.Call(tds.ProcExecute, handles[w], named(int64(3+others))) })
		}
	})
	t.Run("row count", func(t *testing.T) {
		s := bed.Session(t)
		s.Miss(stores)
		s.Same("SELECT 1 AS one")
		s.Hit(stores)
		equal(t, "@@ROWCOUNT", s.Same("SELECT @@ROWCOUNT AS n").Value(), "3")
	})
}
