package refresh

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// The benchmark's working day, made short. No job tells the proxy of a load, and no cacheable query misses after its first run.
func TestWorkingDay(t *testing.T) {
	backend := emptyBackend(t)
	day := workday.Day{Rows: 2000, Showings: 8, LoadEvery: 2}
	flags := []string{"--min-table-rows=1000"}
	if backend.Platform == testbed.Babelfish {
		flags = append(flags, "--change-stream", backend.PostgresURL(t))
	}
	ann, warmer := backend.NewLogin(t, "ann"), backend.NewLogin(t, "warmer")
	directly := testbed.With("database", backend.NewDatabase(t))
	backend.Connect(t, directly).Exec(workday.Schema(day.Rows)...)
	backend.Exec(t, workday.Schema(day.Rows, "ann", "warmer")...)
	b := bedOf(t, backend, &warmer, flags...)
	connect := func(open func(string, tdstest.Options) (*tdstest.Conn, error), options ...testbed.Option) *tdstest.Conn {
		target := b.Target(options...)
		conn, err := open(target.Addr, tdstest.Options{User: target.User, Password: target.Password, Database: target.Params.Get("database")})
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	direct, err := day.Play(connect(tdstest.Connect, directly), connect(workday.ConnectViewer, directly))
	must(t, err)

	writer, admin := connect(tdstest.Connect), connect(tdstest.Connect, b.Through)
	ready, err := workday.AwaitTableSources(writer, admin, testbed.WaitLimit)
	must(t, err)
	equal(t, "whether a result outlives an unrelated write", ready, true)
	// Six tiles read orders, as does the query that has just hit. Two read visits, and one products.
	stored := []int{7, 9, 10}
	day.Refreshed, day.AfterLoad = true, func() {
		b.awaitStored(stored[0])
		stored = stored[1:]
	}
	proxied, err := day.Play(writer, connect(workday.ConnectViewer, b.Through, testbed.As(ann)), connect(workday.ConnectViewer, b.Through))
	must(t, err)
	got, err := workday.Compare(proxied, direct, admin)
	must(t, err)
	if got.Cacheable != 8*8 || got.Hits != 8*7 || len(got.Missed)+len(got.Different) > 0 {
		t.Errorf("got %+v, want only the first run of each of 8 tiles to miss, and no different answer", got)
	}
}
