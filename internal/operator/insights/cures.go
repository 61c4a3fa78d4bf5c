package insights

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

// unavoidable rules cost time that no cache could have saved, so they get no advice.
var unavoidable = []eligibility.Rule{
	eligibility.Cacheable, eligibility.FirstRun, eligibility.NotSelect, eligibility.ChangesSession, eligibility.ModuleWrites,
	eligibility.NoTable, eligibility.SystemObject, eligibility.MetadataFunction,
	eligibility.ReplyError, eligibility.ReplyCancelled, eligibility.BackendRestarted, eligibility.Invalidated,
}

// switchedOff rules are given before the text is judged, and so to writes too.
var switchedOff = []eligibility.Rule{eligibility.DatabaseOff, eligibility.SessionOff, eligibility.BypassSwitch, eligibility.Excluded}

// comeAndGo rules depend on the moment, the values or the session, so a later hit does not show that they are cured.
var comeAndGo = []eligibility.Rule{
	eligibility.TablesChanged, eligibility.DefinitionChanged, eligibility.WriterInFlight, eligibility.ChangedDuringFill, eligibility.Paused,
	eligibility.Evicted, eligibility.CacheFull, eligibility.IdleExpiry, eligibility.TTLExpiry, eligibility.ClockExpiry,
	eligibility.TooManyRows, eligibility.TooManyBytes, eligibility.TooCheap, eligibility.ClockWord, eligibility.ObserveMode,
	eligibility.ExplicitTransaction, eligibility.UnsafeTransaction, eligibility.SessionBusy,
}

const (
	cureSize  = "The working set is larger than the cache. Raise --memory-size."
	cureCheck = "Run tdscache check, which names what is missing."
)

// cures holds what to do about a rule when no wider setting would accept the query.
var cures = map[eligibility.Rule]string{
	eligibility.Evicted:             cureSize,
	eligibility.CacheFull:           cureSize,
	eligibility.DefinitionChanged:   "A change of a definition or a right ends these results. If a job makes the objects anew, have it change only their rows.",
	eligibility.NoChangeSource:      cureCheck,
	eligibility.HiddenDefinition:    cureCheck,
	eligibility.ProbeFailed:         "The backend did not answer a probe. See the proxy's log, and run tdscache check.",
	eligibility.DatabaseOff:         "Run ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON in this database.",
	eligibility.SessionOff:          "Remove SET RESULT_SET_CACHING OFF from the application.",
	eligibility.BypassHint:          "Remove the DISABLE_RESULT_SET_CACHE hint.",
	eligibility.BypassComment:       "Remove the tdscache:off comment.",
	eligibility.BypassSwitch:        "Resume serving, on the status page or with POST /api/bypass.",
	eligibility.ObserveMode:         "These requests would have hit. Turn --observe off to serve them.",
	eligibility.Excluded:            "Remove the exclusion from the configuration.",
	eligibility.Audited:             "If hits need not be audited, set --allow-audited.",
	eligibility.IdleExpiry:          "Results expire between uses. Raise --idle-expiry.",
	eligibility.TTLExpiry:           "Results expire before they change. Raise --ttl.",
	eligibility.SmallTables:         "Lower --min-table-rows.",
	eligibility.TooCheap:            "Lower --min-duration.",
	eligibility.TooManyRows:         "Raise --max-result-rows, or return fewer rows.",
	eligibility.TooManyBytes:        "Raise --max-result-size, or return fewer rows or narrower columns.",
	eligibility.RuntimeConstant:     "Compute the value in the application and pass it as a parameter. Round a time so that it repeats.",
	eligibility.ExplicitTransaction: "Run the query outside the transaction.",
	eligibility.UnsafeTransaction:   "Run the query outside the transaction.",
	eligibility.ImplicitTransaction: "Turn on autocommit in the driver.",
	eligibility.SensitivityLabel:    "Grant the monitor login VIEW ANY SENSITIVITY CLASSIFICATION.",
	eligibility.SessionSetting:      "Return the option to its default.",
	eligibility.DirtyRead:           "Remove NOLOCK or READ UNCOMMITTED.",
}

// perUser rules are accepted with a separate result for each user, or for each value that the query reads of its session.
var perUser = []eligibility.Rule{eligibility.RowSecurity, eligibility.DataMasking, eligibility.ModuleExecuteAs, eligibility.RuntimeConstant}

// clockFunction tells the clock from the session's values, which the same rule covers.
var clockFunction = regexp.MustCompile(`^(GET(UTC)?DATE|SYS(UTC)?DATETIME(OFFSET)?|CURRENT_(TIMESTAMP|DATE))$`)

// cure names only settings that the requests do not have. It is empty if nothing is worth doing.
func (s *situation) cure() string {
	if s.databaseWide {
		return "A write anywhere in the database ends these results, although their own tables may not have changed. " + s.narrowerSource()
	}
	switch other, isOff := strings.CutPrefix(s.subject, "result set caching is off for "); {
	case s.rule == eligibility.TablesChanged:
		return s.cureOfChanges()
	case s.rule == eligibility.WriterInFlight:
		return "Results are not stored while a write is unfinished. Keep the writing transactions short."
	case s.rule == eligibility.Paused:
		return "These queries do not repeat, or their tables change between runs. If it is the latter, " + s.moreStaleness() + "."
	case s.rule == eligibility.ClockExpiry:
		return "A result that reads the clock lasts only for the staleness bound. Round the time in the application, or " + s.moreStaleness() + "."
	case s.rule == eligibility.DatabaseOff && s.Imposed:
		return "The config file has cache: false for this database. Change it there, and reload."
	case s.rule == eligibility.Excluded && s.terms.Policy != "" && strings.Contains(s.subject, "cache: false"):
		return "Remove cache: false from " + s.policy() + "."
	case s.rule == eligibility.CrossDatabase && isOff:
		return "Turn result set caching on for " + other + " as well."
	}
	wider, own := s.widerSettings(), cures[s.rule]
	switch {
	case wider != "" && own != "":
		return wider + " Or else: " + lowerFirst(own)
	case wider == "" && own == "":
		return "Not served from the cache because " + s.rule.Explanation() + "."
	}
	return wider + own
}

func lowerFirst(sentence string) string { return strings.ToLower(sentence[:1]) + sentence[1:] }

func (s *situation) policy() string { return `the policy "` + s.terms.Policy + `"` }

// widerSettings says which of the settings that would accept the query are still missing.
func (s *situation) widerSettings() string {
	lacksBound := s.needs.bound && s.terms.MaxStaleness == 0
	if !s.needs.extended || s.isExtended() {
		if lacksBound {
			return "The query reads the clock, so it is cached only under a staleness bound: " + s.moreStaleness() + "."
		}
		return ""
	}
	text := "--rules extended accepts this"
	switch {
	case s.rule.FabricOnly():
		_, terms, _ := strings.Cut(eligibility.Verdict{Rule: s.rule}.String(), "--rules extended")
		text = "--rules extended" + terms
	case lacksBound:
		text += " under a staleness bound: " + s.moreStaleness()
	case !s.needs.bound && clockFunction.MatchString(s.subject):
		text += " where it is compared with a date column, and elsewhere under a staleness bound"
	case !s.needs.bound && slices.Contains(perUser, s.rule):
		text += ", and shares a result only among sessions that would get the same answer"
	}
	if s.terms.Policy != "" {
		return text + ". Set rules: extended in " + s.policy() + "."
	}
	return text + "."
}

func (s *situation) cureOfChanges() string {
	switch {
	case !s.changesRepeatedly():
		return ""
	case !s.mostlyHits():
		return "These tables change too often for their results to be reused. Load them in fewer batches, or " + s.moreStaleness() + "."
	case !s.Refresh:
		return "Most runs hit, but the first reader after each change waits. With --refresh, the proxy runs the query again before they come."
	}
	return ""
}

// moreStaleness is a clause that says where the requests' bound is set.
func (s *situation) moreStaleness() string {
	place, comment := "--max-staleness", "/* tdscache:max-staleness=1m */ in the query"
	if s.terms.Policy != "" {
		place = "max-staleness in " + s.policy()
	}
	switch {
	case strings.Contains(strings.ToLower(s.example.command), "tdscache:max-staleness") && s.terms.CommentCanRaise:
		return "raise the bound in the query's tdscache:max-staleness comment"
	case s.terms.MaxStaleness > 0:
		return "raise " + place + ", which is " + s.terms.MaxStaleness.String()
	case s.terms.Policy == "":
		place += " (for some clients only, in a policy)"
	}
	if s.terms.CommentCanRaise {
		place += " or " + comment
	}
	return "accept older answers with " + place
}

func (s *situation) narrowerSource() string {
	switch {
	case s.terms.Changes == invalidation.Log:
		return "Replace --changes log with auto, and run tdscache check, which says how each table can get its own version."
	case s.Babelfish && s.ChangeStream:
		return "The change stream does not follow these tables. Run tdscache check, which says why."
	case s.Babelfish:
		return "Give each table its own version with --change-stream."
	}
	return "Give the tables their own versions: run tdscache track on them."
}
