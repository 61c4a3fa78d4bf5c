package tsql

import (
	"fmt"
	"strings"
)

// Options are the session settings that change how text is read.
type Options struct {
	// QuotedIdentifierOff makes "text" a string instead of a name.
	QuotedIdentifierOff bool
}

// NotUnderstoodError says where reading stopped.
type NotUnderstoodError struct {
	Offset, Line int    // the byte offset, and the line counted from 1
	Construct    string // what was expected there, or what was wrong
	Near         string // the token found there; never a literal's text
}

func (e *NotUnderstoodError) Error() string {
	if e.Near == "" {
		return fmt.Sprintf("not understood at line %d: %s", e.Line, e.Construct)
	}
	return fmt.Sprintf("not understood at line %d near %s: %s", e.Line, e.Near, e.Construct)
}

// TokenKind is the lexical class of a token.
type TokenKind uint8

// The kinds of token.
const (
	EndToken      TokenKind = iota // past the last token; Lex never returns one
	WordToken                      // an unquoted name or an unreserved keyword
	ReservedToken                  // a reserved keyword
	QuotedToken                    // [name] or "name"
	VariableToken                  // @name or @@name
	StringToken                    // 'text' or N'text'
	NumberToken                    // any number, binary or money literal
	SymbolToken                    // an operator or punctuation
	CommentToken
)

// Token is one token.
type Token struct {
	Span
	Kind TokenKind
	// keyword is set by the parser on a word that cannot be a name where it stands.
	keyword bool
	Line    int
	Text    string // as written
	// upper is a symbol, or an unquoted word in upper case; otherwise it is empty.
	upper string
}

// Is reports whether the token is that symbol, or that unquoted word (given in upper case).
func (t Token) Is(word string) bool { return t.upper == word }

// lineContinuation removes a backslash at the end of a line, as the server does in a string.
var lineContinuation = strings.NewReplacer("\\\r\n", "", "\\\n", "")

// Value returns a name or a string without its quotes and escapes, and any other token as written.
func (t Token) Value() string {
	if t.Kind != QuotedToken && t.Kind != StringToken {
		return t.Text
	}
	text := strings.TrimLeft(t.Text, "Nn")
	closer := closingQuote(text[0])
	text = strings.ReplaceAll(strings.TrimSuffix(text[1:], closer), closer+closer, closer)
	if t.Kind == StringToken && strings.Contains(text, `\`) {
		return lineContinuation.Replace(text)
	}
	return text
}

func (t Token) isName() bool    { return t.Kind == WordToken || t.Kind == QuotedToken }
func (t Token) isWord() bool    { return t.Kind == WordToken || t.Kind == ReservedToken }
func (t Token) isLiteral() bool { return t.Kind == StringToken || t.Kind == NumberToken }

func closingQuote(opener byte) string {
	switch opener {
	case '[':
		return "]"
	case '"':
		return `"`
	}
	return "'"
}

// QuoteName returns [name].
func QuoteName(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

// stringEscapes doubles quotes, and follows a backslash that would continue the
// line with a real continuation, so that the backslash and the line end survive.
var stringEscapes = strings.NewReplacer("'", "''", "\\\r\n", "\\\\\r\n\r\n", "\\\n", "\\\\\n\n")

// QuoteString returns N'text'.
func QuoteString(text string) string { return "N'" + stringEscapes.Replace(text) + "'" }

// Line returns the line, counted from 1, of a byte offset of text.
func Line(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// upperASCII leaves other bytes alone, so offsets stay as they are. Unicode would turn ſelect into a keyword.
func upperASCII(s string) string {
	upper := append(make([]byte, 0, 256), s...)
	for i, b := range upper {
		if 'a' <= b && b <= 'z' {
			upper[i] = b - 'a' + 'A'
		}
	}
	return string(upper)
}

type wordSet map[string]bool

func newWordSet(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// reserved is the documented list without DISK, DUMP, LOAD, PRECISION,
// SECURITYAUDIT and WITHIN, which real queries use as names.
var reserved = newWordSet(`ADD ALL ALTER AND ANY AS ASC AUTHORIZATION BACKUP BEGIN BETWEEN BREAK BROWSE BULK BY
	CASCADE CASE CHECK CHECKPOINT CLOSE CLUSTERED COALESCE COLLATE COLUMN COMMIT COMPUTE CONSTRAINT CONTAINS
	CONTAINSTABLE CONTINUE CONVERT CREATE CROSS CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER
	CURSOR DATABASE DBCC DEALLOCATE DECLARE DEFAULT DELETE DENY DESC DISTINCT DISTRIBUTED DOUBLE DROP ELSE END
	ERRLVL ESCAPE EXCEPT EXEC EXECUTE EXISTS EXIT EXTERNAL FETCH FILE FILLFACTOR FOR FOREIGN FREETEXT
	FREETEXTTABLE FROM FULL FUNCTION GOTO GRANT GROUP HAVING HOLDLOCK IDENTITY IDENTITY_INSERT IDENTITYCOL IF IN
	INDEX INNER INSERT INTERSECT INTO IS JOIN KEY KILL LEFT LIKE LINENO MERGE NATIONAL NOCHECK NONCLUSTERED NOT
	NULL NULLIF OF OFF OFFSETS ON OPEN OPENDATASOURCE OPENQUERY OPENROWSET OPENXML OPTION OR ORDER OUTER OVER
	PERCENT PIVOT PLAN PRIMARY PRINT PROC PROCEDURE PUBLIC RAISERROR READ READTEXT RECONFIGURE REFERENCES
	REPLICATION RESTORE RESTRICT RETURN REVERT REVOKE RIGHT ROLLBACK ROWCOUNT ROWGUIDCOL RULE SAVE SCHEMA SELECT
	SEMANTICKEYPHRASETABLE SEMANTICSIMILARITYDETAILSTABLE SEMANTICSIMILARITYTABLE SESSION_USER SET SETUSER
	SHUTDOWN SOME STATISTICS SYSTEM_USER TABLE TABLESAMPLE TEXTSIZE THEN TO TOP TRAN TRANSACTION TRIGGER TRUNCATE
	TRY_CONVERT TSEQUAL UNION UNIQUE UNPIVOT UPDATE UPDATETEXT USE USER VALUES VARYING VIEW WAITFOR WHEN WHERE
	WHILE WITH WRITETEXT`)
