package tsql

// BlankPlainRows returns text with spaces for each row of a VALUES list that is not its first and holds
// only literals. Such rows are most of a load, and say nothing of what it does. Offsets and lines stay
// as they are. It reports false if there is no such row, or if the text's tokens are in doubt.
func BlankPlainRows(text string) (string, bool) {
	var blanked []byte
	l := newLexer(text, Options{})
	var list valuesList
	for t := range l.all {
		if !list.endsPlainRow(&t) {
			continue
		}
		if blanked == nil {
			blanked = []byte(text)
		}
		for i := list.comma; i < t.End; i++ {
			if text[i] != '\n' {
				blanked[i] = ' '
			}
		}
	}
	return string(blanked), blanked != nil && l.err == nil
}

// valuesList follows the latest VALUES list through a text's tokens.
type valuesList struct {
	expects expectation
	depth   int  // of parentheses within the list
	comma   int  // the offset of the one before the current row
	plain   bool // The current row is not the first, and is a list of literals so far.
	valued  bool // A value has come since the row's last comma.
}

type expectation uint8

const (
	expectsValues expectation = iota
	expectsRow
	expectsRestOfRow
	expectsComma
)

func (v *valuesList) endsPlainRow(t *Token) bool {
	switch {
	case t.Is("VALUES"):
		*v = valuesList{expects: expectsRow}
	case v.expects == expectsRow && t.Is("("):
		v.expects, v.depth, v.valued = expectsRestOfRow, 1, false
	case v.expects == expectsComma && t.Is(","):
		v.expects, v.comma, v.plain = expectsRow, t.Start, true
	case v.expects != expectsRestOfRow:
		v.expects = expectsValues
	case t.Is(")") && v.depth == 1:
		v.expects = expectsComma
		return v.plain && v.valued
	case t.Is("("):
		v.depth, v.plain = v.depth+1, false
	case t.Is(")"):
		v.depth--
	case t.Is(","):
		v.plain, v.valued = v.plain && v.valued, false
	case t.isLiteral() || t.Is("NULL"):
		v.plain, v.valued = v.plain && !v.valued, true
	default:
		v.plain = v.plain && t.Is("-") && !v.valued
	}
	return false
}
