package eligibility

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func normalForm(batch *tsql.Batch, correlationID *tsql.Literal, options tsql.Options) string {
	if correlationID != nil {
		if blank, err := tsql.Parse(batch.Text[:correlationID.Start]+" N'' "+batch.Text[correlationID.End:], options); err == nil {
			batch = blank
		}
	}
	return batch.NormalForm()
}

// withoutLabels returns the batch without its LABEL hints, or nil if it has none.
func withoutLabels(batch *tsql.Batch, options tsql.Options) *tsql.Batch {
	var kept strings.Builder
	from := 0
	tsql.Inspect(batch, func(node tsql.Node) bool {
		if clause, ok := node.(*tsql.OptionClause); ok && clause.Start >= from {
			if label := labelSpan(clause); label.End > 0 {
				kept.WriteString(batch.Text[from:label.Start] + " ")
				from = label.End
			}
		}
		return true
	})
	if from == 0 {
		return nil
	}
	unlabelled, err := tsql.Parse(kept.String()+batch.Text[from:], options)
	if err != nil {
		return nil
	}
	return unlabelled
}

// labelSpan returns the label with its comma, or the whole clause if it has nothing else. It
// leaves a label that the server may refuse, because a hit would hide that error.
func labelSpan(clause *tsql.OptionClause) (span tsql.Span) {
	const longest = 255
	for i, hint := range clause.Hints {
		literal, ok := hint.Value.(*tsql.Literal)
		switch {
		case hint.Name != "LABEL":
		case span.End > 0 || !ok || !literal.IsString() || len(literal.Value) > longest:
			return tsql.Span{}
		case len(clause.Hints) == 1:
			span = clause.Span
		case i == 0:
			span = tsql.Span{Start: hint.Start, End: clause.Hints[1].Start}
		default:
			span = tsql.Span{Start: clause.Hints[i-1].End, End: hint.End}
		}
	}
	return span
}
