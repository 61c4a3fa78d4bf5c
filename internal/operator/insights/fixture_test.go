package insights

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/engine"
)

var (
	everyone = Viewer{All: true}
	epoch    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

// fixture is a store with a clock of its own and no background writer.
type fixture struct {
	*Store
	t   testing.TB
	dir string
	now time.Time
	log bytes.Buffer
}

func newFixture(t testing.TB, opts Options) *fixture { return openFixture(t, t.TempDir(), opts, epoch) }

func openFixture(t testing.TB, dir string, opts Options, now time.Time) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: dir, now: now}
	opts.Node, opts.Now = "node1", func() time.Time { return f.now }
	opts.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	var err error
	f.Store, err = newStore(dir, opts)
	must(t, err)
	return f
}

// reopen opens the folder as the next process would. Without a Close before it, this one has crashed.
func (f *fixture) reopen() *fixture { return openFixture(f.t, f.dir, f.opts, f.now) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) login(name string) *Session {
	return f.OpenSession(SessionInfo{Login: name, Program: "app", Host: "pc", ClientAddress: "192.0.2.1:5000", Database: "sales", BackendSPID: 55})
}

// record fills in the statement, the time and the database, and moves the clock on.
func (f *fixture) record(s *Session, text string, r Request) {
	r.Statement, r.Submitted = f.NewStatement(text), f.now
	if r.Database == "" {
		r.Database = "sales"
	}
	s.Record(r)
	f.now = f.now.Add(time.Second)
}

func missed(rule eligibility.Rule, detail string, elapsed time.Duration) Request {
	r := Request{Verdict: eligibility.Verdict{Rule: rule, Detail: detail}, Elapsed: elapsed}
	if rule >= eligibility.FirstRun {
		r.Outcome = Created
	}
	return r
}

var aHit = Request{Outcome: Hit, Elapsed: 50 * time.Microsecond, Saved: 200 * time.Millisecond, Rows: 20}

// rows gives each row as its values joined by |. In text, ~ stands for the schema.
func (f *fixture) rows(v Viewer, text string) (rows []string) {
	f.t.Helper()
	result, err := f.Select(f.t.Context(), v, strings.ReplaceAll(text, "~", "queryinsights."))
	if err != nil {
		f.t.Fatalf("%s: %v", text, err)
	}
	for _, row := range result.Rows {
		var values []string
		for _, value := range row {
			values = append(values, value.String())
		}
		rows = append(rows, strings.Join(values, "|"))
	}
	return rows
}

func (f *fixture) expect(v Viewer, text string, want ...string) {
	f.t.Helper()
	if got := f.rows(v, text); !slices.Equal(got, want) {
		f.t.Errorf("%s\n got %q\nwant %q", text, got, want)
	}
}

func (f *fixture) expectCommands(want ...string) {
	f.t.Helper()
	f.expect(everyone, "SELECT command FROM ~exec_requests_history ORDER BY submit_time", want...)
}

func (f *fixture) expectError(text string, number int, mention string) {
	f.t.Helper()
	_, err := f.Select(f.t.Context(), everyone, strings.ReplaceAll(text, "~", "queryinsights."))
	expectError(f.t, err, number, mention)
}

func expectError(t testing.TB, err error, number int, mention string) {
	t.Helper()
	if e, ok := errors.AsType[*engine.Error](err); !ok || e.Number != number || !strings.Contains(e.Message, mention) {
		t.Errorf("got %#v, want error %d that mentions %q", err, number, mention)
	}
}

func (f *fixture) expectWarnings(want int) {
	f.t.Helper()
	if got := strings.Count(f.log.String(), "level=WARN"); got != want {
		f.t.Errorf("%d warnings, want %d:\n%s", got, want, &f.log)
	}
}

func (f *fixture) files() []string {
	files, err := filepath.Glob(filepath.Join(f.dir, "*"))
	must(f.t, err)
	return files
}

func (f *fixture) stored() (all []byte) {
	for _, file := range f.files() {
		data, err := os.ReadFile(file)
		must(f.t, err)
		all = append(all, data...)
	}
	return all
}

// traffic records a little of everything.
func (f *fixture) traffic() {
	ann := f.login("ann")
	ann.SetLogin("ann", []byte{1, 2})
	ann.SetSettings(Settings{Language: "us_english", DateFormat: "mdy", DateFirst: 7, TextSize: -1, LockTimeout: -1, IsolationLevel: 2, QuotedIdentifier: true, ANSINulls: true})
	f.record(ann, "SELECT SUM(x) FROM sales WHERE y = 1 OPTION (LABEL = 'dashboard')", missed(eligibility.FirstRun, "", 200*time.Millisecond))
	f.record(ann, "SELECT SUM(x) FROM sales WHERE y = 1 OPTION (LABEL = 'dashboard')", aHit)
	changed := missed(eligibility.TablesChanged, "", 300*time.Millisecond)
	changed.Tables, changed.DatabaseWide = []string{"dbo.sales", "dbo.dates"}, true
	f.record(ann, "select sum(x) from sales where y = 2 option (label = 'dashboard')", changed)
	bob := f.login("bob")
	observed := missed(eligibility.ObserveMode, "", 10*time.Millisecond)
	observed.Observed = AnswerDiffered
	f.record(bob, "SELECT x FROM sales", observed)
	failed := missed(eligibility.NotSelect, "INSERT", time.Millisecond)
	failed.Status, failed.Error = Failed, 2627
	f.record(bob, "INSERT t VALUES (N'é')", failed)
	bob.Close(Killed)
}
