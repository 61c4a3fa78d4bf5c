package commands

import (
	"slices"
	"testing"
)

func TestAnImposedSwitchHoldsOnlyWhileItIsImposed(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "h")
	must(t, s.Set("forced off", true, ""))
	must(t, s.Set("free", true, ""))
	s.Impose(func(name string) (on, imposed bool) { return name == "forced on", name != "free" })
	before := s.Database("forced on")
	if !before.On() || s.Database("forced off").On() || !s.Database("free").On() {
		t.Fatal("the switches are not as imposed")
	}
	if n := testing.AllocsPerRun(10, func() { s.Database("forced on") }); n != 0 || s.Database("forced on") != before {
		t.Errorf("a read allocates %v times, or gives another snapshot", n)
	}

	must(t, s.Invalidate("forced on", "t"))
	must(t, s.Invalidate("forced off"))
	if after := s.Database("forced on"); !after.On() || after.TableVoided("t") == 0 {
		t.Errorf("after an invalidation: %+v", after)
	}
	peer := open(t, t.TempDir(), "h")
	must(t, peer.Invalidate("forced on", "u"))
	for _, pair := range [][2]*Settings{{s, peer}, {peer, s}} {
		_, err := pair[0].Merge(pair[1].Export())
		must(t, err)
	}
	s.Impose(nil)
	for name, settings := range map[string]*Settings{"lifted": s, "saved": open(t, dir, "h"), "another node": peer} {
		if got := settings.Enabled(); !slices.Equal(got, []string{"forced off", "free"}) || settings.Database("forced on").On() {
			t.Errorf("%s: enabled: %q", name, got)
		}
	}
}
