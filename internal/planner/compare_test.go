package planner

import (
	"testing"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

type row struct {
	name  string
	total float64
}

func replyOf(t *testing.T, rows []row) []byte {
	columns := []tds.Column{{Name: "name", Type: tds.MustType("nvarchar", 10)}, {Name: "total", Type: tds.MustType("float")}}
	reply := tds.AppendColumns(nil, tds.Dialect{}, columns)
	for _, r := range rows {
		var err error
		reply, err = tds.AppendRow(reply, columns, []tds.Value{tds.Text(r.name), tds.Float(r.total)})
		must(t, err)
	}
	return tds.Done{}.Append(reply, tds.Dialect{})
}

func TestOnlyOtherDataFailsAnAudit(t *testing.T) {
	const plain, top2, top9 = "SELECT name, total FROM t ORDER BY total", "SELECT TOP 2 name, total FROM t ORDER BY total", "SELECT TOP (9) name, total FROM t"
	stored := []row{{"a", 1}, {"b", 2}}
	for _, c := range []struct {
		name, query string
		live        []row
		want        bool
	}{
		{"another order", plain, []row{{"b", 2}, {"a", 1}}, false},
		{"another spelling of one group", plain, []row{{"A", 1}, {"b", 2}}, false},
		{"a float added up in another order", plain, []row{{"a", 1 + 1e-12}, {"b", 2}}, false},
		{"another total", plain, []row{{"a", 1}, {"b", 2.01}}, true},
		{"another name", plain, []row{{"a", 1}, {"c", 2}}, true},
		{"a row fewer", top2, []row{{"a", 1}}, true},
		{"a tie for the last place", top2, []row{{"a", 1}, {"c", 2}}, false},
		{"another total in the last place", top2, []row{{"a", 1}, {"c", 3}}, true},
		{"a TOP that cuts nothing off", top9, []row{{"a", 1}, {"c", 2}}, true},
		{"an inner TOP", "SELECT name, total FROM (SELECT TOP 2 * FROM t) d", []row{{"c", 7}}, false},
		{"a window", "SELECT name, ROW_NUMBER() OVER (ORDER BY x) AS total FROM t", []row{{"a", 2}, {"b", 3}}, false},
	} {
		ties := request.Analyze(c.query, "").Usage().Ties
		if got := provesOtherData(replyOf(t, stored), replyOf(t, c.live), tds.Dialect{}, ties); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
