package commands

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// hintEdits removes our hint, which SQL Server rejects. It reads tokens, so that
// it also works where the parser gives up.
func hintEdits(text string, options tsql.Options) []edit {
	if !strings.Contains(strings.ToUpper(text), tsql.BypassHint) {
		return nil
	}
	tokens, err := tsql.Lex(text, options)
	if err != nil {
		return nil
	}
	tokens = slices.DeleteFunc(tokens, func(t tsql.Token) bool { return t.Kind == tsql.CommentToken })
	var edits []edit
	for i := 0; i < len(tokens); i++ {
		if !tokens[i].Is("OPTION") {
			continue
		}
		doomed, length := prune(tokens[i:], 1, pruneHint)
		slices.SortFunc(doomed, func(a, b tsql.Token) int { return a.Start - b.Start })
		for _, token := range doomed {
			edits = append(edits, edit{Span: token.Span, text: strings.Repeat(" ", len(token.Text))})
		}
		i += max(length-1, 0)
	}
	return edits
}

// pruneHint returns the tokens to remove from one entry of an OPTION clause.
func pruneHint(hint []tsql.Token) []tsql.Token {
	if len(hint) < 2 || !hint[0].Is("USE") || !hint[1].Is("HINT") {
		return nil
	}
	doomed, _ := prune(hint, 2, func(name []tsql.Token) []tsql.Token {
		if len(name) == 1 && name[0].Kind == tsql.StringToken && strings.EqualFold(name[0].Value(), tsql.BypassHint) {
			return name
		}
		return nil
	})
	return doomed
}

// prune reads the list in parentheses that opens at tokens[open]. It returns what
// pruneEntry removes from the entries, with the commas that this leaves over, or
// every token from the first on if no entry remains. length counts the tokens read.
func prune(tokens []tsql.Token, open int, pruneEntry func([]tsql.Token) []tsql.Token) (doomed []tsql.Token, length int) {
	if open >= len(tokens) || !tokens[open].Is("(") {
		return nil, 0
	}
	depth, start, kept := 0, open+1, 0
	for i := open; i < len(tokens); i++ {
		if tokens[i].Is("(") {
			depth++
		} else if tokens[i].Is(")") {
			depth--
		}
		if depth > 1 || depth == 1 && !tokens[i].Is(",") {
			continue
		}
		removed := pruneEntry(tokens[start:i])
		gone := len(removed) > 0 && len(removed) == i-start
		doomed = append(doomed, removed...)
		if start > open+1 && (gone || kept == 0) {
			doomed = append(doomed, tokens[start-1])
		}
		if !gone {
			kept++
		}
		start = i + 1
		if depth == 0 && kept == 0 {
			return slices.Clone(tokens[:start]), start
		} else if depth == 0 {
			return doomed, start
		}
	}
	return nil, len(tokens)
}

// markBypass leaves the bypass comment where the hint was, so that a stored module keeps its meaning.
func markBypass(edits []edit) []edit {
	if len(edits) > 0 {
		edits[0].text = " /* " + bypassComment + " */ "
	}
	return edits
}

// dynamicHintEdits removes the hint from the literal text of dynamic SQL.
func dynamicHintEdits(statement tsql.Statement, options tsql.Options) (edits []edit) {
	tsql.Inspect(statement, func(node tsql.Node) bool {
		exec, ok := node.(*tsql.Exec)
		if !ok {
			return true
		}
		if literal := dynamicText(exec); literal != nil {
			for _, step := range editedWhole(literal.Value, hintEdits(literal.Value, options)) {
				quoted := tsql.QuoteString(step.SQL(Databases{}))
				if literal.Kind == tsql.StringLiteral {
					quoted = strings.TrimPrefix(quoted, "N")
				}
				edits = append(edits, edit{Span: literal.Span, text: quoted})
			}
		}
		return false
	})
	return edits
}
