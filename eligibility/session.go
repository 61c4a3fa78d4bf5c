package eligibility

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const isolationLevel = "TRANSACTION ISOLATION LEVEL"

// switches are the ON/OFF options of @@OPTIONS. Drivers and SSMS differ on those
// without a default here, so either value counts as the default.
var switches = []struct {
	name     string
	bit      int
	standard string
	advice   string
}{
	{name: "CURSOR_CLOSE_ON_COMMIT", bit: tsql.CursorCloseOnCommitBit},
	{name: "ANSI_WARNINGS", bit: tsql.ANSIWarningsBit, standard: "ON"},
	{name: "ANSI_PADDING", bit: tsql.ANSIPaddingBit, standard: "ON"},
	{name: "ANSI_NULLS", bit: tsql.ANSINullsBit, standard: "ON"},
	{name: "ARITHABORT", bit: tsql.ArithAbortBit},
	{name: "ARITHIGNORE", bit: tsql.ArithIgnoreBit, standard: "OFF"},
	{name: "QUOTED_IDENTIFIER", bit: tsql.QuotedIdentifierBit, standard: "ON", advice: "; sqlcmd -I turns it on"},
	{name: "NOCOUNT", bit: tsql.NoCountBit},
	{name: "ANSI_NULL_DFLT_ON", bit: tsql.ANSINullDefaultOnBit},
	{name: "ANSI_NULL_DFLT_OFF", bit: tsql.ANSINullDefaultOffBit},
	{name: "CONCAT_NULL_YIELDS_NULL", bit: tsql.ConcatNullYieldsNullBit, standard: "ON"},
	{name: "NUMERIC_ROUNDABORT", bit: tsql.NumericRoundAbortBit, standard: "OFF"},
	{name: "XACT_ABORT", bit: tsql.XactAbortBit},
}

// modes are the options that rule a session out while they are ON.
var modes = []string{
	"FMTONLY", "NOEXEC", "PARSEONLY", "NO_BROWSETABLE", "FORCEPLAN", "SHOWPLAN_ALL", "SHOWPLAN_TEXT", "SHOWPLAN_XML",
	"STATISTICS IO", "STATISTICS TIME", "STATISTICS PROFILE", "STATISTICS XML",
}

var isolationNames = map[Isolation]string{
	ReadUncommitted: "READ UNCOMMITTED", ReadCommitted: "READ COMMITTED", RepeatableRead: "REPEATABLE READ",
	Serializable: "SERIALIZABLE", Snapshot: "SNAPSHOT",
}

// session tries its rules in order. It runs on every hit, so a session that passes builds no text.
func (j *judgement) session(statement *Statement, s *Session) {
	rule := func(rule Rule, fails bool, detail string) {
		if fails {
			j.fail(Verdict{Rule: rule, Detail: detail})
		}
	}
	english := strings.EqualFold(s.Language, "us_english") || strings.EqualFold(s.Language, "English")
	usualDates := strings.EqualFold(s.DateFormat, "mdy") || j.policy.Babelfish && strings.EqualFold(s.DateFormat, "ymd")
	changed := j.changedSwitches(s.Options)
	opens := !s.InTransaction && s.Options&tsql.ImplicitTransactionsBit != 0

	rule(ExplicitTransaction, s.InTransaction, "")
	rule(UnsafeTransaction, s.InTransaction && (!s.OnlyRead || s.Isolation != ReadCommitted), "")
	rule(ImplicitTransaction, opens, "")
	rule(UnsafeTransaction, opens && s.Isolation != ReadCommitted, "")
	rule(SessionMode, len(s.Modes) > 0, strings.Join(s.Modes, ", "))
	rule(SessionMode, s.RowCount < 0, "ROWCOUNT")
	rule(DirtyRead, s.Isolation == ReadUncommitted, "READ UNCOMMITTED")
	rule(Impersonation, s.Impersonated, "")
	rule(SessionSetting, changed != "", changed)
	rule(SessionSetting, s.Isolation > ReadCommitted, isolationLevel)
	rule(SessionSetting, s.RowCount > 0, "ROWCOUNT")
	rule(SessionSetting, !english, "LANGUAGE")
	rule(SessionSetting, s.DateFirst != 7, "DATEFIRST")
	rule(SessionSetting, !usualDates, "DATEFORMAT")
	for _, set := range statement.sets {
		if holds, _ := set.holdsIn(*s); !holds {
			j.fail(Verdict{ChangesSession, "SET " + set.name, set.offset})
		}
	}
}

// standardOptions is @@OPTIONS within hasStandard, the bits of the switches that have a default.
var hasStandard, standardOptions = func() (mask, options int) {
	for _, option := range switches {
		if option.standard != "" {
			mask |= option.bit
		}
		if option.standard == "ON" {
			options |= option.bit
		}
	}
	return mask, options
}()

// changedSwitches lists the switches that are away from their default, if that counts.
func (j *judgement) changedSwitches(options int) string {
	away := options&hasStandard ^ standardOptions
	if away == 0 || !j.wants(SessionSetting) {
		return ""
	}
	var changed []string
	for _, option := range switches {
		if away&option.bit != 0 {
			changed = append(changed, option.name+" "+onOff(options&option.bit != 0)+option.advice)
		}
	}
	return strings.Join(changed, ", ")
}

func onOff(on bool) string {
	if on {
		return "ON"
	}
	return "OFF"
}

// A setting is one SET in a request.
type setting struct {
	name, value string
	offset      int
}

// holdsIn reports whether the SET would change nothing, and whether a Session can tell.
func (set setting) holdsIn(s Session) (holds, known bool) {
	switch set.name {
	case isolationLevel:
		return set.value == isolationNames[s.Isolation], true
	case "DATEFORMAT":
		return strings.EqualFold(set.value, s.DateFormat), true
	case "DATEFIRST":
		return isNumber(set.value, int64(s.DateFirst)), true
	case "TEXTSIZE":
		return isNumber(set.value, int64(s.TextSize)), true
	case "ROWCOUNT":
		return isNumber(set.value, s.RowCount), true
	}
	for _, option := range switches {
		if option.name == set.name {
			return set.value == onOff(s.Options&option.bit != 0), true
		}
	}
	return len(s.Modes) == 0, set.value == "OFF" && slices.Contains(modes, set.name)
}

func isNumber(text string, want int64) bool {
	n, err := strconv.ParseInt(text, 10, 64)
	return err == nil && n == want
}

func (r *reader) set(n *tsql.Setting) {
	value := (&tsql.Option{Value: n.Value}).Text()
	set := setting{strings.Clone(n.Name), strings.Clone(value), n.Start}
	if set.name == isolationLevel && value == isolationNames[ReadUncommitted] {
		r.note(DirtyRead, value, n)
	}
	_, known := set.holdsIn(Session{})
	switch {
	case r.inModule && (known || slices.Contains([]string{"LANGUAGE", "LOCK_TIMEOUT", "DEADLOCK_PRIORITY"}, set.name)):
		// The server undoes these when the module returns, but Babelfish keeps the isolation level.
		if set.name == isolationLevel {
			r.foundOnBabelfish.add(ChangesSession, never, "SET "+isolationLevel, n.Start)
			r.needs.NoTransaction = r.needs.NoTransaction || value != isolationNames[ReadUncommitted] && value != isolationNames[ReadCommitted]
		}
	case known && value != "":
		r.sets = append(r.sets, set)
	default:
		r.refuse(ChangesSession, "SET "+set.name, n)
	}
}
