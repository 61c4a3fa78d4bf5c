package catalog

import (
	"context"
	"database/sql"
	"reflect"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

// A fixture is an empty database, and the administrator's monitor of it.
type fixture struct {
	*testbed.Backend
	t     testing.TB
	db    *Database
	admin *conn
}

func newFixture(t testing.TB, setup ...string) *fixture {
	t.Helper()
	return fixtureOn(t, testbed.NewBackend(t), setup...)
}

func fixtureOn(t testing.TB, backend *testbed.Backend, setup ...string) *fixture {
	t.Helper()
	f := &fixture{Backend: backend, t: t}
	f.db, f.admin = f.monitor().Database(f.Database), f.session()
	f.exec(setup...)
	return f
}

func (f *fixture) backend(options ...testbed.Option) dsn.Backend {
	return get(dsn.Parse(f.DSN(options...)))(f.t)
}

func (f *fixture) monitor(options ...testbed.Option) *Monitor {
	m := Open(f.backend(options...))
	f.t.Cleanup(m.Close)
	return m
}

func (f *fixture) session(options ...testbed.Option) *conn {
	f.t.Helper()
	c := get(connect(f.t.Context(), f.backend(options...), f.Database))(f.t)
	f.t.Cleanup(c.hangUp)
	return c
}

func (f *fixture) exec(batches ...string) {
	f.t.Helper()
	run(f.t, f.admin, batches...)
}

func run(t testing.TB, c *conn, batches ...string) {
	t.Helper()
	for _, batch := range batches {
		if _, err := c.Query(t.Context(), batch); err != nil {
			t.Fatalf("%s: %v", batch, err)
		}
	}
}

func (f *fixture) ids(names ...string) []int64 {
	f.t.Helper()
	var ids []int64
	for _, access := range probe(f.t, f.admin, names...).Access {
		ids = append(ids, access.ID)
	}
	return ids
}

func probe(t testing.TB, c *conn, names ...string) Answer {
	t.Helper()
	return get(Probe(t.Context(), c, c.platform, names, true))(t)
}

func (f *fixture) describe(names ...string) *Closure {
	f.t.Helper()
	return get(f.db.Describe(f.t.Context(), f.ids(names...), 3))(f.t)
}

func (f *fixture) tokens() invalidation.Tokens {
	f.t.Helper()
	return get(f.db.Tokens(f.t.Context()))(f.t)
}

func object(t testing.TB, c *Closure, name string) eligibility.Object {
	t.Helper()
	for _, o := range c.Objects {
		if strings.EqualFold(o.Name, name) {
			return o
		}
	}
	t.Fatalf("%s is not among %v", name, c.Names)
	return eligibility.Object{}
}

func get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func mentions(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want one with %q", err, want)
	}
}

// A script answers each batch with its next reply, written as result sets split by "/", rows by
// ";" and values by ",". It keeps the batches.
type script struct {
	replies, batches []string
}

func (s *script) Query(_ context.Context, batch string) (sets [][]Row, _ error) {
	s.batches = append(s.batches, batch)
	for set := range strings.SplitSeq(s.replies[len(s.batches)-1], "/") {
		var rows []Row
		for _, line := range strings.FieldsFunc(set, func(r rune) bool { return r == ';' }) {
			var row Row
			for value := range strings.SplitSeq(line, ",") {
				row = append(row, sql.NullString{String: value, Valid: value != "NULL"})
			}
			rows = append(rows, row)
		}
		sets = append(sets, rows)
	}
	return sets, nil
}

func scripted(t testing.TB, text string) *reply {
	return ask(t.Context(), &script{replies: []string{text}}, "")
}
