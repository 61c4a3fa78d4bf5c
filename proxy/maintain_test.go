package proxy

import "testing"

func TestTheDisksIndexTakesFromTheAnalyses(t *testing.T) {
	const cacheBytes = 256 << 20
	for files, want := range map[int64]int64{0: 28 << 20, 100_000: 28<<20 - 10_000_000, 1_000_000: 4 << 20} {
		if got := ownMemoBytes(cacheBytes, files); got != want {
			t.Errorf("with %d files: %d bytes, want %d", files, got, want)
		}
	}
}
