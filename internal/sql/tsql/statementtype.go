package tsql

import (
	"slices"
)

func statementType(batch *Batch) string {
	if len(batch.Statements) == 0 {
		return ""
	}
	main := max(0, slices.IndexFunc(batch.Statements, func(s Statement) bool {
		switch s.(type) {
		case *Declare, *SetVariable, *SetOption, *Use:
			return false
		}
		return true
	}))
	switch s := batch.Statements[main].(type) {
	case *SelectStatement:
		return "SELECT"
	case *Insert:
		return "INSERT"
	case *Update:
		return "UPDATE"
	case *Delete:
		return "DELETE"
	case *Merge:
		return "MERGE"
	case *Exec:
		return "EXECUTE"
	case *BulkLoad:
		return s.Kind
	case *CreateIndex:
		return "CREATE INDEX"
	case *Transaction:
		return s.Kind + " TRANSACTION"
	}
	start := batch.Statements[main].Bounds().Start
	return leadingWords(batch.tokens[slices.IndexFunc(batch.tokens, func(t Token) bool { return t.Start == start }):])
}

var twoWordVerbs = newWordSet("CREATE ALTER DROP TRUNCATE")

// leadingWords names a statement by its first keywords.
func leadingWords(tokens []Token) string {
	if len(tokens) == 0 || !tokens[0].isWord() {
		return ""
	}
	verb, rest := tokens[0].upper, tokens[1:]
	if len(rest) > 2 && rest[0].Is("OR") {
		rest = rest[2:]
	}
	switch {
	case !twoWordVerbs[verb] || len(rest) == 0 || !rest[0].isWord():
		return verb
	case rest[0].Is("PROC"):
		return verb + " PROCEDURE"
	}
	return verb + " " + rest[0].upper
}
