package session

import (
	"slices"
	"strconv"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// trackedOptions are the SET options that no probe can read, so that they must be followed in the text.
type trackedOptions struct {
	rowCount int64    // negative: unknown
	modes    []string // options that may not be at their default
	implicit bool     // IMPLICIT_TRANSACTIONS was last seen on, which can refuse a query without a probe
	everSet  bool     // one of them has been away from its default on this connection
}

// accountedFor lists the options that the session probe reads, or that change no result.
var accountedFor = map[string]bool{
	"ANSI_DEFAULTS": true, "ANSI_NULLS": true, "ANSI_NULL_DFLT_OFF": true, "ANSI_NULL_DFLT_ON": true,
	"ANSI_PADDING": true, "ANSI_WARNINGS": true, "ARITHABORT": true, "ARITHIGNORE": true,
	"CONCAT_NULL_YIELDS_NULL": true, "CURSOR_CLOSE_ON_COMMIT": true, "DATEFIRST": true, "DATEFORMAT": true,
	"IMPLICIT_TRANSACTIONS": true, "LANGUAGE": true, "NOCOUNT": true, "NUMERIC_ROUNDABORT": true,
	"QUOTED_IDENTIFIER": true, "TEXTSIZE": true, "TRANSACTION ISOLATION LEVEL": true, "XACT_ABORT": true,

	"CONTEXT_INFO": true, "DEADLOCK_PRIORITY": true, "IDENTITY_INSERT": true, "LOCK_TIMEOUT": true,
	"REMOTE_PROC_TRANSACTIONS": true, "RESULT_SET_CACHING": true,
}

// set errs on one side: leaving the default always counts, and returning to it only when certain.
func (o *trackedOptions) set(set tsql.SetEffect, certain bool) {
	// While one of these is on, other SETs are read and not run.
	for _, mode := range []string{"NOEXEC", "PARSEONLY", "SHOWPLAN_ALL", "SHOWPLAN_TEXT", "SHOWPLAN_XML"} {
		certain = certain && (set.Name == mode || !slices.Contains(o.modes, mode))
	}
	if set.Name == "IMPLICIT_TRANSACTIONS" || set.Name == "ANSI_DEFAULTS" {
		o.implicit = certain && set.Known && set.Value == "ON"
	}
	toDefault := set.Known && (set.Value == "OFF" || set.Value == "0")
	o.everSet = o.everSet || !toDefault && !accountedFor[set.Name]
	switch {
	case accountedFor[set.Name]:
	case set.Name == "ROWCOUNT":
		n, err := strconv.ParseInt(set.Value, 10, 64)
		if !set.Known || err != nil || !certain && n != o.rowCount {
			n = -1
		}
		o.rowCount = n
	case toDefault && certain:
		o.modes = slices.DeleteFunc(slices.Clone(o.modes), func(mode string) bool { return mode == set.Name })
	case !toDefault && !slices.Contains(o.modes, set.Name):
		o.modes = append(o.modes, set.Name)
	}
}
