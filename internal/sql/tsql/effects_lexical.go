package tsql

import "strings"

// LexicalEffects is Effects for text that Parse did not understand. The result
// is opaque, and lists each SET option that may be touched, with an unknown value.
func LexicalEffects(text string, options Options) Effect {
	tokens := trimSemicolons(scan(text, options).code())
	a := analysis{Effect: Effect{StatementType: leadingWords(tokens)}}
	a.unread(tokens)
	for i := range tokens {
		if startsSessionSet(tokens, i) {
			a.Sets = append(a.Sets, guessSettings(tokens[i+1:])...)
		}
	}
	return a.result()
}

// unread records what the words of text that was not understood suggest.
func (a *analysis) unread(tokens []Token) {
	a.Opaque = true
	for _, t := range tokens {
		word := upperASCII(t.Value())
		a.UsesLastStatus = a.UsesLastStatus || lastStatus[word] ||
			t.Kind == StringToken && (strings.Contains(word, "ROWCOUNT") || strings.Contains(word, "@@ERROR"))
		a.Prepares = a.Prepares || preparingProcedures[word]
		a.Unprepares = a.Unprepares || unpreparingProcedures[word]
	}
}

func startsSessionSet(tokens []Token, i int) bool {
	t := tokens[i]
	if i > 0 && tokens[i-1].Kind == NumberToken && tokens[i-1].End == t.Start {
		return strings.HasSuffix(t.upper, "SET") // the server reads 1eSET as 1e SET
	}
	return t.Is("SET") && (i < 3 || !tokens[i-3].Is("ALTER") || !tokens[i-2].Is("DATABASE"))
}

var optionsByFirstWord = map[string]string{
	"TRANSACTION": "TRANSACTION ISOLATION LEVEL", "TRAN": "TRANSACTION ISOLATION LEVEL", "TIME": "TIME ZONE",
}

// guessSettings names the options in the tokens after a SET.
func guessSettings(tokens []Token) []SetEffect {
	p := &parser{tokens: tokens}
	prefix := ""
	if p.is("STATISTICS") {
		prefix, p.pos = "STATISTICS ", 1
	}
	var sets []SetEffect
	for ; p.peek(0).isWord() && !p.is("SET") && !p.is("NULL") && !p.is("DEFAULT"); p.pos++ {
		if after := p.peek(1); assignmentOperators[after.upper] || after.Is(".") {
			break // a column of an UPDATE
		}
		name := prefix + p.next().upper
		if full, ok := optionsByFirstWord[name]; ok {
			name = full
		}
		sets = append(sets, SetEffect{Name: name})
		if valuedOptions[name] {
			p.acceptOne("-", "+")
			p.pos++
		}
		if !p.is(",") {
			break
		}
	}
	return sets
}
