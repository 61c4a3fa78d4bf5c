package disk

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// fixture is a store with a clock that advances at each step, on a volume of 1,000 blocks.
type fixture struct {
	*Store
	t      *testing.T
	now    time.Time
	others int64 // blocks that other programs take
	memory map[[32]byte]time.Time
	log    bytes.Buffer
}

func newFixture(t *testing.T, options Options) *fixture {
	f := &fixture{t: t, now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), memory: map[[32]byte]time.Time{}}
	options.DataDir, options.Logger = t.TempDir(), slog.New(slog.NewTextHandler(&f.log, nil))
	options.Now = func() time.Time { return f.now }
	options.UsedElsewhere = func(key [32]byte) time.Time { return f.memory[key] }
	options.Measure = func(dir string) (Volume, error) {
		files, err := filepath.Glob(filepath.Join(dir, folderName, "*", "*"))
		return Volume{Size: 1000 * blockSize, Free: (1000 - f.others - int64(len(files))) * blockSize}, err
	}
	f.Store = Open(options)
	f.Load()
	return f
}

func (f *fixture) restart() {
	f.SaveTimes()
	f.Store = Open(f.options)
}

func named(n int) Name { return Name{Key: [32]byte{byte(n)}, Group: [8]byte{byte(n % 2)}} }

func (f *fixture) tick() time.Time {
	f.now = f.now.Add(time.Second)
	return f.now
}

func (f *fixture) put(numbers ...int) {
	for _, n := range numbers {
		f.tick()
		f.Put(named(n), []byte{byte(n)})
	}
}

func (f *fixture) want(numbers ...int) {
	f.t.Helper()
	var served, present []int
	for n := range 30 {
		if bytes.Equal(f.Get(named(n)), []byte{byte(n)}) {
			served = append(served, n)
		}
		if _, err := os.Stat(f.folder.path(named(n))); err == nil {
			present = append(present, n)
		}
	}
	if !slices.Equal(served, numbers) || !slices.Equal(present, numbers) {
		f.t.Fatalf("serves %v and has files for %v, want %v", served, present, numbers)
	}
}

func (f *fixture) wantWarnings(n int) {
	f.t.Helper()
	if got := strings.Count(f.log.String(), "WARN"); got != n {
		f.t.Errorf("%d warnings, want %d: %s", got, n, &f.log)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheOldestLastAccessGoesFirst(t *testing.T) {
	for _, size := range []Options{{Bytes: 4 * blockSize}, {Share: 0.004}} {
		f := newFixture(t, size)
		f.put(1, 2, 3, 4)
		f.Touch(named(1), f.tick())
		f.memory[named(2).Key] = f.tick()
		f.put(5)
		f.want(1, 2, 4, 5)
		clear(f.memory)

		f.restart()
		f.want(1, 2, 4, 5) // before the files are listed
		f.Touch(named(1), f.tick())
		f.Load()
		f.put(6, 7)
		f.want(1, 5, 6, 7)
		if got := f.Usage(); got != (Usage{4, 4 * blockSize, 4 * blockSize, 2}) {
			t.Errorf("usage %+v", got)
		}
	}
}

func TestALargeValueFlushesNothing(t *testing.T) {
	f := newFixture(t, Options{Bytes: 4 * blockSize})
	f.put(1, 2, 3, 4)
	f.Put(named(5), make([]byte, blockSize))
	f.want(1, 2, 3, 4)
	f.wantWarnings(0)
}

func TestAFifthOfTheVolumeStaysFree(t *testing.T) {
	f := newFixture(t, Options{Share: 1})
	f.others = 795
	f.put(1, 2, 3, 4, 5, 6, 7)
	f.want(3, 4, 5, 6, 7)
	f.wantWarnings(0)

	f.others = 900
	f.put(8, 9)
	f.want()
	f.Sweep()
	f.wantWarnings(1)

	f.others = 0
	f.Sweep()
	f.put(10)
	f.want(10)
}

func TestIdleValuesExpireAlsoAcrossARestart(t *testing.T) {
	f := newFixture(t, Options{Share: 1, IdleExpiry: time.Hour})
	f.put(1, 2, 3)
	f.now = f.now.Add(50 * time.Minute)
	f.Touch(named(1), f.now)
	f.memory[named(2).Key] = f.now
	f.now = f.now.Add(50 * time.Minute)
	if f.Get(named(3)) != nil {
		t.Error("an idle value is served")
	}
	f.Sweep()
	f.want(1, 2)
	f.now = f.now.Add(50 * time.Minute)
	if f.restart(); f.Get(named(1)) != nil {
		t.Error("an idle value is served after a restart")
	}
}

func TestDropTakesOneGroup(t *testing.T) {
	f := newFixture(t, Options{Share: 1})
	f.put(1, 2, 3, 4)
	f.Drop(named(1).Group)
	f.want(2, 4)
}

// litter leaves 1 whole, and damages 2 to 4 in different ways. It returns a file that is not ours.
func (f *fixture) litter() (foreign string) {
	f.put(1, 2, 3, 4, 5)
	must(f.t, os.Truncate(f.folder.path(named(2)), 3))
	must(f.t, os.Rename(f.folder.path(named(5)), f.folder.path(named(3))))
	must(f.t, os.Rename(f.folder.path(named(4)), f.folder.path(named(4))+".1"+unfinished))
	foreign = filepath.Join(f.folder.shard(1), "notes.tmp")
	must(f.t, os.WriteFile(foreign, nil, 0o600))
	return foreign
}

func (f *fixture) wantOnly(paths ...string) {
	f.t.Helper()
	if got, _ := filepath.Glob(filepath.Join(string(f.folder), "*", "*")); !slices.Equal(got, paths) {
		f.t.Errorf("files %q, want %q", got, paths)
	}
}

func TestSweepsRemoveDamageThatNobodyAsksFor(t *testing.T) {
	f := newFixture(t, Options{Share: 1})
	foreign := f.litter()
	for range shards {
		f.Sweep()
	}
	f.wantOnly(f.folder.path(named(1)), foreign)
	if got := f.Usage().Entries; got != 1 {
		t.Errorf("%d entries", got)
	}
}

func TestCleanup(t *testing.T) {
	f := newFixture(t, Options{Share: 1})
	foreign := f.litter()
	cleanup := func(retain, later time.Duration, want Report) {
		t.Helper()
		if got, err := Cleanup(f.options.DataDir, retain, f.now.Add(later)); err != nil || got != want {
			t.Fatalf("Cleanup = %+v, %v; want %+v", got, err, want)
		}
	}
	one, two := Tally{1, blockSize}, Tally{2, 2 * blockSize}
	lock, err := Lock(f.options.DataDir)
	must(t, err)
	must(t, os.Chtimes(f.folder.path(named(2)), f.now, f.now))
	cleanup(0, 0, Report{Damaged: two, Kept: two, InUse: true})
	must(t, lock.Close())
	cleanup(time.Hour, 0, Report{Unfinished: one, Kept: one})
	cleanup(time.Hour, time.Hour, Report{Idle: one})
	f.wantOnly(foreign)
	f.want()
	f.wantWarnings(0)
}
