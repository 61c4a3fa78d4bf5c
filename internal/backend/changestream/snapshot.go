package changestream

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An xid is a transaction id with its epoch, so that it never wraps around.
type xid uint64

// widen gives an epoch to an id from the stream, which prints only the lower 32 bits.
// PostgreSQL keeps all ids in use within 2^31 of each other.
func (near xid) widen(id uint32) xid { return xid(int64(near) + int64(int32(id-uint32(near)))) }

// A snapshot says which transactions had ended at one moment. Those that had
// committed are visible. Of two snapshots of one server, one includes the other.
type snapshot struct {
	xmax    xid   // no transaction from here on had ended
	running []xid // those below xmax that had not, in order
}

// parseSnapshot reads the text of pg_current_snapshot(), such as "10:20:10,14".
func parseSnapshot(text string) (*snapshot, error) {
	fields := strings.Split(text, ":")
	if len(fields) != 3 {
		return nil, fmt.Errorf("%q is not a snapshot", text)
	}
	var ids []xid
	for field := range strings.SplitSeq(strings.TrimSuffix(fields[1]+","+fields[2], ","), ",") {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not a snapshot", text)
		}
		ids = append(ids, xid(id))
	}
	slices.Sort(ids[1:])
	return &snapshot{xmax: ids[0], running: ids[1:]}, nil
}

func (s *snapshot) ended(id xid) bool {
	_, running := slices.BinarySearch(s.running, id)
	return id < s.xmax && !running
}

// includes reports whether all that had ended in other had ended in s. Every snapshot includes nil.
func (s *snapshot) includes(other *snapshot) bool {
	return other == nil || s.xmax >= other.xmax && !slices.ContainsFunc(s.running, other.ended)
}

// endedSince counts the ids that have ended since a snapshot which s includes.
func (s *snapshot) endedSince(earlier *snapshot) int {
	return int(s.xmax-earlier.xmax) + len(earlier.running) - len(s.running)
}

// runningBelow lists the transactions below horizon that had not ended, as far as xmax.
func (s *snapshot) runningBelow(horizon xid) []xid {
	n, _ := slices.BinarySearch(s.running, horizon)
	return slices.Clone(s.running[:n])
}
