package invalidation

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

type digest [16]byte

func digestOf(parts ...string) digest {
	var b []byte
	for _, part := range parts {
		b = binary.AppendUvarint(b, uint64(len(part)))
		b = append(b, part...)
	}
	sum := sha256.Sum256(b)
	return digest(sum[:])
}

// Stamp is the state that a result was read from. The result holds for as long
// as a newly made stamp is equal. Nodes on one backend make equal stamps, except
// under the Proxy source.
type Stamp [64]byte

// The parts of a stamp start at these offsets.
const (
	atIncarnation = 0
	atDefinitions = 16
	atVoided      = 32
	atData        = 40
	atWritten     = 56
)

// Stamp joins the tables' versions with a fingerprint of the objects'
// definitions, the mark of their last explicit invalidation, and, under the
// Proxy source, their last write in the Ledger.
func (v *Versions) Stamp(definitions [32]byte, voided int64, written Moment) (s Stamp) {
	copy(s[atIncarnation:], v.incarnation[:])
	copy(s[atDefinitions:atVoided], definitions[:])
	binary.LittleEndian.PutUint64(s[atVoided:], uint64(voided)^uint64(v.distrusted)<<56)
	copy(s[atData:], v.data[:])
	binary.LittleEndian.PutUint64(s[atWritten:], uint64(written))
	return s
}

// And returns the stamp of a result that was read from two databases. Each of its parts changes when either's does.
func (s *Stamp) And(other *Stamp) (both Stamp) {
	offsets := [...]int{atIncarnation, atDefinitions, atVoided, atData, len(s)}
	for i, to := range offsets[1:] {
		from := offsets[i]
		sum := sha256.Sum256(slices.Concat(s[from:to], other[from:to]))
		copy(both[from:to], sum[:])
	}
	return both
}

// Change is what lies between two stamps.
type Change uint8

// Changes, the widest first.
const (
	Unchanged Change = iota
	Restarted
	Redefined
	Voided
	Written
)

// Since names the widest change from old to s.
func (s *Stamp) Since(old *Stamp) Change {
	differs := func(from, to int) bool { return string(s[from:to]) != string(old[from:to]) }
	switch {
	case *s == *old:
		return Unchanged
	case differs(atIncarnation, atDefinitions):
		return Restarted
	case differs(atDefinitions, atVoided):
		return Redefined
	case differs(atVoided, atData):
		return Voided
	}
	return Written
}
