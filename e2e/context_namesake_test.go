package e2e

import "testing"

func TestAUsersProcedureNamedLikeTheContextsSpreadsNoSetting(t *testing.T) {
	bed := smallTable(t, []string{
		"CREATE PROCEDURE dbo.sp_set_session_context @key varchar(9), @value int AS SELECT set_config('transform_null_equals', 'on', false)",
	})
	onlyOnBabelfish(t, bed.Backend)
	changed, other := bed.Session(t), bed.Session(t)
	changed.Warm("SELECT MAX(n) FROM dbo.t")
	changed.Both("EXEC sp_set_session_context 'tenant', 1")
	equal(t, "the count under the setting", changed.Warm(nullsOfT).Value(), "1")
	equal(t, "the count of another session", other.Warm(nullsOfT).Value(), "0")
}
