package commands

import (
	"strings"
	"sync"
	"sync/atomic"
)

// An Imposer says whether the operator's configuration turns a database's caching on or off, or leaves
// that to ALTER DATABASE. It must always give a name the same answer.
type Imposer func(database string) (on, imposed bool)

// imposition remembers an Imposer's answers. They are neither saved nor shared with other nodes.
type imposition struct {
	ask   Imposer
	views sync.Map // of *imposedView, by name as it was asked for
	added atomic.Int64
}

// An imposedView is what a stored snapshot is shown as, so that equal pointers still mean no change.
type imposedView struct{ stored, shown *Database }

// Impose overrides the stored switches, until it is called again. With nil they hold as they were left.
func (s *Settings) Impose(imposer Imposer) {
	if imposer == nil {
		s.imposition.Store(nil)
	} else {
		s.imposition.Store(&imposition{ask: imposer})
	}
}

// Imposes reports whether any database's switch may be overridden.
func (s *Settings) Imposes() bool { return s.imposition.Load() != nil }

// Imposed answers as the current Imposer does.
func (s *Settings) Imposed(database string) (on, imposed bool) {
	if i := s.imposition.Load(); i != nil {
		return i.ask(database)
	}
	return false, false
}

func (i *imposition) show(name string, stored *Database) *Database {
	if known, found := i.views.Load(name); found && known.(*imposedView).stored == stored {
		return known.(*imposedView).shown
	}
	name, shown := strings.Clone(name), stored
	if on, imposed := i.ask(name); imposed {
		shown = &Database{stored.record}
		shown.record.On = on
	}
	if i.added.Add(1)%maxDatabases == 0 { // The HTTP API can ask for any name.
		i.views.Clear()
	}
	i.views.Store(name, &imposedView{stored, shown})
	return shown
}
