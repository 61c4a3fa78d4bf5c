// Package commands finds the statements that the proxy answers or edits, and
// keeps the settings that they change.
package commands

import (
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Kind says who runs a Step, and how.
type Kind uint8

// The kinds of step.
const (
	Forward     Kind = iota // send SQL to the backend
	SetDatabase             // ALTER DATABASE .. SET RESULT_SET_CACHING
	SetSession              // SET RESULT_SET_CACHING
	DropCache               // DBCC DROPRESULTSETCACHE
	ShowSpace               // DBCC SHOWRESULTCACHESPACEUSED
	Insights                // a SELECT on the queryinsights views
)

// A Step is one of our commands, or a run of statements for the backend. It is immutable.
type Step struct {
	Kind Kind
	// Line is where a command starts in the batch, counted from 1.
	Line int
	// Database is the one that SetDatabase or an Insights query names; empty for the current one.
	Database string
	On       bool
	// Query is an Insights step's statement. Its spans point into Text.
	Query *tsql.SelectStatement
	Text  string

	span  tsql.Span // the part of Text to forward
	edits []edit    // in order of position
}

// NeedsDatabases reports whether SQL uses its argument.
func (s *Step) NeedsDatabases() bool {
	for _, e := range s.edits {
		if e.databases != nil {
			return true
		}
	}
	return false
}

// SQL returns the text to send for a Forward step. Every statement stays on its line.
func (s *Step) SQL(databases Databases) string {
	var b strings.Builder
	b.WriteString(lineBreaks(s.Text[:s.span.Start]))
	at := s.span.Start
	for _, e := range s.edits {
		b.WriteString(s.Text[at:e.Start])
		if e.databases != nil {
			b.WriteString(e.databases.derivedTable(databases))
		}
		b.WriteString(e.text)
		at = e.End
	}
	b.WriteString(s.Text[at:s.span.End])
	return b.String()
}

// An edit replaces a span with the stand-in for sys.databases, if any, and then text.
type edit struct {
	tsql.Span
	databases *databasesTable
	text      string
}

// replace returns an edit that keeps the line breaks of what it replaces.
func replace(source string, span tsql.Span, text string) edit {
	return edit{Span: span, text: text + lineBreaks(span.In(source))}
}

func lineBreaks(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }

// Error says why a batch with one of our commands cannot be run. None of it may be forwarded.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorAt(text string, node tsql.Node, format string, args ...any) error {
	return &Error{Line: tsql.Line(text, node.Bounds().Start), Message: fmt.Sprintf(format, args...)}
}
