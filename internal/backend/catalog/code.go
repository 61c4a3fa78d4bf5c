package catalog

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Code is what the planner must know of a closure's views and routines, beside the rules' verdict.
type Code struct {
	// ShadowedBuiltIns are the lower-case names of built-in functions that a user's function in
	// this database has too, once for each such function. A call by such a name may run either.
	ShadowedBuiltIns []string
	// HasRoutines says that there is a function or a procedure.
	HasRoutines bool
	// SessionBound says that what a routine means can depend on the session's past, whatever its
	// settings are now. It is only looked for where the backend binds names at run time.
	SessionBound bool
	// ReadsLastStatus says that a definition mentions @@ROWCOUNT or @@ERROR, or cannot be read.
	ReadsLastStatus bool
	// LabelsSeen says that the fingerprint covers the columns' sensitivity labels.
	LabelsSeen bool
	// HasProcedures says that some of the routines are procedures.
	HasProcedures bool
	// PerUser says that whether a security policy applies, or can run, depends on the reader's rights.
	PerUser bool
	// Settings are the sorted names of the PostgreSQL settings that policies read.
	Settings []string
}

// ShadowsMethod reports whether a function in this database has the name of a built-in type's method.
func (c *Code) ShadowsMethod() bool {
	return slices.ContainsFunc(c.ShadowedBuiltIns, func(name string) bool { return slices.Contains(methods, name) })
}

// UserOperator is among the ShadowedBuiltIns if the database has an operator of its own, which any expression may then run.
const UserOperator = "an operator"

func readShadowedBuiltIns(r *reply) (names []string) {
	for range r.rows() {
		names = append(names, strings.ToLower(r.text()))
	}
	slices.Sort(names)
	return names
}

func (n *node) isRoutine() bool {
	return slices.Contains([]eligibility.Kind{eligibility.InlineFunction, eligibility.ScalarFunction, eligibility.TableFunction, eligibility.Procedure}, n.Kind)
}

// parse returns the definition's syntax tree. Without one, it marks the object as unresolved.
func (n *node) parse() *tsql.Batch {
	batch, err := tsql.Parse(n.Definition, tsql.Options{QuotedIdentifierOff: !n.QuotedIdentifier})
	n.Unresolved = n.Unresolved || err != nil
	return batch
}

// requireShadowsRecorded refuses a module that calls a shadowed built-in function, unless the
// catalog says that it depends on a function of that name. The rules would judge only the built-in.
func (g graph) requireShadowsRecorded(shadowed []string) {
	for _, n := range g {
		if len(shadowed) == 0 || n.Definition == "" {
			continue
		}
		batch := n.parse()
		if batch == nil {
			continue
		}
		for _, name := range tsql.UsageOf(batch).Calls(shadowed) {
			recorded := slices.ContainsFunc(n.references, func(id int64) bool { return tsql.MayBeSameName(g[id].Name, name) })
			n.Unresolved = n.Unresolved || !recorded
		}
	}
}

func (g graph) code(shadowed []string) Code {
	code := Code{ShadowedBuiltIns: shadowed}
	for _, n := range g {
		code.HasRoutines = code.HasRoutines || n.isRoutine()
		code.HasProcedures, code.PerUser = code.HasProcedures || n.Kind == eligibility.Procedure, code.PerUser || n.perUser
		code.Settings = slices.Compact(slices.Sorted(slices.Values(append(code.Settings, n.settings...))))
		code.SessionBound = code.SessionBound || n.sessionBound
		text := strings.ToUpper(n.Definition)
		hidden := text == "" && (n.isRoutine() || n.Kind == eligibility.View)
		code.ReadsLastStatus = code.ReadsLastStatus || hidden || strings.Contains(text, "ROWCOUNT") || strings.Contains(text, "@@ERROR")
	}
	return code
}
