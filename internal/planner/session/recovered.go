package session

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// restoredOptions stands for the options that a login has restored from an earlier connection. Their
// encoding is the server's own, and no probe can read some of them, such as ROWCOUNT. So the session
// shares its results only with those that were restored from the same bytes, and have since replaced
// the same options. The zero value is for a session that was not recovered.
type restoredOptions struct {
	origin   [32]byte
	replaced []string // sorted
	wasReset bool
}

// Recovered notes that the login has restored an earlier connection's state from the data.
func (s *State) Recovered(data []byte) {
	s.restored.origin = sha256.Sum256(data)
	s.contextClear, s.tracked.everSet = false, true
}

func (r *restoredOptions) exist() bool { return r.origin != [32]byte{} }

func (r *restoredOptions) set(set tsql.SetEffect, certain bool) {
	at, replaced := slices.BinarySearch(r.replaced, set.Name)
	switch {
	case !r.exist() || accountedFor[set.Name] || replaced:
	case certain:
		r.replaced = slices.Insert(r.replaced, at, set.Name)
	default:
		r.origin = sha256.Sum256([]byte(rand.Text()))
	}
}

// reset goes back to the state of the first connection's login, which the client has supplied too.
func (r *restoredOptions) reset() { r.replaced, r.wasReset = nil, r.exist() }

// describe adds nothing for a session that was not recovered.
func (r *restoredOptions) describe(settings []byte) []byte {
	if !r.exist() {
		return settings
	}
	return fmt.Appendf(settings, " %x %q %t", r.origin, r.replaced, r.wasReset)
}
