package tiers

import (
	"bytes"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/resultcache"
)

var noon = time.Unix(1767268800, 0)

func open(t *testing.T, dir string, change func(*Options)) *Tiers {
	t.Helper()
	memory, err := resultcache.New(resultcache.Options{MemoryBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	options := Options{
		Memory: memory, Key: seal.NewKey([]byte("the secret of the fixture"), "backend:1433"), DataDir: dir, DiskBytes: 1 << 24,
		Logger: slog.New(slog.DiscardHandler), Now: func() time.Time { return noon },
	}
	if change != nil {
		change(&options)
	}
	lower := Open(options)
	t.Cleanup(lower.Close)
	return lower
}

func entry(version byte) *resultcache.Entry {
	return &resultcache.Entry{
		Reply: bytes.Repeat([]byte{version}, 10), Stamp: [64]byte{version}, Database: "Übung", Command: "SELECT N'ß'", Login: "ann",
		Tables: []string{"dbo.sales"}, Rows: 20, Cost: time.Second, Filled: noon,
	}
}

func want(key, version byte) fleet.Want {
	return fleet.Want{Place: fleet.Place{Key: [32]byte{key}, Database: "übung"}, Stamp: [64]byte{version}}
}

func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	stored := open(t, dir, nil).disk.find(nameOf([32]byte{1}, "übung"))
	if !reflect.DeepEqual(stored, entry(7)) {
		t.Errorf("got %+v", stored)
	}
}

func TestOnlyTheWantedStampIsFoundAndPromoted(t *testing.T) {
	dir := t.TempDir()
	first, e := open(t, dir, nil), entry(1)
	e.Confirm(99)
	first.Store(want(1, 1).Place, e, nil)
	first.Close()

	lower := open(t, dir, nil)
	expired := want(1, 1)
	expired.FilledAfter = noon
	for _, w := range []fleet.Want{want(1, 2), expired} {
		if found, outdated := lower.Find(w, nil); found != nil || outdated == nil || lower.options.Memory.Peek(w.Key) != nil {
			t.Fatalf("Find = %v, %v", found, outdated)
		}
	}
	found, _ := lower.Find(want(1, 1), nil)
	if found == nil || found.Confirmed() != 0 || lower.options.Memory.Get(want(1, 1).Key, noon) != found {
		t.Fatalf("found %+v; want it in memory, and unconfirmed", found)
	}
}

func TestConcurrentWritersAndReadersSeeWholeEntries(t *testing.T) {
	lower := open(t, t.TempDir(), nil)
	var crew sync.WaitGroup
	for version := range byte(8) {
		crew.Go(func() {
			for key := range byte(50) {
				w := want(key%5, version)
				lower.Store(w.Place, entry(version), nil)
				if found, _ := lower.Find(w, nil); found != nil && !bytes.Equal(found.Reply, entry(version).Reply) {
					t.Errorf("stamp %d has reply %v", version, found.Reply)
				}
			}
		})
	}
	crew.Wait()
	if lower.Close(); lower.Usage().Disk.Entries != 5 {
		t.Errorf("usage %+v", lower.Usage())
	}
}

func TestCallersShareOneRead(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, nil)
	first.Store(want(1, 1).Place, entry(1), nil)
	first.Close()

	lower, found := open(t, dir, nil), make([]*resultcache.Entry, 50)
	var crew sync.WaitGroup
	for i := range found {
		crew.Go(func() { found[i], _ = lower.Find(want(1, 1), nil) })
	}
	crew.Wait()
	if found = slices.Compact(found); len(found) != 1 || found[0] == nil || lower.Usage().DiskHits != 1 {
		t.Errorf("%d copies from %d reads", len(found), lower.Usage().DiskHits)
	}
}

func TestHitsInMemoryKeepAFileAlive(t *testing.T) {
	dir := t.TempDir()
	at := func(hours time.Duration) func(*Options) {
		return func(o *Options) {
			o.IdleExpiry, o.Now = 24*time.Hour, func() time.Time { return noon.Add(hours * time.Hour) }
		}
	}
	lower := open(t, dir, at(0))
	lower.Store(want(1, 1).Place, entry(1), nil)
	lower.Store(want(2, 1).Place, entry(1), nil)
	lower.Close()

	lower = open(t, dir, at(0))
	found, _ := lower.Find(want(1, 1), nil)
	found.Hit(noon.Add(20 * time.Hour))
	lower.Close()

	lower = open(t, dir, at(30))
	used, _ := lower.Find(want(1, 1), nil)
	if idle, _ := lower.Find(want(2, 1), nil); used == nil || idle != nil {
		t.Errorf("used %v, idle %v", used, idle)
	}
}

func TestDropSparesWhatIsStoredAfterIt(t *testing.T) {
	lower := open(t, t.TempDir(), nil)
	lower.Store(want(1, 1).Place, entry(1), nil)
	lower.Drop("ÜBUNG")
	lower.Store(want(2, 1).Place, entry(1), nil)
	lower.Close()
	if found, _ := lower.Find(want(2, 1), nil); found == nil || lower.Usage().Disk.Entries != 1 {
		t.Errorf("found %v; usage %+v", found, lower.Usage())
	}
}

func TestDecodeRefusesAnEntryCutInItsDescription(t *testing.T) {
	e := entry(1)
	data := encode(e)
	for i := range len(data) - len(e.Reply) {
		if decode(data[:i]) != nil {
			t.Fatalf("decoded %d bytes", i)
		}
	}
}
