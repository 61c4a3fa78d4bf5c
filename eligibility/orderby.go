package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// orderBy checks the ORDER BY of a query that returns rows.
func (r *reader) orderBy(query *tsql.Query, text string, options tsql.Options) {
	body := query.Body
	for inner, ok := body.(*tsql.Query); ok; inner, ok = body.(*tsql.Query) {
		body = inner.Body
	}
	// After UNION and its kin, the server itself allows only output columns.
	list, ok := body.(*tsql.Select)
	if !ok || len(query.OrderBy) == 0 {
		return
	}
	var spelled map[string]bool
	isOutput := func(e tsql.Expr) bool {
		if spelled == nil {
			spelled = map[string]bool{}
			for _, item := range list.Items {
				spelled[spelling(item.Expr, text, options)] = true
			}
		}
		return spelled[spelling(e, text, options)]
	}
	for _, order := range query.OrderBy {
		_, ordinal := integer(order.Expr)
		column, isColumn := tsql.Unparen(order.Expr).(*tsql.ColumnRef)
		switch {
		case isColumn && !slices.ContainsFunc(list.Items, func(item *tsql.SelectItem) bool { return outputs(item, column) }):
			r.note(OrderByOutsideOutput, column.Column(), order)
		case !isColumn && !ordinal && !isOutput(order.Expr):
			r.note(OrderByOutsideOutput, "an expression", order)
		}
	}
}

func outputs(item *tsql.SelectItem, column *tsql.ColumnRef) bool {
	if len(column.Parts) == 1 && strings.EqualFold(item.Alias, column.Column()) {
		return true
	}
	switch e := tsql.Unparen(item.Expr).(type) {
	case *tsql.Star:
		return sameEnding(e.Qualifier, column.Parts[:len(column.Parts)-1])
	case *tsql.ColumnRef:
		return sameEnding(e.Parts, column.Parts)
	}
	return false
}

// sameEnding compares the parts that two names both have.
func sameEnding(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.EqualFunc(a[len(a)-n:], b[len(b)-n:], strings.EqualFold)
}

// spelling returns an expression without its spacing, comments, case, brackets and qualifiers.
func spelling(e tsql.Expr, text string, options tsql.Options) string {
	tokens, _ := tsql.Lex(tsql.Unparen(e).Bounds().In(text), options) // part of a text that has parsed
	var words []string
	for _, token := range tokens {
		switch {
		case token.Kind == tsql.StringToken:
			words = append(words, token.Text)
		case token.Is(".") && len(words) > 0:
			words = words[:len(words)-1]
		case token.Kind != tsql.CommentToken:
			words = append(words, strings.ToUpper(token.Value()))
		}
	}
	return strings.Join(words, " ")
}
