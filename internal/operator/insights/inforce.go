package insights

import (
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

// InForce is this node's present set-up for one database. With it, advice names no cure that is already applied.
type InForce struct {
	// On says that caching is on, and Imposed that the config file decides that.
	On, Imposed bool

	Bypass, Observe, Refresh bool
	Babelfish, ChangeStream  bool
	// Tables are those that queries have read in this run, by schema.name.
	Tables map[string]TableInForce
	// Terms applies the policies.
	Terms func(Asker) Terms
}

// TableInForce is a table's change source, and the number of changes that it has shown in this run.
type TableInForce struct {
	Source  invalidation.Source
	Changes int64
}

// Asker is what history knows of the things that a policy matches.
type Asker struct {
	Login, Application, Label, Hash string
	// Policy is the one that applied at the time. It stands in for the query's tables, of which history may know none.
	Policy string
}

// Terms are the settings that a request gets.
type Terms struct {
	// Policy names the one that gives them, if any does.
	Policy string
	// Excluded says that the login or the application is, or that the policy has cache: false.
	Excluded bool
	Rules    eligibility.Policy
	Changes  invalidation.Source
	// MaxStaleness is the bound without a comment, and CommentCanRaise says whether one may ask for more.
	MaxStaleness    time.Duration
	CommentCanRaise bool
}

// NoteReload tells the advice that earlier requests may have run under other settings.
func (st *Store) NoteReload() { st.reloaded.Store(st.opts.Now().UnixMicro()) }
