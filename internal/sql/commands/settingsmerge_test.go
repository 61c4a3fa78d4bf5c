package commands

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// node has a clock that is off by skew.
func node(t *testing.T, skew time.Duration) *Settings {
	s := open(t, t.TempDir(), "host:1433")
	s.now = func() time.Time { return time.Now().Add(skew) }
	return s
}

func merge(t *testing.T, into *Settings, exported []byte) Merged {
	t.Helper()
	merged, err := into.Merge(exported)
	must(t, err)
	return merged
}

func TestMergeTakesWhatIsLaterAndIgnoresOldCopies(t *testing.T) {
	a, b := node(t, time.Hour), node(t, 0)
	must(t, a.Set("DW", true, ""))
	old := a.Export()
	if merged := merge(t, b, old); merged.Lacking || merged.Voided != nil || !b.Database("dw").On() {
		t.Fatalf("merged %+v", merged)
	}
	must(t, b.Set("dw", false, ""))
	if merged := merge(t, a, b.Export()); !slices.Equal(merged.Voided, []string{"dw"}) || a.Database("dw").On() {
		t.Fatalf("off from a clock that is behind: %+v", merged)
	}
	snapshot := a.Database("dw")
	if !merge(t, a, old).Lacking || !merge(t, a, nil).Lacking || a.Database("dw") != snapshot {
		t.Error("an old copy must change nothing, and be found lacking")
	}
	if _, err := a.Merge([]byte(`{"version": 2}`)); err == nil {
		t.Error("a later format is accepted")
	}
}

func TestAnInvalidationFromASlowClockIsNotHidden(t *testing.T) {
	for _, tables := range [][]string{nil, {"sales"}} {
		ahead, behind := node(t, time.Hour), node(t, 0)
		must(t, ahead.Invalidate("dw", tables...))
		stamped := ahead.Database("dw").TableVoided("sales")
		must(t, behind.Invalidate("dw", tables...)) // later, and cut off from the other
		merge(t, behind, ahead.Export())
		merge(t, ahead, behind.Export())
		if ahead.Database("dw").TableVoided("sales") <= stamped {
			t.Errorf("tables %q: the mark has not moved", tables)
		}
	}
}

func TestAnInvalidationIsNotHiddenOnANodeThatWasCutOff(t *testing.T) {
	for _, tables := range [][]string{nil, {"sales"}, {"stores"}} {
		cutOff, other := node(t, time.Hour), node(t, 0)
		join := func() int64 {
			return max(cutOff.Database("dw").TableVoided("sales"), cutOff.Database("dw").TableVoided("stores"))
		}
		must(t, cutOff.Invalidate("dw", tables...))
		stamped := join()
		must(t, other.Invalidate("dw", "sales"))
		merge(t, other, other.Export()) // Redis has it
		merge(t, cutOff, other.Export())
		if join() <= stamped {
			t.Errorf("tables %q: the mark has not moved", tables)
		}
		settled := join()
		if merge(t, cutOff, other.Export()); join() != settled {
			t.Errorf("tables %q: the same copy voids the results again", tables)
		}
	}
}

func TestANodesOwnMarksAreNoNewsToIt(t *testing.T) {
	s := node(t, 0)
	must(t, s.Invalidate("dw", "sales"))
	must(t, s.Invalidate("dw", "stores"))
	snapshot := s.Database("dw")
	if merge(t, s, s.Export()).Lacking || s.Database("dw") != snapshot {
		t.Error("its own copy has voided results again")
	}
}

func TestCopiesConvergeThroughAStoreThatRollsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	nodes := []*Settings{node(t, 0), node(t, time.Hour), node(t, -time.Hour)}
	stored := [][]byte{nil}
	reconcile := func(s *Settings) {
		for merge(t, s, stored[len(stored)-1]).Lacking {
			stored = append(stored, s.Export())
		}
	}
	for range 100 {
		s, database := nodes[random.IntN(3)], []string{"a", "b"}[random.IntN(2)]
		switch random.IntN(5) {
		case 0:
			must(t, s.Set(database, random.IntN(2) == 0, ""))
		case 1:
			must(t, s.Invalidate(database, []string{"x", "y"}[random.IntN(3):]...))
		case 2:
			stored = stored[:1+random.IntN(len(stored))]
		default:
			reconcile(s)
		}
	}
	for _, s := range slices.Repeat(nodes, 2) {
		reconcile(s)
	}
	for _, s := range nodes {
		if got, want := string(s.Export()), string(nodes[0].Export()); got != want {
			t.Fatalf("%s\ndiffers from\n%s", got, want)
		}
	}
}
