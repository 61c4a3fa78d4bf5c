package extended

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// toggle is a setting with a value that changes what one expression gives.
type toggle struct {
	name, changed, usual string
	// postgres is set if set_config reaches the setting, and no SET statement.
	postgres bool
	// measure is an aggregate of dbo.totals, as text.
	measure string
}

var toggles = []toggle{
	{"ANSI_NULLS", "OFF", "ON", false, "COUNT(CASE WHEN n = NULL THEN 1 END)"},
	{"CONCAT_NULL_YIELDS_NULL", "OFF", "ON", false, "COUNT('a' + CAST(n AS varchar(9)))"},
	{"DATEFIRST", "1", "7", false, "MIN(DATEPART(weekday, DATEADD(day, id, CAST('20240101' AS datetime))))"},
	{"DATEFORMAT", "dmy", "mdy", false, "MIN(id + MONTH(CAST('01/02/2024' AS datetime)))"},
	{"transform_null_equals", "on", "off", true, "COUNT(CASE WHEN n = NULL THEN 1 END)"},
	{"babelfishpg_tsql.concat_null_yields_null", "off", "on", true, "COUNT('a' + CAST(n AS varchar(9)))"},
	{"extra_float_digits", "-12", "1", true, "CAST(MIN(CAST(id AS float) / 3) AS text)"},
	{"TimeZone", "Asia/Tokyo", "UTC", true, "CAST(CAST(MIN(DATEADD(day, id, CAST('20240101' AS datetime2))) AS timestamptz) AS text)"},
}

func togglesOf(platform testbed.Platform) (list []toggle) {
	for _, s := range toggles {
		if !s.postgres || platform == testbed.Babelfish {
			list = append(list, s)
		}
	}
	return list
}

func (s toggle) selection() string {
	return "SELECT CAST(" + s.measure + " AS varchar(40)) AS m FROM dbo.totals"
}

// module names the function, view or procedure that holds the setting's selection.
func (s toggle) module(kind string) string {
	return "dbo." + kind + "_" + strings.ReplaceAll(s.name, ".", "_")
}

func createSettingReaders(t *testing.T, b *testbed.Backend) {
	var setup []string
	grant := func(right string) { setup = append(setup, "GRANT "+right+" TO ann; GRANT "+right+" TO bob") }
	for _, s := range togglesOf(b.Platform) {
		setup = append(setup,
			"CREATE FUNCTION "+s.module("function")+" () RETURNS varchar(40) AS BEGIN RETURN ("+s.selection()+") END",
			"CREATE PROCEDURE "+s.module("procedure")+" AS "+s.selection(),
			"CREATE VIEW "+s.module("view")+" AS "+s.selection())
		grant("EXECUTE ON " + s.module("function"))
		grant("EXECUTE ON " + s.module("procedure"))
		grant("SELECT ON " + s.module("view"))
	}
	if b.Platform == testbed.Babelfish {
		setup = append(setup, "CREATE FUNCTION dbo.configure (@name varchar(80), @value varchar(80)) RETURNS varchar(80) AS BEGIN RETURN set_config(@name, @value, false) END")
		grant("EXECUTE ON dbo.configure")
	}
	b.Exec(t, setup...)
}

// set returns one of the ways to give a setting a value.
func (g *traffic) set(s toggle, value string) request {
	if !s.postgres {
		return batch(pick(g, "", "", "IF 1 = 1 ") + "SET " + s.name + " " + value)
	}
	call := fmt.Sprintf("set_config('%s', '%s', false)", s.name, value)
	return pick(g,
		batch("SELECT "+call), batch("SELECT pg_catalog."+call+" FROM dbo.totals WHERE id = 1"), executeSQL("SELECT "+call),
		batch("DECLARE @ignored varchar(40) = "+call), batch(fmt.Sprintf("SELECT dbo.configure('%s', '%s')", s.name, value)))
}

// playSettingRestored has one session change a setting, query, change it back and query
// again, while others send the same query. On Babelfish, a function, a procedure and a prepared
// statement keep the plan that they got under the changed setting.
func (g *traffic) playSettingRestored() {
	s, session := inTurn(g, "toggles", togglesOf(g.bed.Platform)...), g.IntN(len(g.sessions)-1)
	// A new literal makes this session the first to send the text, so that its answer could fill the entry.
	filter := fmt.Sprint(" WHERE id = 1 AND id < ", 2+g.IntN(1000))
	text := inTurn(g, "readers of settings",
		s.selection()+" WHERE id < "+fmt.Sprint(5+g.IntN(1000)),
		"SELECT "+s.module("function")+"() AS m FROM dbo.totals"+filter,
		"SELECT m FROM "+s.module("view")+", dbo.totals"+filter,
		"EXEC "+s.module("procedure"))
	own, others := batch(text), batch(text)
	if !strings.HasPrefix(text, "EXEC") && g.IntN(3) == 0 {
		own, others = keptPrepared(text), pick(g, prepared(1, text), executeSQL(text))
	}
	g.send(session, pooled(g.set(s, s.changed)))
	g.ask(session, own)
	if g.IntN(2) == 0 {
		g.askOthers(session, others)
	}
	g.send(session, g.set(s, s.usual))
	g.ask(session, own)
	g.askOthers(session, others)
	g.ask(session, own)
	// A pool's reset must clear what the session has done, or else the proxy must go on doubting it.
	g.ask(session, pooled(others))
	if g.IntN(2) == 0 {
		g.note(fmt.Sprint("session ", session), "connects anew")
		g.sessions[session].close()
		g.sessions[session] = newTwins(g.t, g.bed, g.users[session])
	}
}

// askOthers is askAround without one session.
func (g *traffic) askOthers(except int, r request) {
	for range 2 {
		g.ask((except+1+g.IntN(len(g.sessions)-1))%len(g.sessions), pooled(r))
	}
}

// keptPrepared prepares a statement on each connection's first use, and runs that handle from then on.
func keptPrepared(text string) request {
	handles := map[*tdstest.Client]tds.Value{}
	return request{"(kept prepared) " + text, func(c *tdstest.Client) tdstest.Reply {
		if handle, ok := handles[c]; ok {
			return c.RPC(tds.Call{ID: tds.ProcExecute, Params: []tds.Param{tdstest.Param("", handle)}})
		}
		reply := c.RPC(tds.Call{ID: tds.ProcPrepExec, Params: []tds.Param{output(""), tdstest.Param("", tds.Text("")), tdstest.Param("", tds.Text(text))}})
		if len(reply.ReturnValues) > 0 {
			// The handle's number is not compared, since the proxy's connection may have prepared fewer statements.
			handles[c], reply.ReturnValues[0].Value = reply.ReturnValues[0].Value, tds.Null()
		}
		return reply
	}}
}
