package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var (
	otherClocks = strings.Fields(tsql.OtherClocks)

	// These exist only inside {fn ..}.
	odbcFunctions = strings.Fields(`BIT_LENGTH OCTET_LENGTH LENGTH LCASE UCASE LOCATE INSERT REPEAT IFNULL MOD TRUNCATE ATAN2 CONVERT
		DAYNAME MONTHNAME DAYOFMONTH DAYOFWEEK DAYOFYEAR HOUR MINUTE SECOND QUARTER WEEK EXTRACT TIMESTAMPADD TIMESTAMPDIFF`)
	odbcClocks = strings.Fields("NOW CURDATE CURTIME")
)

func (r *reader) call(n *tsql.Call) {
	rule := builtInRule(n.BuiltIn)
	columns, compared := r.compared[n]
	switch {
	case r.methods[n] || r.escaped[n]:
	case n.BuiltIn == "":
		r.refer(n.Name, asFunction)
	case r.dated[n]:
		utc := slices.Contains(utcClocks, n.BuiltIn)
		r.needs.UTCDate = r.needs.UTCDate || utc
		r.needs.LocalDate = r.needs.LocalDate || !utc
		r.note(Today, n.BuiltIn, n)
	case compared:
		r.comparedClock(n, columns)
	case strings.HasSuffix(n.BuiltIn, "CHECKSUM") && slices.ContainsFunc(n.Args, is[*tsql.Star]):
		r.note(Nondeterministic, n.BuiltIn, n)
	case rule == RuntimeConstant && r.sessionValue(n):
		r.allow(rule, ifFollowed, n.BuiltIn, n)
	default:
		r.allow(rule, waiverOf(n), n.BuiltIn, n)
	}
	if rule != WindowFunction && (n.Over != nil || len(n.WithinGroup) > 0) {
		r.note(WindowFunction, n.Name.Object, n)
	}
}

// waiverOf is for the built-in functions that are not on Fabric's list.
func waiverOf(n *tsql.Call) waiver {
	switch name := n.BuiltIn; {
	case slices.Contains(localClocks, name), slices.Contains(utcClocks, name), slices.Contains(otherClocks, name):
		return ifBounded
	case name == "PARSENAME", name == "DB_NAME" && len(n.Args) == 0:
		return ifExtended
	case name == "FORMATMESSAGE" && len(n.Args) > 0:
		// A number, which a variable may hold too, stands for a row of sys.messages.
		if format, ok := tsql.Unparen(n.Args[0]).(*tsql.Literal); ok && format.IsString() {
			return ifExtended
		}
	}
	return never
}

// escape reads {fn ..} and its kin. The call inside it is visited next.
func (r *reader) escape(n *tsql.ODBCEscape) {
	call, isCall := n.X.(*tsql.Call)
	if n.Kind == "T" { // It takes today's date.
		r.allow(Nondeterministic, ifBounded, "ODBC escape T", n)
	}
	if !isCall {
		return
	}
	w := ifExtended
	if slices.Contains(odbcClocks, call.BuiltIn) {
		w = ifBounded
	}
	r.escaped[call] = w == ifBounded || slices.Contains(odbcFunctions, call.BuiltIn)
	r.allow(Nondeterministic, w, "ODBC escape FN", n)
	if r.escaped[call] { // Babelfish would look for a function of that name, which may be a user's.
		r.foundOnBabelfish.add(Nondeterministic, never, "ODBC function "+call.BuiltIn, n.Start)
	}
}
