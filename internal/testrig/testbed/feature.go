package testbed

import (
	"slices"
	"testing"
)

// Platform is a kind of backend.
type Platform string

// The platforms.
const (
	Embedded  Platform = "the embedded warehouse"
	Babelfish Platform = "Babelfish"
	SQLServer Platform = "SQL Server"
)

// Feature is something that not every platform has.
type Feature string

// The features that tests ask for.
const (
	AlterView      Feature = "ALTER VIEW"
	ChangeTracking Feature = "Change Tracking"
	Counters       Feature = "index counters"
	CTETarget      Feature = "DML through a CTE"
	Deny           Feature = "DENY"
	ExecuteAs      Feature = "EXECUTE AS"
	Masks          Feature = "dynamic data masking"
	OutputInto     Feature = "OUTPUT INTO"
	ViewTarget     Feature = "DML through a view"
	Merge          Feature = "MERGE"
	MonitorGrants  Feature = "VIEW DEFINITION and VIEW SERVER STATE grants"
	Owners         Feature = "ALTER AUTHORIZATION"
	SchemaTransfer Feature = "ALTER SCHEMA TRANSFER"
	Synonyms       Feature = "synonyms"
	Triggers       Feature = "triggers"
)

var lacking = map[Platform][]Feature{
	Embedded:  {CTETarget, Merge, OutputInto, Owners, Triggers, ViewTarget},
	Babelfish: {AlterView, ChangeTracking, Counters, CTETarget, Deny, ExecuteAs, Masks, Merge, MonitorGrants, Owners, SchemaTransfer, Synonyms},
}

// Has reports whether the backend has a feature. It always has the empty one.
func (b *Backend) Has(feature Feature) bool { return !slices.Contains(lacking[b.Platform], feature) }

// Need skips the test if the backend lacks one of the features.
func (b *Backend) Need(t testing.TB, features ...Feature) {
	t.Helper()
	for _, feature := range features {
		if !b.Has(feature) {
			t.Skipf("%s has no %s", b.Platform, feature)
		}
	}
}
