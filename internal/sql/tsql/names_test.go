package tsql

import (
	"strings"
	"testing"
)

func TestBabelfishName(t *testing.T) {
	// The long ones are what Babelfish 4.2.0 stores for these names.
	for name, want := range map[string]string{
		"ÜBung":                        "Übung",
		strings.Repeat("A", 63):        strings.Repeat("a", 63),
		strings.Repeat("Long", 20):     "longlonglonglonglonglonglonglona9cd884e8b5b592ee67870d6afa50a00",
		"Ü" + strings.Repeat("éÉ", 20): "ÜéÉéÉéÉéÉéÉéÉéÉ967a17984d2486823619e8c766d5b767",
	} {
		if got := BabelfishName(name); got != want || !MayBeSameName(name, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestMayBeSameName(t *testing.T) {
	cases(t, `
Sales, sALES => true
café, CAFE => true
ΟΔΟΣ, οδος => true
ｔ, T => true
t , t => true
t, u => false
sales, sales2 => false`, func(text string) string {
		a, b, _ := strings.Cut(text, ", ")
		return map[bool]string{true: "true", false: "false"}[MayBeSameName(a, b)]
	})
}

func TestLayout(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"SELECT a, i.b FROM t i WHERE a = 1", "/* c */ select\ta ,i.b -- d\r\n from t i where a=1 ;", true},
		{"SELECT i.b FROM t i", "SELECT i . b FROM t i", false},
		{"SELECT i.b FROM t i", "SELECT i.b/**/FROM t i", false},
		{"SELECT i.b FROM t i", "SELECT i.b-- a.b\nFROM t i", false},
		{"SELECT (i.b) FROM t i", "SELECT ( i.b ) FROM t i", false},
		{"SELECT ( b ) FROM t", "SELECT ( /**/ b ) FROM t", false},
		{"SELECT 'a' 'b' FROM t", "SELECT 'a'\n'b' FROM t", false},
		{"SELECT x 'ab' FROM t", "SELECT x'ab' FROM t", false},
		{"SELECT a b FROM t", "SELECT a\u00a0b FROM t", false},
		{"SELECT a % -1 FROM t", "SELECT a %-1 FROM t", false},
	} {
		if same := mustParse(t, c.a).Layout(false) == mustParse(t, c.b).Layout(false); same != c.same {
			t.Errorf("%q and %q: same = %t", c.a, c.b, same)
		}
	}
	if mustParse(t, "PRINT 1").Layout(true) == mustParse(t, "\nPRINT 1").Layout(true) {
		t.Error("a message's line is not covered")
	}
}

func TestWhatOnlyBabelfishWrites(t *testing.T) {
	cases(t, `
WITH t AS (SELECT * FROM u) INSERT INTO t VALUES (1) => t
WITH t AS (SELECT 1 a) DELETE x FROM T x => T
UPDATE d SET a = 1 FROM (SELECT * FROM u) d => d
WITH c AS (SELECT * FROM u) UPDATE x SET a = 1 FROM t x, c =>`, func(text string) string {
		return summary(Effect{Writes: Effects(mustParse(t, text)).BabelfishWrites})
	})
}

func TestProceduresThatAloneMakeABatchOpaque(t *testing.T) {
	cases(t, `
BEGIN TRAN EXEC dbo.p 1 EXEC q COMMIT => dbo.p q
EXEC dbo.p DROP TABLE t =>
USE d EXEC dbo.p =>
EXEC dbo.p EXEC sp_rename 'a', 'b' =>
EXEC dbo.p EXEC @q =>
EXEC s.d.dbo.p =>
EXEC #p =>`, func(text string) string {
		return summary(Effect{Writes: Effects(mustParse(t, text)).Procedures})
	})
}
