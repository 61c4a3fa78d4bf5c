package tsql

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode"
)

// checkProperties asserts what holds for any text at all.
func checkProperties(t *testing.T, text string, options Options) {
	t.Helper()
	batch, err := Parse(text, options)
	if err != nil {
		var failure *NotUnderstoodError
		if !errors.As(err, &failure) || failure.Offset < 0 || failure.Offset > len(text) || failure.Line != Line(text, failure.Offset) {
			t.Fatalf("%q: bad error %#v", text, err)
		}
		if !LexicalEffects(text, options).Opaque {
			t.Fatalf("%q is not understood, yet not opaque", text)
		}
		return
	}
	Inspect(batch, func(parent Node) bool {
		outer := parent.Bounds()
		for _, child := range appendChildren(nil, parent) {
			if s := child.Bounds(); s.Start < outer.Start || s.End > outer.End || s.Start >= s.End {
				t.Fatalf("%q: %T at %v is not inside %T at %v", text, child, s, parent, outer)
			}
		}
		return true
	})
	normal := batch.NormalForm()
	again, err := Parse(normal, options)
	if err != nil {
		t.Fatalf("%q: its normal form %q: %v", text, normal, err)
	}
	if again.NormalForm() != normal {
		t.Fatalf("%q: normal form %q became %q", text, normal, again.NormalForm())
	}
	if readNames(again) != readNames(batch) || !reflect.DeepEqual(Effects(again), Effects(batch)) {
		t.Fatalf("%q: its normal form %q does something else", text, normal)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range append(lines(understood), lines(notUnderstood)...) {
		f.Add(text, false)
	}
	f.Add(`SELECT "a" SET QUOTED_IDENTIFIER ON SELECT "a"`, true)
	f.Fuzz(func(t *testing.T, text string, off bool) { checkProperties(t, text, Options{QuotedIdentifierOff: off}) })
}

func FuzzLex(f *testing.F) {
	for _, text := range lines(notUnderstood) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tokens, _ := Lex(text, Options{})
		end := 0
		for _, token := range append(tokens, Token{Span: Span{len(text), len(text)}, Line: Line(text, len(text))}) {
			if strings.TrimFunc(text[end:token.Start], unicode.IsSpace) != "" || token.In(text) != token.Text || token.Line != Line(text, token.Start) {
				t.Fatalf("%q: %+v does not follow offset %d", text, token, end)
			}
			end = token.End
		}
		for _, quoted := range []string{QuoteName(text), QuoteString(text)} {
			if tokens, err := Lex(quoted, Options{}); err != nil || len(tokens) != 1 || tokens[0].Value() != text {
				t.Fatalf("%q was quoted as %q, and read as %+v, %v", text, quoted, tokens, err)
			}
		}
		secret := "CREATE LOGIN a WITH PASSWORD = 'hunter2' " + text
		if !strings.Contains(text, "hunter2") && strings.Contains(RedactSecrets(secret)+RedactLiterals(secret), "hunter2") {
			t.Fatalf("%q keeps its password", secret)
		}
	})
}
