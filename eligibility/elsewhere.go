package eligibility

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Elsewhere returns the sorted, quoted names that the closure's definitions read in other databases.
// Under Policy.FollowsContext, the closure is complete only when theirs have been joined to it.
func (c *Closure) Elsewhere() []string { return c.elsewhere }

// Elsewhere returns those of Names that lie in another database than the given one, in no order.
func (s *Statement) Elsewhere(database string) (names []string) {
	for _, m := range s.mentions {
		if m.database != "" && !tsql.MayBeSameName(m.database, database) {
			names = append(names, m.name)
		}
	}
	return names
}

// Join returns the closure of both sets of objects. The other's are in another database than the statement runs in.
func (c *Closure) Join(other *Closure) *Closure {
	j := &Closure{
		found: slices.Concat(c.found, other.found), needs: c.needs.and(other.needs), context: c.context.and(other.context),
		largest: max(c.largest, other.largest), named: map[string][]*member{}, masks: slices.Concat(c.masks, other.masks),
		readable: c.readable.and(other.readable), clockOnBabelfish: c.clockOnBabelfish || other.clockOnBabelfish,
	}
	// There, the reader is another user with other roles, whom the session cannot be asked about.
	j.context.Rights = j.context.Rights || other.context.Names || other.context.Roles
	for _, named := range []map[string][]*member{c.named, other.named} {
		for key, members := range named {
			j.named[key] = append(j.named[key], members...)
		}
	}
	if !c.lacksTable() || !other.lacksTable() {
		j.found = slices.DeleteFunc(j.found, func(f objectFinding) bool { return f.Rule == NoTable })
	}
	j.sortFindings()
	return j
}

func (c *Closure) lacksTable() bool {
	return slices.ContainsFunc(c.found, func(f objectFinding) bool { return f.Rule == NoTable })
}

// crossingWaiver says whether a module's reference to another database can be followed. Without
// a schema it is unclear whose default applies.
func crossingWaiver(ref reference) waiver {
	if ref.use == asProcedure || ref.name.Schema == "" {
		return never
	}
	return ifFollowed
}

// mayMeanAnotherDatabase reports a name that the catalog may have meant when it called the object Outside.
func mayMeanAnotherDatabase(name tsql.ObjectName, o *Object) bool {
	return o.Outside && name.Database != "" && name.Database != o.Database
}
