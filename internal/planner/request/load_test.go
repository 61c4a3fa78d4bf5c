package request

import (
	"reflect"
	"strings"
	"testing"
)

func TestALoadIsReadWithoutItsRows(t *testing.T) {
	rows := " VALUES (1, 'a')" + strings.Repeat(",\n(-2, N'b')", longLoad/10)
	for text, blanks := range map[string]bool{
		"INSERT t" + rows: true,
		"SET NOCOUNT ON INSERT t" + rows + ", (dbo.f(), @@ROWCOUNT) DELETE u":          true,
		"MERGE t USING (" + rows + ") s (a, b) ON t.a = s.a WHEN MATCHED THEN DELETE;": true,
		"SELECT * FROM (" + rows + ") s (a, b), t":                                     false,
		"DECLARE @t TABLE (a int, b char) INSERT @t" + rows:                            false,
		"INSERT t" + rows + " SELECT * FROM t":                                         false,
		"INSERT t" + rows + " EXEC p":                                                  false,
		"INSERT t" + rows + " OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE'))":          false,
		"INSERT t" + rows + " SET RESULT_SET_CACHING OFF":                              false,
		"INSERT t" + rows + " what is this":                                            false,
	} {
		name := strings.Replace(text, rows, " ...", 1)
		if got := withoutLoadedRows(text) != text; got != blanks {
			t.Errorf("%s: blanked = %t", name, got)
		}
		var whole Text
		effect := whole.read(text, "").Effect
		if got := Analyze(text, ""); !reflect.DeepEqual(got.Effect, effect) || got.Usage() != whole.Usage() {
			t.Errorf("%s: got %+v, want %+v", name, got.Effect, effect)
		}
	}
}
