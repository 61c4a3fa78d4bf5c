package insights

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// MaxCommandBytes is the size of Fabric's command and label columns.
const MaxCommandBytes = 8000

// Statement is the text of a request. Make one for each distinct text and keep it: what history
// stores of it is worked out once, when it is first needed, which is normally in the background.
type Statement struct {
	size       int64
	noLiterals bool
	untyped    bool // Its type and label are still to be parsed.
	admitted   atomic.Bool
	described  atomic.Bool

	redactOnce, describeOnce sync.Once
	text                     string // loses its secrets when redacted, and is dropped when described
	hadSecret                bool
	description              description

	// These are the collector's.
	released bool
	slot     slot
}

// NewStatement returns the Statement for a short text, such as an entry's command. History parses it, without waiting for a turn.
func (st *Store) NewStatement(text string) *Statement {
	s := st.NewStatementOf(text, "", "")
	s.untyped = true
	return s
}

// NewStatementOf spares history a parse, for a caller that knows the statement's type and label.
// The text need not be T-SQL: that of a remote procedure call is the procedure's name.
func (st *Store) NewStatementOf(text, statementType, label string) *Statement {
	return &Statement{
		size: int64(len(text)), noLiterals: st.opts.NoLiterals, text: text,
		description: description{kind: statementType, label: label},
	}
}

// Command returns the text as history shows it: without secrets, and cut to 8,000 bytes.
func (s *Statement) Command() string {
	s.redactOnce.Do(func() {
		original := s.text
		s.text = tsql.RedactSecrets(original)
		s.hadSecret = s.text != original
		command := s.text
		if s.noLiterals {
			command = tsql.RedactLiterals(original)
		}
		s.description.command = truncate(command, MaxCommandBytes)
	})
	return s.description.command
}

func (s *Statement) describe() *description {
	d := &s.description
	s.describeOnce.Do(func() {
		s.Command()
		if s.untyped {
			effect := effectOf(s.text)
			d.kind, d.label = effect.StatementType, effect.Label
		}
		if s.noLiterals || s.hadSecret {
			d.label = ""
		}
		d.kind, d.label = truncate(d.kind, maxNameBytes), truncate(d.label, MaxCommandBytes)
		// The hash is of the redacted text, so it cannot confirm a guess at a secret.
		sum := sha256.Sum256([]byte(tsql.Shape(s.text)))
		d.hash = fmt.Sprintf("0x%X", sum[:8])
		s.text = ""
		s.described.Store(true)
	})
	return d
}

// KeepsText reports whether the whole text is still held, as it is until a request for it has been stored.
func (s *Statement) KeepsText() bool { return !s.described.Load() }

func effectOf(text string) tsql.Effect {
	batch, err := tsql.Parse(text, tsql.Options{})
	if err != nil {
		return tsql.LexicalEffects(text, tsql.Options{})
	}
	return tsql.Effects(batch)
}

// truncate returns a copy of at most limit bytes of text, which keeps no longer text alive.
func truncate(text string, limit int) string {
	return strings.Clone(prefix(text, limit))
}

// prefix returns at most limit bytes of text, and splits no character.
func prefix(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
