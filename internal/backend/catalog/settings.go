package catalog

import (
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Settings are the facts of a session that SET statements can give to another.
type Settings struct {
	Options    int    `json:"options"`
	Language   string `json:"language"`
	DateFormat string `json:"date_format"`
	DateFirst  int    `json:"date_first"`
	Isolation  int    `json:"isolation"`
	TextSize   int64  `json:"text_size"`
}

// Settings returns the session's.
func (s *SessionFacts) Settings() Settings {
	return Settings{s.Options, s.Language, s.DateFormat, s.DateFirst, s.Isolation, s.TextSize}
}

// resultOptions are the bits of @@OPTIONS that can change a result. The others concern transactions.
var resultOptions = []struct {
	name string
	bit  int
}{
	{"ANSI_WARNINGS", tsql.ANSIWarningsBit}, {"ANSI_PADDING", tsql.ANSIPaddingBit}, {"ANSI_NULLS", tsql.ANSINullsBit},
	{"ARITHABORT", tsql.ArithAbortBit}, {"ARITHIGNORE", tsql.ArithIgnoreBit}, {"QUOTED_IDENTIFIER", tsql.QuotedIdentifierBit},
	{"NOCOUNT", tsql.NoCountBit}, {"ANSI_NULL_DFLT_ON", tsql.ANSINullDefaultOnBit}, {"ANSI_NULL_DFLT_OFF", tsql.ANSINullDefaultOffBit},
	{"CONCAT_NULL_YIELDS_NULL", tsql.ConcatNullYieldsNullBit}, {"NUMERIC_ROUNDABORT", tsql.NumericRoundAbortBit},
}

var isolationLevels = map[int]string{1: "READ UNCOMMITTED", 2: "READ COMMITTED", 3: "REPEATABLE READ", 4: "SERIALIZABLE", 5: "SNAPSHOT"}

// Toward returns the batch that turns these settings into others. It sets only what differs,
// because each platform rejects some SET statements even for the value that it has.
func (s Settings) Toward(want Settings) string {
	var batch strings.Builder
	set := func(differs bool, statement string) {
		if differs {
			batch.WriteString("SET " + statement + ";\n")
		}
	}
	for _, option := range resultOptions {
		set(want.Options&^s.Options&option.bit != 0, option.name+" ON")
		set(s.Options&^want.Options&option.bit != 0, option.name+" OFF")
	}
	// A language brings its own format and first day.
	otherLanguage := s.Language != want.Language
	set(otherLanguage, "LANGUAGE "+tsql.QuoteString(want.Language))
	set(otherLanguage || s.DateFormat != want.DateFormat, "DATEFORMAT "+tsql.QuoteString(want.DateFormat))
	set(otherLanguage || s.DateFirst != want.DateFirst, fmt.Sprint("DATEFIRST ", want.DateFirst))
	set(s.TextSize != want.TextSize, fmt.Sprint("TEXTSIZE ", want.TextSize))
	set(s.Isolation != want.Isolation, "TRANSACTION ISOLATION LEVEL "+isolationLevels[want.Isolation])
	return batch.String()
}
