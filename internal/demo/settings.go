package demo

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// These two options follow the bits of @@OPTIONS, and are not part of it.
const (
	optionFormatOnly = tsql.XactAbortBit << (1 + iota)
	optionNoExec

	reportedOptions = optionFormatOnly - 1
	ansiOptions     = tsql.ANSIWarningsBit | tsql.ANSIPaddingBit | tsql.ANSINullsBit | tsql.QuotedIdentifierBit | tsql.ANSINullDefaultOnBit
)

// switches are the options that are ON or OFF. Those without bits are accepted and change nothing.
var switches = map[string]int{
	"IMPLICIT_TRANSACTIONS": tsql.ImplicitTransactionsBit, "CURSOR_CLOSE_ON_COMMIT": tsql.CursorCloseOnCommitBit,
	"ANSI_WARNINGS": tsql.ANSIWarningsBit, "ANSI_PADDING": tsql.ANSIPaddingBit, "ANSI_NULLS": tsql.ANSINullsBit,
	"ARITHABORT": tsql.ArithAbortBit, "ARITHIGNORE": tsql.ArithIgnoreBit, "QUOTED_IDENTIFIER": tsql.QuotedIdentifierBit,
	"NOCOUNT": tsql.NoCountBit, "ANSI_NULL_DFLT_ON": tsql.ANSINullDefaultOnBit, "ANSI_NULL_DFLT_OFF": tsql.ANSINullDefaultOffBit,
	"CONCAT_NULL_YIELDS_NULL": tsql.ConcatNullYieldsNullBit, "NUMERIC_ROUNDABORT": tsql.NumericRoundAbortBit, "XACT_ABORT": tsql.XactAbortBit,
	"FMTONLY": optionFormatOnly, "NOEXEC": optionNoExec,
	"ANSI_DEFAULTS": ansiOptions | tsql.ImplicitTransactionsBit | tsql.CursorCloseOnCommitBit,
	"STATISTICS IO": 0, "STATISTICS TIME": 0, "STATISTICS XML": 0, "STATISTICS PROFILE": 0, "NO_BROWSETABLE": 0, "FORCEPLAN": 0,
}

// isolationLevels are in the order that sys.dm_exec_sessions numbers them, from 1.
var isolationLevels = []string{"READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SNAPSHOT"}

type language struct {
	name, alias, dateFormat string
	dateFirst               int
}

var languages = []*language{
	{"us_english", "English", "mdy", 7}, {"British", "British English", "dmy", 1}, {"Deutsch", "German", "dmy", 1},
	{"Français", "French", "dmy", 1}, {"Español", "Spanish", "dmy", 1}, {"Italiano", "Italian", "dmy", 1},
}

// settings are a session's SET options.
type settings struct {
	options                         int
	language, dateFormat            string
	dateFirst, isolation            int
	textSize, rowLimit, lockTimeout int
	identityInsert                  int // a table's id
}

func defaultSettings() settings {
	s := settings{options: ansiOptions | tsql.ConcatNullYieldsNullBit, isolation: 2, textSize: -1, lockTimeout: -1}
	s.speak(languages[0])
	return s
}

func (s *settings) on(option int) bool { return s.options&option != 0 }

func (s *settings) speak(l *language) {
	s.language, s.dateFormat, s.dateFirst = l.name, l.dateFormat, l.dateFirst
}

func (s *settings) forEngine() engine.Settings {
	return engine.Settings{DateFirst: s.dateFirst, RowCount: int64(s.rowLimit), DayFirst: s.dateFormat == "dmy"}
}

func findLanguage(name string) (*language, error) {
	if l := first(languages, func(l *language) bool { return sameName(l.name, name) || sameName(l.alias, name) }); l != nil {
		return l, nil
	}
	return nil, engine.Unsupported("the language " + name)
}

func (s *session) setOptions(st *tsql.SetOption) error {
	for _, setting := range st.Settings {
		if setting.Name == "CONTEXT_INFO" {
			v, err := s.evaluate(setting.Value)
			if err != nil {
				return err
			}
			return s.setContextInfo(v)
		}
		value, err := s.word(setting.Value)
		if err == nil {
			err = s.setOption(setting, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// word returns a keyword, a literal or a variable's value as text.
func (s *session) word(e tsql.Expr) (string, error) {
	switch e := e.(type) {
	case nil:
		return "", nil
	case *tsql.Keyword:
		return e.Word, nil
	case *tsql.Literal:
		return e.Value, nil
	}
	v, err := s.evaluate(e)
	return v.String(), err
}

func (s *session) setOption(setting *tsql.Setting, value string) error {
	set := &s.settings
	n, notNumber := strconv.Atoi(value)
	bits, isSwitch := switches[setting.Name]
	switch name := setting.Name; {
	case isSwitch && value == "ON":
		set.options |= bits
	case isSwitch:
		set.options &^= bits
	case name == "IDENTITY_INSERT":
		return s.setIdentityInsert(setting.Table, value == "ON")
	case name == "LANGUAGE":
		return s.setLanguage(value)
	case name == "DATEFORMAT" && slices.Contains([]string{"mdy", "dmy", "ymd"}, fold(value)):
		set.dateFormat = fold(value)
	case name == "TRANSACTION ISOLATION LEVEL" && slices.Contains(isolationLevels, value):
		set.isolation = 1 + slices.Index(isolationLevels, value)
	case name == "DATEFIRST" && n >= 1 && n <= 7:
		set.dateFirst = n
	case name == "ROWCOUNT" && notNumber == nil && n >= 0:
		set.rowLimit = n
	case name == "LOCK_TIMEOUT" && notNumber == nil:
		set.lockTimeout = n
	case name == "TEXTSIZE" && notNumber == nil:
		set.textSize = n
		if n == 0 {
			set.textSize = 4096
		}
	case name == "DEADLOCK_PRIORITY", name == "QUERY_GOVERNOR_COST_LIMIT":
	case value == "OFF" && (strings.HasPrefix(name, "SHOWPLAN_") || name == "PARSEONLY" || name == "FIPS_FLAGGER"):
	default:
		return engine.Unsupported("SET " + name + " " + value)
	}
	return nil
}

func (s *session) setLanguage(name string) error {
	l, err := findLanguage(name)
	if err != nil {
		return err
	}
	if s.frame.outer == nil {
		s.announceLanguage(s.settings.language, l.name)
	}
	s.settings.speak(l)
	return nil
}

func (s *session) announceLanguage(old, name string) {
	s.reply.envChange(tds.EnvChange{Type: tds.EnvLanguage, Old: old, New: name})
	s.reply.message(tds.Message{Number: 5703, State: 1, Text: "Changed language setting to " + name + ".", Line: 1})
}

func (s *session) announceDatabase(old, name string) {
	s.reply.envChange(tds.EnvChange{Type: tds.EnvDatabase, Old: old, New: name})
	s.reply.message(tds.Message{Number: 5701, State: 1, Text: "Changed database context to '" + name + "'.", Line: 1})
}

func (s *session) use(st *tsql.Use) error {
	db := s.world.databaseNamed(st.Database)
	if db == nil {
		return errNoDatabase(st.Database)
	}
	if _, err := s.enter(db); err != nil {
		return err
	}
	if s.frame.outer == nil {
		s.announceDatabase(s.db().name, db.name)
	}
	s.database = db.id
	return nil
}

func (s *session) setIdentityInsert(name tsql.ObjectName, on bool) error {
	table, err := s.alterable(name, 1088, kindTable)
	switch {
	case err != nil:
		return err
	case table.identityColumn() == nil:
		return engine.Errorf(8106, "Table '%s' does not have the identity property. Cannot perform SET operation.", tsql.Unquoted(name))
	case on:
		s.settings.identityInsert = table.id
	case s.settings.identityInsert == table.id:
		s.settings.identityInsert = 0
	}
	return nil
}
