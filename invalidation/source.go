package invalidation

import (
	"fmt"
	"slices"
	"strings"
)

// Source is where the knowledge of changes comes from.
type Source uint8

// The change sources.
const (
	Auto           Source = iota // for each table, the narrowest source that covers it
	Log                          // the database-wide token
	ChangeTracking               // SQL Server's Change Tracking
	Counters                     // index and partition counters
	VersionTable                 // rows of tdscache.table_versions
	Proxy                        // the writes that pass this node
	ChangeStream                 // PostgreSQL's logical decoding, on Babelfish
)

var sourceNames = []string{"auto", "log", "change-tracking", "counters", "version-table", "proxy", "change-stream"}

func (s Source) String() string {
	if int(s) >= len(sourceNames) {
		return fmt.Sprintf("Source(%d)", uint8(s))
	}
	return sourceNames[s]
}

// MarshalText gives the name that the command line uses.
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a source's name, in any case.
func (s *Source) UnmarshalText(text []byte) error {
	i := slices.Index(sourceNames, strings.ToLower(strings.TrimSpace(string(text))))
	if i < 0 {
		return fmt.Errorf("%q is not a change source; use one of %s", text, strings.Join(sourceNames, ", "))
	}
	*s = Source(i)
	return nil
}
