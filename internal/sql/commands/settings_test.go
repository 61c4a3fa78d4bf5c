package commands

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func open(t *testing.T, dir, backend string) *Settings {
	t.Helper()
	s, err := OpenSettings(dir, backend)
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSettingsSurviveARestartForTheirBackendOnly(t *testing.T) {
	dir := t.TempDir() + "/new"
	s := open(t, dir, "Host:1433")
	must(t, s.Set("Übung", true, ""))
	must(t, s.Set("b", true, ""))
	must(t, s.Set("B ", false, ""))
	must(t, s.Invalidate("ÜBUNG", "sales"))
	must(t, open(t, dir, "other:1433").Set("c", true, ""))

	again := open(t, dir, "host:1433")
	if got := again.Enabled(); !slices.Equal(got, []string{"Übung"}) || !again.Database("übung").On() || again.Database("c").On() {
		t.Errorf("enabled: %q", got)
	}
	if got := again.Database("b").Voided(); got == 0 || got != s.Database("b").Voided() {
		t.Errorf("OFF's mark: %d", got)
	}
	if got := again.Database("übung").TableVoided("sales"); got == 0 || got != s.Database("übung").TableVoided("sales") {
		t.Errorf("the table's mark: %d", got)
	}
}

// Releases have stored this, so neither the name nor the content may be edited.
func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/settings-d452c569f95e70a1.json", []byte(`{"version": 1, "backend": "host:1433", "databases": [
		{"name": "Sales", "on": true, "switched": 10, "voided": 20, "tables": {"orders": 30}},
		{"name": "old", "on": false, "switched": 40, "voided": 40}]}`), 0o600))
	s := open(t, dir, "Host:1433")
	sales := s.Database("sales")
	if got := fmt.Sprint(s.Enabled(), sales.Voided(), sales.TableVoided("orders"), s.Database("old").Voided()); got != "[Sales] 20 30 40" {
		t.Errorf("read %s", got)
	}
}

func TestMarksRiseWhenTheClockStepsBack(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "h")
	must(t, s.Invalidate("d", "t"))
	last := s.Database("d").TableVoided("t")
	s = open(t, dir, "h")
	s.now = func() time.Time { return time.Unix(1, 0) }
	for _, spelling := range []string{"T", "dbo.t", "[d].[dbo].[T]"} {
		before := s.Database("d")
		must(t, s.Invalidate("d", spelling))
		after := s.Database("d")
		if after == before || before.TableVoided("t") != last || after.TableVoided("T") <= last || after.TableVoided("u") != 0 {
			t.Errorf("%s: %+v became %+v", spelling, before, after)
		}
		last = after.TableVoided("t")
	}
	must(t, s.Invalidate("d", "Order Details"))
	if s.Database("d").TableVoided("order details") <= last {
		t.Error("a name without its brackets was not marked")
	}
	must(t, s.Invalidate("d"))
	if s.Database("d").TableVoided("u") <= last {
		t.Error("the database's mark does not cover its tables")
	}
}

func TestTooManyMarksFoldIntoTheDatabase(t *testing.T) {
	s := open(t, t.TempDir(), "h")
	tables := make([]string, maxTableMarks)
	for i := range tables {
		tables[i] = fmt.Sprint("t", i)
	}
	must(t, s.Invalidate("d", tables...))
	full := s.Database("d")
	must(t, s.Invalidate("d", "one_more"))
	if d := s.Database("d"); full.Voided() != 0 || len(d.record.Tables) != 0 || d.Voided() <= full.TableVoided("t0") {
		t.Errorf("got %+v", d)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	s := open(t, t.TempDir(), "h")
	for i, err := range []error{s.Set("", true, ""), s.Set(strings.Repeat("é", 129), true, ""), s.Invalidate("d", "")} {
		if err == nil || !strings.Contains(err.Error(), "1 to 128 characters") {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func TestUnreadableFileIsAnError(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 2, "databases": {}}`: "upgrade tdscache", `{"version": 1, "data`: "damaged", `{}`: "no format version", ``: "damaged",
	} {
		dir := t.TempDir()
		path := newSettingsFile(dir, "h").path
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := OpenSettings(dir, "h"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestAFailedSaveLeavesTheSwitchAndKeepsTheInvalidation(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "h")
	must(t, s.Set("a", true, ""))
	must(t, os.RemoveAll(dir))
	if s.Set("b", true, "") == nil || s.Set("a", false, "") == nil || s.Invalidate("c") == nil {
		t.Error("a failed save was not reported")
	}
	if !slices.Equal(s.Enabled(), []string{"a"}) || s.Database("c").Voided() == 0 {
		t.Errorf("enabled: %q; c: %+v", s.Enabled(), s.Database("c"))
	}
	must(t, os.Mkdir(dir, 0o700))
	must(t, s.SavePending())
	if again := open(t, dir, "h"); !slices.Equal(again.Enabled(), s.Enabled()) || again.Database("c").Voided() != s.Database("c").Voided() {
		t.Errorf("after a restart, enabled: %q; c: %+v", again.Enabled(), again.Database("c"))
	}
}

func TestADatabaseMadeAgainIsTurnedOff(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "h")
	for name, birth := range map[string]string{"kept": "1", "remade": "2", "unknown": "", "hidden": "4", "racing": "5"} {
		must(t, s.Set(name, true, birth))
	}
	off, err := s.Reconcile(func() (map[string]string, error) {
		return map[string]string{"Kept": "1", "Remade": "9", "unknown": "3", "racing": "6"}, s.Set("racing", true, "7")
	})
	if must(t, err); !slices.Equal(off, []string{"remade"}) || s.Database("remade").Voided() == 0 {
		t.Errorf("turned off %q", off)
	}
	s = open(t, dir, "h")
	_, err = s.Reconcile(func() (map[string]string, error) { return map[string]string{"unknown": "8"}, nil })
	if must(t, err); !slices.Equal(s.Enabled(), []string{"hidden", "kept", "racing"}) {
		t.Errorf("enabled: %q", s.Enabled())
	}
}

func TestConcurrentChangesAreAllKept(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "h")
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if err := s.Set(fmt.Sprint(i), true, ""); err != nil || !s.Database(fmt.Sprint(i)).On() {
				t.Errorf("%d is not on: %v", i, err)
			}
		})
	}
	group.Wait()
	if got := open(t, dir, "h").Enabled(); len(got) != 8 {
		t.Errorf("got %q", got)
	}
}

func TestReadsAllocateNothing(t *testing.T) {
	s := open(t, t.TempDir(), "h")
	name := strings.Repeat("Ü", maxNameLength)
	must(t, s.Invalidate(name, name))
	if n := testing.AllocsPerRun(10, func() {
		if s.Database(name).TableVoided(name) == 0 {
			t.Error("no mark")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
