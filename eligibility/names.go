package eligibility

import (
	"strings"
	"sync"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// soughtName is a name to look for among a closure's objects.
type soughtName struct {
	schema string   // empty for any
	keys   []string // the object's tsql.NameKeys
}

func seek(name tsql.ObjectName) soughtName {
	return soughtName{name.Schema, tsql.NameKeys(name.Object)}
}

// candidates returns the objects that a name could mean on some backend.
func (c *Closure) candidates(name soughtName) (members []*member) {
	for _, key := range name.keys {
		for _, m := range c.named[key] {
			if name.schema == "" || tsql.MayBeSameName(name.schema, m.schema) {
				members = append(members, m)
			}
		}
	}
	return members
}

// find returns the own name of one of them.
func (c *Closure) find(name soughtName) (object string, found bool) {
	if members := c.candidates(name); len(members) > 0 {
		return members[0].name, true
	}
	return "", false
}

// exclusions keeps each entry of a Policy's ExcludedTables as it was read, so that judging a hit does not parse it again.
var exclusions sync.Map // string to []soughtName

// exclusionOf returns all that an operator may have meant by a table's name. One with a space or a
// dot may have been written without its brackets.
func exclusionOf(table string) []soughtName {
	if known, ok := exclusions.Load(table); ok {
		return known.([]soughtName)
	}
	text := strings.TrimSpace(table)
	readings := []soughtName{seek(tsql.ObjectName{Object: text})}
	if name, err := tsql.ParseName(text); err == nil {
		readings = append(readings, seek(name))
	} else {
		for rest := withoutQuotes(text); strings.Contains(rest, "."); {
			var schema string
			schema, rest, _ = strings.Cut(rest, ".")
			readings = append(readings, seek(tsql.ObjectName{Schema: schema, Object: rest}))
		}
	}
	exclusions.Store(strings.Clone(table), readings)
	return readings
}

var withoutQuotes = strings.NewReplacer("[", "", "]", "", `"`, "").Replace
