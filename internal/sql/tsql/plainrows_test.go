package tsql

import (
	"strings"
	"testing"
)

func TestBlankPlainRows(t *testing.T) {
	// What stands between « and » is blanked.
	for _, marked := range []string{
		"INSERT t VALUES (1)«, (2)»«,\n(-3, N'a),(', NULL, 0x1F)»; SELECT 1, (2)",
		"INSERT t VALUES (f(1), (2))«, (3)», (4, f(5)), (@v), (\"a\"), (1 - 2), (1 2), (1,), ()«, (6)»",
		"INSERT t VALUES (1), ((SELECT a FROM (VALUES (1)«, (2)») v (a), (3))), (4)",
		"INSERT t VALUES (1), (2 /* tdscache:off */), /* c */ (3)",
		"SELECT (1), (2)",
		"INSERT t VALUES (1), (2), (1e)",
	} {
		text, want, blanking := strings.NewReplacer("«", "", "»", "").Replace(marked), "", false
		for _, r := range marked {
			switch {
			case r == '«' || r == '»':
				blanking = r == '«'
			case blanking && r != '\n':
				want += " "
			default:
				want += string(r)
			}
		}
		if got, ok := BlankPlainRows(text); ok != (want != text) || ok && got != want {
			t.Errorf("got %q, %t\nwant %q", got, ok, want)
		}
	}
}
