package insights

import (
	"strings"

	"github.com/tdscache/tdscache/eligibility"
)

// unavoidable rules cost time that no cache could have saved, so they get no advice.
var unavoidable = []eligibility.Rule{
	eligibility.Cacheable, eligibility.FirstRun, eligibility.NotSelect, eligibility.ChangesSession, eligibility.ModuleWrites,
	eligibility.NoTable, eligibility.SystemObject, eligibility.MetadataFunction,
	eligibility.ReplyError, eligibility.ReplyCancelled,
}

// switchedOff rules are given before the text is judged, and so to writes too.
var switchedOff = []eligibility.Rule{eligibility.DatabaseOff, eligibility.SessionOff, eligibility.BypassSwitch, eligibility.Excluded}

const (
	cureSize    = "The working set is larger than the cache. Raise --memory-size."
	cureChanges = "These tables change too often for their results to be reused. Load them in fewer batches, or accept older answers with --max-staleness."
	cureTrack   = "A write anywhere in the database drops these results. Give the tables their own versions: run tdscache track on them."
	cureCheck   = "Run tdscache check, which names what is missing."
)

// cures holds the advice for the rules whose explanation does not say enough.
var cures = map[eligibility.Rule]string{
	eligibility.Evicted:             cureSize,
	eligibility.CacheFull:           cureSize,
	eligibility.TablesChanged:       cureChanges,
	eligibility.ChangedDuringFill:   cureChanges,
	eligibility.Paused:              "These queries do not repeat, or their tables change between runs. If it is the latter, accept older answers with --max-staleness.",
	eligibility.WriterInFlight:      "Results are not stored while a write is unfinished. Keep the writing transactions short.",
	eligibility.NoChangeSource:      cureCheck,
	eligibility.HiddenDefinition:    cureCheck,
	eligibility.ProbeFailed:         "The backend did not answer a probe. See the proxy's log, and run tdscache check.",
	eligibility.DatabaseOff:         "Run ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON in this database.",
	eligibility.SessionOff:          "Remove SET RESULT_SET_CACHING OFF from the application.",
	eligibility.BypassHint:          "Remove the DISABLE_RESULT_SET_CACHE hint.",
	eligibility.BypassComment:       "Remove the tdscache:off comment.",
	eligibility.BypassSwitch:        "Turn serving on again with POST /api/bypass.",
	eligibility.ObserveMode:         "These requests would have hit. Restart without --observe.",
	eligibility.Excluded:            "Remove the exclusion from the configuration.",
	eligibility.IdleExpiry:          "Results expire between uses. Raise --idle-expiry.",
	eligibility.TTLExpiry:           "Results expire before they change. Raise --ttl.",
	eligibility.SmallTables:         "Lower --min-table-rows.",
	eligibility.TooCheap:            "Lower --min-duration.",
	eligibility.TooManyRows:         "Raise --max-result-rows, or return fewer rows.",
	eligibility.TooManyBytes:        "Return fewer rows or narrower columns.",
	eligibility.RuntimeConstant:     "Compute the value in the application and pass it as a parameter, rounded so that it repeats.",
	eligibility.ExplicitTransaction: "Run the query outside the transaction.",
	eligibility.UnsafeTransaction:   "Run the query outside the transaction.",
	eligibility.ImplicitTransaction: "Turn on autocommit in the driver.",
	eligibility.SensitivityLabel:    "Grant the monitor login VIEW ANY SENSITIVITY CLASSIFICATION.",
	eligibility.SessionSetting:      "Return the option to its default.",
	eligibility.DirtyRead:           "Remove NOLOCK or READ UNCOMMITTED.",
}

// cause is the rule's name, but for a miss that a table's own version might have spared.
func (l *loss) cause() string {
	if l.databaseWide {
		return "database_wide_token"
	}
	return l.rule
}

func (l *loss) cure() string {
	if l.databaseWide {
		return cureTrack
	}
	rule := rulesByName[l.rule]
	cure, known := cures[rule]
	if !known {
		cure = "Not served from the cache because " + rule.Explanation() + "."
	}
	if rule.FabricOnly() {
		_, terms, _ := strings.Cut(eligibility.Verdict{Rule: rule}.String(), "--rules extended")
		cure += " --rules extended" + terms + "."
	}
	return cure
}
