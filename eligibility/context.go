package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Context is what an accepted statement's answer depends on, beside its tables and its Needs.
// It is empty unless Policy.FollowsContext has let the statement pass. Its lists must not be changed.
type Context struct {
	// Values are T-SQL expressions, sorted. What they yield in the reader's session belongs in the key.
	Values []string
	// Names says that one of them names a login or a user, which another session can rename.
	Names bool
	// Roles says that role membership is tested, which another session can change at any time.
	Roles bool
	// Rights says that the Values do not tell all. The entry belongs to one user, with the
	// roles that the session holds, and lasts only until anyone's rights change.
	Rights bool

	// Clock says that the result may be served only within the staleness bound after its run began.
	Clock bool
	// LocalDate and UTCDate are as in Needs, but the result does not hold at the instant of midnight itself.
	LocalDate, UTCDate bool

	// Temporaries are the temporary tables that the batch makes and drops. The session must have none of them.
	Temporaries []string
	// Methods says that some calls were taken for methods, so no function may have a method's name.
	Methods bool
}

// Context returns what following the statement takes, with the closure that Objects has accepted.
func (p *Policy) Context(s *Statement, c *Closure) Context {
	context := c.context
	if s.extra != nil {
		context = context.and(s.extra.context)
		for _, test := range s.extra.dateTests {
			context.noteDateTest(test, c.isDate(test.column))
		}
	}
	context.Clock = context.Clock || s.found.readClock() || p.Babelfish && (c.clockOnBabelfish || s.foundOnBabelfish.readClock())
	context.Rights = context.Rights || slices.ContainsFunc(c.masks, func(m mask) bool { return m.isReached(s, c) })
	return context
}

func (c Context) and(more Context) Context {
	return Context{
		Values: union(c.Values, more.Values), Temporaries: union(c.Temporaries, more.Temporaries),
		Names: c.Names || more.Names, Roles: c.Roles || more.Roles, Rights: c.Rights || more.Rights,
		Clock: c.Clock || more.Clock, LocalDate: c.LocalDate || more.LocalDate, UTCDate: c.UTCDate || more.UTCDate,
		Methods: c.Methods || more.Methods,
	}
}

// union joins sorted lists, and changes neither.
func union(a, b []string) []string {
	switch {
	case len(a) == 0:
		return b
	case len(b) == 0:
		return a
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// maxValues bounds what one text can have a session asked for.
const maxValues = 64

var (
	connectionFunctions = strings.Fields(tsql.ConnectionFunctions)
	nameFunctions       = strings.Fields(tsql.NameFunctions)
	roleFunctions       = strings.Fields(tsql.RoleFunctions)
)

// sessionValue reads a call that asks about the session or its user. It reports false for any other, or if the key cannot hold its value.
func (r *reader) sessionValue(n *tsql.Call) bool {
	isName, isRole := slices.Contains(nameFunctions, n.BuiltIn), slices.Contains(roleFunctions, n.BuiltIn)
	if !isName && !isRole && !slices.Contains(connectionFunctions, n.BuiltIn) || len(n.Args) > 1 {
		return false
	}
	value, constant := renderCall(n)
	switch {
	case isRole && !constant:
		r.context.Roles, r.context.Rights = true, true
		return true
	case !constant || len(r.context.Values) >= maxValues:
		return false
	case isName && len(n.Args) > 0:
		// Which other principals a user can look up is a matter of rights, and on Windows of a directory.
		return false
	}
	r.context.Values = union(r.context.Values, []string{value})
	r.context.Names, r.context.Roles = r.context.Names || isName, r.context.Roles || isRole
	return true
}

// renderCall writes a call whose argument, if it has one, is a short string.
func renderCall(n *tsql.Call) (text string, constant bool) {
	const longest = 256
	switch {
	case n.NoParens:
		return strings.Clone(n.BuiltIn), true
	case len(n.Args) == 0:
		return n.BuiltIn + "()", true
	}
	literal, ok := tsql.Unparen(n.Args[0]).(*tsql.Literal)
	if !ok || !literal.IsString() || len(literal.Value) > longest {
		return "", false
	}
	quoted := tsql.QuoteString(literal.Value)
	if literal.Kind == tsql.StringLiteral { // The server maps such a string into a code page first.
		quoted = strings.TrimPrefix(quoted, "N")
	}
	return n.BuiltIn + "(" + quoted + ")", true
}

// readsCorrelationID reports whether Power BI's id, which the key leaves out, can reach the result.
func (c Context) readsCorrelationID() bool {
	return slices.ContainsFunc(c.Values, func(value string) bool { return strings.Contains(tsql.FoldName(value), "client_correlation_id") })
}
