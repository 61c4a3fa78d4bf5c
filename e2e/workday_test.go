package e2e

import (
	"os"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

// The benchmark's working day, made short: with no source installed and a write before every
// query, each cacheable query hits except the first after a load of its own tables.
func TestWorkingDay(t *testing.T) {
	got := playDay(t, false)
	// Eight of the ten tiles are cacheable. All eight miss at first, six after the load of
	// orders, two after that of visits, and one after that of products.
	const cacheable, hits = 8 * 8, 8*8 - 8 - 6 - 2 - 1
	if got.Queries != 80 || got.Cacheable != cacheable || got.HitsDue != hits || got.Hits != hits || len(got.Missed)+len(got.Different) > 0 {
		t.Errorf("got %+v, want %d hits of %d cacheable queries, and no different answer", got, hits, cacheable)
	}
}

func TestWorkingDayUnderExtendedRules(t *testing.T) {
	got := playDay(t, true)
	// The eight tiles above miss 17 times. Of the seven more, one misses for each of two stores, the masked one for each of three
	// viewers (only two on Babelfish), and two on the clock once.
	// One on orders and one on visits miss twice, and the greeting misses for each of three viewers before and after a load.
	const queries, hits = 15 * 8, 15*8 - 17 - 2 - 3 - 2 - 4 - 6
	if got.Cacheable != queries || got.HitsDue != hits || len(got.Missed)+len(got.Different) > 0 {
		t.Errorf("got %+v, want %d hits of %d queries, and no different answer", got, hits, queries)
	}
}

func playDay(t *testing.T, extended bool) workday.Outcome {
	day := workday.Day{Rows: 2000, Showings: 8, LoadEvery: 2}
	b := testbed.NewBackend(t)
	flags := []string{"--min-table-rows", "1000"}
	if b.Platform == testbed.Babelfish {
		postgres := os.Getenv("TDSCACHE_TEST_POSTGRES")
		if postgres == "" {
			t.Skip("the change stream needs TDSCACHE_TEST_POSTGRES")
		}
		flags = append(flags, "--change-stream", postgres)
	}
	logins := []testbed.Login{b.NewLogin(t, "ann"), b.NewLogin(t, "bob"), b.NewLogin(t, "eve")}
	twin, schema := b.NewDatabase(t), workday.Schema(day.Rows, "ann", "bob", "eve")
	if extended {
		day.Neighbour, flags = twin, append(flags, "--rules=extended")
		schema = append(schema, workday.ExtendedSchema(b.Platform == testbed.Babelfish, "ann", "bob", "eve")...)
	}
	proxy := b.Serve(t, nil, flags...)

	// Each day starts from the same rows, in a database of its own.
	directly := testbed.With("database", twin)
	twinAdmin := b.Connect(t, directly)
	for _, login := range logins {
		twinAdmin.Exec("CREATE USER " + login.User + " FOR LOGIN " + login.Name)
	}
	twinAdmin.Exec(schema...)
	b.Exec(t, schema...)
	proxy.Enable(t)
	b.Connect(t, directly, proxy.Through).Exec(turnOn)

	connect := func(open func(string, tdstest.Options) (*tdstest.Conn, error), options ...testbed.Option) *tdstest.Conn {
		target := b.Target(options...)
		conn, err := open(target.Addr, tdstest.Options{
			User: target.User, Password: target.Password, Database: target.Params.Get("database"), Encryption: tds.TLSLoginOnly,
		})
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	play := func(writer *tdstest.Conn, route testbed.Option) []workday.Query {
		var viewers []*tdstest.Conn
		for _, login := range logins {
			viewers = append(viewers, connect(workday.ConnectViewer, route, testbed.As(login)))
		}
		queries, err := day.Play(writer, viewers...)
		must(t, err)
		return queries
	}
	direct := play(connect(tdstest.Connect, directly), directly)

	writer, admin := connect(tdstest.Connect), connect(tdstest.Connect, proxy.Through)
	ready, err := workday.AwaitTableSources(writer, admin, testbed.WaitLimit)
	must(t, err)
	if !ready {
		t.Fatal("no result outlives a write to an unrelated table")
	}
	got, err := workday.Compare(play(writer, proxy.Through), direct, admin)
	must(t, err)
	return got
}
