package testbed

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

// Session is a connection through the proxy, with a direct twin as its oracle.
// Its checks compare metadata, rows, counts, messages and errors with the twin's.
type Session struct {
	*Conn
	Direct *Conn
	// Excused counts the hits that were tried again because Babelfish's snapshot had moved by itself.
	Excused int64

	proxy *Proxy
	app   string
	sent  time.Time // the latest check's start
}

// Session opens both connections with the same options.
func (p *Proxy) Session(t testing.TB, options ...Option) *Session {
	t.Helper()
	both := All(With("app name", unique("testbed")), All(options...))
	return &Session{
		Conn:   p.backend.Connect(t, both, p.Through),
		Direct: p.backend.Connect(t, both),
		proxy:  p,
		app:    p.backend.Target(both).Params.Get("app name"),
	}
}

// For lends the session to a subtest.
func (s *Session) For(t testing.TB) *Session {
	lent, proxied, direct := *s, *s.Conn, *s.Direct
	proxied.t, direct.t = t, t
	lent.Conn, lent.Direct = &proxied, &direct
	return &lent
}

// Both runs batches on both connections, to keep their state alike.
func (s *Session) Both(batches ...string) {
	s.t.Helper()
	s.Exec(batches...)
	s.Direct.Exec(batches...)
}

// Same checks the answer alone.
func (s *Session) Same(query string, args ...any) Result {
	s.t.Helper()
	drifted := s.backend.drift.count()
	s.sent = time.Now()
	got := s.Run(query, args...)
	if want := s.Direct.Run(query, args...); !got.Same(want) {
		s.t.Fatalf("%s %v\nthrough the proxy: %v\ndirectly:          %v", query, args, got, want)
	}
	if !got.Hit {
		s.backend.drift.filled(query, drifted)
	}
	return got
}

// Miss expects a good answer from the backend.
func (s *Session) Miss(query string, args ...any) Result {
	s.t.Helper()
	got := s.Same(query, args...)
	if got.Hit || got.Err != nil {
		s.t.Fatalf("%s %v: want a miss, got %v", query, args, got)
	}
	return got
}

// Hit expects a good answer from the cache.
func (s *Session) Hit(query string, args ...any) Result {
	s.t.Helper()
	for attempt := 1; ; attempt++ {
		due := s.backend.drift.dueSince(query)
		got := s.Same(query, args...)
		if got.Hit && got.Err == nil {
			return got
		}
		if attempt == maxAttempts || s.backend.drift.count() == due {
			s.t.Fatalf("%s %v: want a hit, got %v\nhistory: %v", query, args, got, s.History())
		}
		s.Excused++
		s.t.Log("Babelfish's snapshot moved by itself; trying the hit again")
	}
}

// Warm expects a miss and then a hit.
func (s *Session) Warm(query string, args ...any) Result {
	s.t.Helper()
	s.Miss(query, args...)
	return s.Hit(query, args...)
}

// Fails expects the backend's own error.
func (s *Session) Fails(query string, args ...any) Result {
	s.t.Helper()
	got := s.Same(query, args...)
	if got.Hit || got.ServerError().Number == 0 {
		s.t.Fatalf("%s %v: want the server's error, got %v", query, args, got)
	}
	return got
}

// Uncached expects two misses, and the rule in the history.
func (s *Session) Uncached(rule eligibility.Rule, query string, args ...any) Record {
	s.t.Helper()
	s.Miss(query, args...)
	s.Miss(query, args...)
	return s.Recorded(NotApplicable, rule)
}

// Relayed is Uncached for a request whose answer varies or is an error, and so is not compared.
func (s *Session) Relayed(rule eligibility.Rule, query string, args ...any) Result {
	s.t.Helper()
	var got Result
	for range 2 {
		s.sent = time.Now()
		s.Write(func() { got = s.Run(query, args...) })
		if got.Hit {
			s.t.Fatalf("%s %v: want no hit, got %v", query, args, got)
		}
	}
	s.Recorded(NotApplicable, rule)
	return got
}

// Use is a value of result_cache_hit.
type Use string

// Fabric's values.
const (
	NotApplicable Use = "0"
	Created       Use = "1"
	Used          Use = "2"
)

// Record is a row of queryinsights.exec_requests_history.
type Record struct {
	Use             Use
	Reason, Command string
}

// History is the row of the session's latest check. It is read on another
// connection, to leave this one's state alone.
func (s *Session) History() Record {
	s.t.Helper()
	p := s.proxy
	if p.history == nil {
		p.history = p.backend.Connect(p.owner, p.Through)
	}
	var r Result
	Eventually(s.t, "the request's row in the history", func() bool {
		r = p.history.Run(`SELECT TOP 1 result_cache_hit, result_cache_reason, command FROM queryinsights.exec_requests_history
			WHERE program_name = @p1 AND submit_time >= CAST(@p2 AS datetime2) ORDER BY submit_time DESC`,
			s.app, s.sent.UTC().Format("2006-01-02T15:04:05.000000"))
		return r.Err != nil || len(r.Rows()) > 0
	})
	must(s.t, r.Err)
	row := r.Rows()[0]
	return Record{Use(row[0]), row[1], row[2]}
}

// Recorded checks the history's row of the latest check. The reason must be one of the rules, if any are given.
func (s *Session) Recorded(use Use, rules ...eligibility.Rule) Record {
	s.t.Helper()
	got := s.History()
	name, _, _ := strings.Cut(got.Reason, ":")
	if got.Use != use || len(rules) > 0 && !slices.ContainsFunc(rules, func(rule eligibility.Rule) bool { return rule.String() == name }) {
		s.t.Fatalf("history: got %v, want %s %v", got, use, rules)
	}
	return got
}
