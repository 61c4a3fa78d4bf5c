package insights

import (
	"fmt"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

// load is 32 sessions that run 200 statements at 70,000 requests a second, nine in ten of them hits.
type load struct {
	*fixture
	sessions   []*Session
	statements []*Statement
	sent       int
}

const requestsPerSave = 70_000 / int(time.Second/saveInterval)

func newLoad(b *testing.B) *load {
	l := &load{fixture: newFixture(b, Options{})}
	for i := range 32 {
		l.sessions = append(l.sessions, l.login(fmt.Sprint("user", i)))
	}
	for i := range 200 {
		l.statements = append(l.statements, l.NewStatement(fmt.Sprintf("SELECT region, SUM(amount) FROM dbo.sales%d WHERE year = %d GROUP BY region", i%50, i)))
	}
	return l
}

func (l *load) send(count int) {
	for range count {
		l.sent++
		r := aHit
		if l.sent%10 == 0 {
			r = missed(eligibility.TablesChanged, "", 200*time.Millisecond)
		}
		r.Statement, r.Database = l.statements[l.sent*7%len(l.statements)], "sales"
		r.Submitted = epoch.Add(time.Duration(l.sent) * time.Second / 70_000)
		l.sessions[l.sent%len(l.sessions)].Record(r)
	}
}

// BenchmarkRecord reports the cost of one request to its session, and to the background writer.
func BenchmarkRecord(b *testing.B) {
	l := newLoad(b)
	var recording time.Duration
	for b.Loop() {
		start := time.Now()
		l.send(requestsPerSave)
		recording += time.Since(start)
		must(b, l.save())
	}
	b.ReportMetric(float64(recording)/float64(l.sent), "session-ns/request")
	b.ReportMetric(float64(b.Elapsed()-recording)/float64(l.sent), "writer-ns/request")
	b.ReportMetric(float64(l.Snapshot().HistoryBytes)/float64(l.sent), "bytes/request")
}

func BenchmarkMillionRows(b *testing.B) {
	l := newLoad(b)
	for l.sent < 1_000_000 {
		l.send(10_000)
		must(b, l.save())
	}
	must(b, l.Close())
	f := l.reopen()
	f.expect(everyone, "SELECT COUNT(*) FROM ~exec_requests_history", "1000000")
	for _, c := range []struct{ name, query string }{
		{"Newest100", "SELECT TOP 100 * FROM ~exec_requests_history ORDER BY submit_time DESC"},
		{"GroupByOutcome", "SELECT result_cache_hit, COUNT(*), AVG(total_elapsed_time_ms) FROM ~exec_requests_history GROUP BY result_cache_hit"},
		{"GroupByHash", "SELECT query_hash, COUNT(*), SUM(total_elapsed_time_ms) FROM ~exec_requests_history GROUP BY query_hash"},
		{"GroupByCommand", "SELECT command, COUNT(*) FROM ~exec_requests_history GROUP BY command"},
		{"JoinSessions", `SELECT s.login_name, COUNT(*) FROM ~exec_requests_history r
			JOIN ~exec_sessions_history s ON s.connection_id = r.connection_id GROUP BY s.login_name`},
		{"FrequentlyRun", "SELECT * FROM ~frequently_run_queries"},
		{"Advice", "SELECT * FROM ~result_cache_advice"},
	} {
		b.Run(c.name, func(b *testing.B) {
			f.t = b
			for b.Loop() {
				f.rows(everyone, c.query)
			}
		})
	}
}
