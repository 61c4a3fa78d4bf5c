package budget

import "testing"

func TestLargeHoldersLeaveRoomForSmallerOnes(t *testing.T) {
	b := New(100)
	var claims []*Claim
	for _, step := range []struct {
		bytes   int64
		granted bool
	}{{76, false}, {75, true}, {13, false}, {12, true}, {12, false}, {6, true}, {4, false}, {3, true}} {
		c := new(b.ClaimWith(0))
		if claims = append(claims, c); c.Grow(step.bytes) != step.granted {
			t.Fatalf("%d bytes with %d in use: want granted = %t", step.bytes, b.Used(), step.granted)
		}
	}
	for _, c := range append(claims, claims...) {
		c.Release()
	}
	if b.Used() != 0 {
		t.Errorf("%d bytes are in use after every release", b.Used())
	}
}

func TestTheAllowanceIsNeverRefused(t *testing.T) {
	b := New(100)
	hog, c := b.ClaimWith(0), b.Claim()
	hog.Set(500)
	if !c.Grow(Allowance) || c.Grow(1) || b.Used() != 500 {
		t.Errorf("want the allowance and no more; %d bytes are in use", b.Used())
	}
	if hog.Shrink(490); !c.Grow(1) || b.Used() != 11 {
		t.Errorf("want 11 bytes in use, got %d", b.Used())
	}
}
