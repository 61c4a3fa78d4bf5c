package engine

import (
	"strings"
	"testing"
)

func TestSharedPrefixDoesNotChangeTheOrder(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want int
	}{{"Éa", "éA", 0}, {"Éb", "éA", 1}, {"a", "A  ", 0}, {"", "\t", 1}, {"a", "B", -1}, {"日本", "日曜", 1}} {
		for length := range 20 {
			start := strings.Repeat("x", length)
			if got := compareIgnoringCase(start+c.a, start+c.b); got != c.want {
				t.Errorf("%q against %q after %d bytes = %d, want %d", c.a, c.b, length, got, c.want)
			}
		}
	}
}

func TestGUIDsOrderAsInSQLServer(t *testing.T) {
	ascending := []string{
		"01000000-0000-0000-0000-000000000000", "00000001-0000-0000-0000-000000000000", "00000000-0100-0000-0000-000000000000",
		"00000000-0001-0000-0000-000000000000", "00000000-0000-0001-0000-000000000000", "00000000-0000-0000-0001-000000000000",
		"00000000-0000-0000-0100-000000000000", "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-010000000000",
	}
	for i, later := range ascending[1:] {
		if compareGUIDs(ascending[i], later) >= 0 {
			t.Errorf("%s is not before %s", ascending[i], later)
		}
	}
}
