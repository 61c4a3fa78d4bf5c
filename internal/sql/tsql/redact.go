package tsql

import (
	"regexp"
	"slices"
	"strings"
)

// secretProcedures take a secret by position, where even a bare word is a string.
const secretProcedures = `SP_(ADDLOGIN|PASSWORD|SETAPPROLE|ADDAPPROLE|APPROLEPASSWORD|ADDLINKEDSRVLOGIN|ADDLINKEDSERVER|` +
	`CHANGE_USERS_LOGIN|XP_CMDSHELL_PROXY_ACCOUNT|CONTROL_DBMASTERKEY_PASSWORD|ADDDISTRIBUTOR|INVOKE_EXTERNAL_REST_ENDPOINT)`

// secretHints are parts of the words that come with a secret. SECRETARY is not one.
var secretHints = []string{
	"PASSW", "PWD", "PASSPHRASE", "SECRET", "CREDENTIAL", "KEY_SOURCE", "IDENTITY_VALUE", "ENCRYPTED_VALUE",
	"PRIVATE KEY", "ACCOUNTKEY", "ACCESS_KEY", "ACCESSKEY", "TOKEN", "BEARER", "API_KEY", "APIKEY", "SIG=", "CONNECTION_OPTIONS", "OPENROWSET", "OPENDATASOURCE",
	"BYCERT", "BYASYMKEY", "KEYAUTO", "XP_CMDSHELL",
}

var secretProcedure = regexp.MustCompile(secretProcedures)

// secretHolders take a password, however its keyword is misspelled.
const secretHolders = `\s+(LOGIN|USER|APPLICATION\s+ROLE|MASTER\s+KEY)\b`

// One pattern with two beginnings would be tried at every letter.
var createsHolder, altersHolder = regexp.MustCompile("CREATE" + secretHolders), regexp.MustCompile("ALTER" + secretHolders)

// mentionsSecret reports whether text holds a word that comes with a secret.
func mentionsSecret(text string) bool {
	upper := strings.ReplaceAll(upperASCII(text), "SECRETAR", "")
	for _, hint := range secretHints {
		if strings.Contains(upper, hint) {
			return true
		}
	}
	return secretProcedure.MatchString(upper) || createsHolder.MatchString(upper) || altersHolder.MatchString(upper)
}

// RedactSecrets hides passwords and keys. It works on any text.
//
// A secret may reach its statement through a variable or a concatenation, so
// text that mentions one anywhere, even inside dynamic SQL, loses all its
// strings, binary literals and comments. Other text is returned as it is.
func RedactSecrets(text string) string {
	if !mentionsSecret(text) {
		return text
	}
	return redactor{mask: "'***'", secrets: true}.redact(text)
}

// RedactLiterals hides every literal and comment, and every secret. It works on any text.
func RedactLiterals(text string) string {
	return redactor{mask: "?", secrets: mentionsSecret(text), numbers: true}.redact(text)
}

type redactor struct {
	mask             string
	secrets, numbers bool
	// inArguments is set among the arguments of one of secretProcedures.
	inArguments bool
}

func (r redactor) redact(text string) string {
	scanned := text
	if !r.secrets { // the mask is no T-SQL, and text that was redacted before must not be cut at it
		scanned = strings.ReplaceAll(text, r.mask, "~")
	}
	l := newLexer(scanned, Options{})
	err := l.firstDoubt()
	var out strings.Builder
	copied := 0
	for near, i := range l.inContext {
		t, hide := near[i], r.hides(near, i)
		if !hide && (err == nil || t.End <= err.Offset) {
			continue
		}
		out.WriteString(text[copied:t.Start])
		copied = t.End
		switch {
		case err != nil: // quotes may be out of step, so nothing after this can be trusted
			return out.String() + r.mask
		case t.Kind == CommentToken:
			out.WriteString("/* */")
		default:
			out.WriteString(r.mask)
		}
	}
	return out.String() + text[copied:]
}

// firstDoubt reads the whole text ahead, and leaves l where it was.
func (l *lexer) firstDoubt() *NotUnderstoodError {
	ahead := *l
	ahead.all(func(Token) bool { return true })
	return ahead.err
}

// inContext yields each token as an index among its neighbours, the two before it and the one after.
// History redacts texts of megabytes outside InTurn, so it must not list their tokens.
func (l *lexer) inContext(yield func(near []Token, i int) bool) {
	near := make([]Token, 0, 4)
	for t := range l.all {
		if len(near) == cap(near) {
			near = slices.Delete(near, 0, 1)
		}
		near = append(near, t)
		if len(near) > 1 && !yield(near, len(near)-2) {
			return
		}
	}
	if len(near) > 0 {
		yield(near, len(near)-1)
	}
}

func (r *redactor) hides(tokens []Token, i int) bool {
	t := tokens[i]
	switch {
	case t.Kind == StringToken, t.Kind == CommentToken, t.Text[0] == '"': // "text" is a string to some sessions
		return true
	case t.Kind == NumberToken && (r.numbers || strings.ContainsAny(t.Text, "xX")):
		return true
	case !r.secrets:
		return false
	case t.Kind == SymbolToken, t.Kind == VariableToken:
		r.inArguments = r.inArguments && !t.Is(";")
		return false
	case t.isName() && secretProcedure.MatchString(upperASCII(t.Text)):
		r.inArguments = true
		return false
	}
	return r.inArguments || isUnquotedSecret(tokens, i) || touchesString(tokens, i)
}

// isUnquotedSecret finds the value of PASSWORD = hunter2.
func isUnquotedSecret(tokens []Token, i int) bool {
	return i >= 2 && tokens[i-1].Is("=") && mentionsSecret(tokens[i-2].Text)
}

// touchesString finds the middle of a password with unescaped quotes: 'a'b'c'.
func touchesString(tokens []Token, i int) bool {
	return i > 0 && tokens[i-1].Kind == StringToken && tokens[i-1].End == tokens[i].Start ||
		i+1 < len(tokens) && tokens[i+1].Kind == StringToken && tokens[i+1].Start == tokens[i].End
}
