package eligibility

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var (
	localClocks = strings.Fields(tsql.LocalClocks)
	utcClocks   = strings.Fields(tsql.UTCClocks)

	// wholeDays are the date parts that the time of day cannot affect.
	wholeDays = strings.Fields("YEAR YY YYYY QUARTER QQ Q MONTH MM M DAYOFYEAR DY Y DAY DD D WEEK WK WW WEEKDAY DW W ISO_WEEK ISOWK ISOWW")

	// CONVERT's styles that print no time, and those that start with yyyy-mm-dd.
	dateStyles      = []int{1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 23, 101, 102, 103, 104, 105, 106, 107, 110, 111, 112}
	dateFirstStyles = []int{20, 21, 120, 121, 126}
)

func isDate(v *tsql.Parameter) bool { return v.Type != nil && v.Type.BuiltIn && v.Type.Name == "date" }

func (r *reader) declare(v *tsql.Parameter) {
	if isDate(v) {
		r.dates = append(r.dates, v.Name)
	}
}

// datedOperands returns the operands of which a node uses only the date.
func (r *reader) datedOperands(node tsql.Node) []tsql.Expr {
	switch n := node.(type) {
	case *tsql.Parameter:
		if isDate(n) {
			return []tsql.Expr{n.Default}
		}
	case *tsql.SetVariable:
		if n.Op == "=" && slices.Contains(r.dates, n.Name) {
			return []tsql.Expr{n.Value}
		}
	case *tsql.Cast:
		if n.Type.Name == "date" || printsOnlyDate(n) {
			return []tsql.Expr{n.X}
		}
	case *tsql.Call:
		switch n.BuiltIn {
		case "CURRENT_DATE":
			return []tsql.Expr{n}
		case "YEAR", "MONTH", "DAY", "EOMONTH":
			return n.Args[:min(1, len(n.Args))]
		case "DATEPART", "DATENAME", "DATETRUNC", "DATEDIFF", "DATEDIFF_BIG":
			if countsWholeDays(n) {
				return n.Args[1:]
			}
		}
	}
	return nil
}

func printsOnlyDate(c *tsql.Cast) bool {
	style, ok := integer(c.Style)
	if !ok || !strings.HasSuffix(c.Func, "CONVERT") || !strings.HasSuffix(c.Type.Name, "char") {
		return false
	}
	return slices.Contains(dateStyles, style) || cutsAfterDate(c) && slices.Contains(dateFirstStyles, style)
}

func cutsAfterDate(c *tsql.Cast) bool {
	return len(c.Type.Args) == 1 && c.Type.Args[0] <= len("yyyy-mm-dd")
}

// keepsTimeOnBabelfish reports a conversion to text that drops the time on SQL Server alone.
// Babelfish ignores the style of a datetime2, which is what the SYS clocks return.
func keepsTimeOnBabelfish(node tsql.Node, clock *tsql.Call) bool {
	cast, ok := node.(*tsql.Cast)
	return ok && cast.Type.Name != "date" && strings.HasPrefix(clock.BuiltIn, "SYS") && !cutsAfterDate(cast)
}

func countsWholeDays(call *tsql.Call) bool {
	if len(call.Args) < 2 {
		return false
	}
	part, ok := call.Args[0].(*tsql.Keyword)
	return ok && slices.Contains(wholeDays, part.Word)
}

// clockIn returns the clock that an expression is, give or take whole days, or nil.
func clockIn(e tsql.Expr) *tsql.Call {
	switch n := tsql.Unparen(e).(type) {
	case *tsql.Binary:
		if _, whole := integer(n.Right); whole && (n.Op == "+" || n.Op == "-") {
			return clockIn(n.Left)
		}
	case *tsql.Call:
		if n.BuiltIn == "DATEADD" && len(n.Args) == 3 && countsWholeDays(n) {
			return clockIn(n.Args[2])
		}
		if slices.Contains(localClocks, n.BuiltIn) || slices.Contains(utcClocks, n.BuiltIn) {
			return n
		}
	}
	return nil
}

func integer(e tsql.Expr) (int, bool) {
	literal, ok := tsql.Unparen(e).(*tsql.Literal)
	if !ok || literal.Kind != tsql.IntegerLiteral {
		return 0, false
	}
	n, err := strconv.Atoi(literal.Value)
	return n, err == nil
}

// hasClockWord looks at every word, as PostgreSQL also reads 'today 10:00' as a time.
func hasClockWord(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		for _, clock := range [...]string{"now", "today", "tomorrow", "yesterday"} {
			if strings.EqualFold(word, clock) {
				return true
			}
		}
	}
	return false
}
