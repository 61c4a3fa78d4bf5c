package request

import "testing"

func TestFromTable(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT a FROM t": true,
		"SELECT 1 UNION ALL SELECT a FROM (SELECT a FROM dbo.t) AS d":                                           true,
		"SELECT 1 FROM (VALUES (1)) AS v (n) JOIN t ON t.a = v.n":                                               true,
		"WITH c AS (SELECT a FROM t), d AS (SELECT a FROM c) SELECT a FROM D":                                   true,
		"WITH c AS (SELECT a FROM t) SELECT 5":                                                                  false,
		"WITH c AS (SELECT a FROM t), r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT TOP 3 n FROM r": false,
		"SELECT CASE WHEN 1 = 0 THEN (SELECT MAX(a) FROM t) END":                                                false,
		"SELECT a FROM dbo.f(1)":           false,
		"SELECT a FROM t; SELECT a FROM t": false,
	} {
		if got := Analyze(sql, "").FromTable; got != want {
			t.Errorf("%s: %t", sql, got)
		}
	}
}
