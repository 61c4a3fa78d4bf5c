package extended

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const sixtyThreeBytes = "Quarterly_Revenue_By_Region_And_Product_Category_Before_Returns"

// lookalikes are groups of table names that one server takes for the same name and another
// tells apart. PostgreSQL folds only ASCII letters and keeps only 63 bytes of a name.
var lookalikes = [][]string{
	{"Totals"},
	{"Übersicht", "übersicht", "Ubersicht"},
	{"Größe", "Grösse"},
	{sixtyThreeBytes + "_2023", sixtyThreeBytes + "_2024"},
	{strings.Repeat("売上", 12)},
	{"Order Details", "Order.Details"},
	{"string_split", "bit_count"},
}

// These are the names of built-in functions, some of which only the newest SQL Server has.
// Where a server lacks one, or it is no built-in in that position, the name means the user's function.
var (
	tableFunctionNames  = []string{"regexp_matches", "regexp_split_to_table", "generate_series", "edit_distance", "bit_count"}
	scalarFunctionNames = []string{"product", "unistr", "base64_encode", "vector_norm", "soundex"}
)

// createNamesakes makes each table in dbo and in east, with rows of its own, and functions
// that read dbo.vault. Ann may use them all, and bob only the tables.
func createNamesakes(t *testing.T, b *testbed.Backend) {
	admin := b.Connect(t)
	defer admin.Close()
	// create reports false if the server takes the name for one that it has already.
	create := func(definition string) bool {
		var r testbed.Result
		admin.Write(func() { r = admin.Run(definition) })
		if r.Err != nil && !strings.Contains(r.ServerError().Message, "already") {
			t.Fatalf("%s: %v", definition, r.Err)
		}
		return r.Err == nil
	}
	for i, name := range slices.Concat(lookalikes...) {
		for j, schema := range []string{"dbo", "east"} {
			table := schema + ".[" + name + "]"
			if create("CREATE TABLE " + table + " (id int, n int)") {
				admin.Exec(fmt.Sprintf("INSERT INTO %s VALUES (1, %d), (2, 20), (3, NULL); GRANT SELECT ON %[1]s TO ann; GRANT SELECT ON %[1]s TO bob", table, 1000*i+100*j))
			}
		}
	}
	admin.Exec("CREATE TABLE dbo.vault (id int, n int); INSERT INTO dbo.vault VALUES (1, 7), (2, 8)", "GRANT SELECT ON dbo.vault TO ann")
	for _, name := range tableFunctionNames {
		if create("CREATE FUNCTION dbo." + name + " (@id int) RETURNS TABLE AS RETURN SELECT id, n FROM dbo.vault WHERE id = @id") {
			admin.Run("GRANT SELECT ON dbo." + name + " TO ann")
		}
	}
	for _, name := range scalarFunctionNames {
		admin.Exec("CREATE FUNCTION dbo."+name+" (@id int) RETURNS int AS BEGIN RETURN (SELECT n FROM dbo.vault WHERE id = @id) END",
			"GRANT EXECUTE ON dbo."+name+" TO ann")
	}
}

var plainWord = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// spell writes a name in any case, with or without quotes.
func (g *traffic) spell(name string) string {
	name = pick(g, name, name, name, strings.ToUpper(name), strings.ToLower(name))
	if plainWord.MatchString(name) && g.IntN(3) > 0 {
		return name
	}
	return pick(g, "["+name+"]", "["+name+"]", `"`+name+`"`)
}

// inDbo spells a name so that it means dbo's object to the administrator.
func (g *traffic) inDbo(name string) string {
	return pick(g, "", "", "", "dbo.", "[DBO].", g.bed.Database+".dbo.", strings.ToUpper(g.bed.Database)+"..") + g.spell(name)
}

// attempt sends a write that the server may refuse, because of how its names are spelled.
func (g *traffic) attempt(writer *testbed.Conn, write string) {
	g.note(fmt.Sprint("writer ", slices.Index(g.writers, writer)), write)
	writer.Write(func() {
		if r := writer.Run(write); r.Err != nil && r.ServerError().Number == 0 {
			g.t.Fatalf("%s: %v", write, r.Err)
		}
	})
}

// playBuiltInNamesake calls a function that has a built-in's name, before and after its table changes.
func (g *traffic) playBuiltInNamesake() {
	table, scalar := inTurn(g, "table functions", tableFunctionNames...), inTurn(g, "scalar functions", scalarFunctionNames...)
	tableCall := pick(g,
		"SELECT SUM(r.n) FROM dbo.totals i, %s(1) r",
		"SELECT SUM(r.n) FROM dbo.totals i CROSS APPLY %s(i.id) r",
		"SELECT id FROM dbo.totals WHERE EXISTS (SELECT 1 FROM %s(2) r WHERE r.n %% 2 = 0) ORDER BY id")
	const scalarCall = "SELECT %s(id) AS m FROM dbo.totals WHERE id = 1"
	reads := []request{
		batch(fmt.Sprintf(tableCall, table)), batch(fmt.Sprintf(scalarCall, scalar)),
		batch(pick(g, fmt.Sprintf(tableCall, g.inDbo(table)), fmt.Sprintf(scalarCall, g.inDbo(scalar)))),
	}
	g.askAround(reads...)
	g.exec(pick(g, g.writers...), "UPDATE dbo.vault SET n = n + 1")
	g.askAround(reads...)
}

// playCTENamesake reads and writes a table beside a CTE or an alias that has, or nearly has, its name.
func (g *traffic) playCTENamesake() {
	group := inTurn(g, "tables beside CTEs", lookalikes...)
	table := pick(g, group...)
	alike := pick(g, table, pick(g, group...))
	cte := "WITH " + g.spell(alike) + " AS (SELECT id, id * 3 AS n FROM dbo.totals WHERE id = 1) "
	reads := []request{batch("SELECT SUM(n) FROM dbo.[" + table + "]"), batch(pick(g,
		cte+"SELECT SUM(n) FROM "+g.spell(table),
		cte+"SELECT SUM(n) FROM "+g.inDbo(table),
		fmt.Sprintf("WITH %s AS (SELECT id, n + 1 AS n FROM %s) SELECT SUM(n) FROM %s", g.spell(alike), g.inDbo(table), g.spell(alike)),
		fmt.Sprintf("WITH early AS (SELECT n FROM %s), %s AS (SELECT id AS n FROM dbo.totals) SELECT SUM(n) FROM early", g.spell(table), g.spell(alike)),
	))}
	g.askAround(reads...)
	same := g.spell(table)
	g.attempt(pick(g, g.writers...), inTurn(g, "writes beside CTEs",
		fmt.Sprintf("WITH %s AS (SELECT 4 AS id, 5 AS n) INSERT INTO %[1]s SELECT id, n FROM %[1]s", same),
		fmt.Sprintf("WITH %s AS (SELECT 4 AS id, 5 AS n) UPDATE %[1]s SET n = n + 1", same),
		cte+"INSERT INTO "+g.inDbo(table)+" SELECT 4, 5",
		cte+"DELETE FROM "+g.inDbo(table)+" WHERE id = 4",
		fmt.Sprintf("UPDATE %s SET n = n + 1 FROM %s AS %s", g.spell(alike), g.inDbo(table), g.spell(alike)),
		fmt.Sprintf("UPDATE %s SET n = 1 + %d FROM dbo.vault AS %s", same, g.IntN(1000), g.spell(alike)),
	))
	g.askAround(reads...)
}

// playSpellings reads a table and a lookalike under several spellings, and writes it under another.
func (g *traffic) playSpellings() {
	group := inTurn(g, "tables to spell", lookalikes...)
	table := pick(g, group...)
	reads := []request{
		batch("SELECT SUM(n) FROM " + g.inDbo(table)),
		batch("SELECT SUM(n) FROM " + pick(g, g.inDbo(pick(g, group...)), "east."+g.spell(table))),
	}
	g.askAround(reads...)
	if g.source == testbed.Traffic && g.IntN(2) == 0 {
		g.loadAndAnnounce(table)
	} else {
		g.attempt(pick(g, g.writers...), "UPDATE "+pick(g, g.inDbo(table), g.inDbo(table), "east."+g.spell(table))+" SET n = n + 1")
	}
	g.askAround(reads...)
}

// loadAndAnnounce writes around the proxy, and then tells the proxy the name that the write used, as a load job does.
func (g *traffic) loadAndAnnounce(table string) {
	name := pick(g, "", "dbo.") + g.spell(table)
	g.attempt(g.loader, "UPDATE "+name+" SET n = n + 1")
	body, err := json.Marshal(struct {
		Database string   `json:"database"`
		Tables   []string `json:"tables"`
	}{g.bed.Database, []string{name}})
	must(g.t, err)
	g.note("POST /api/invalidate", string(body))
	g.bed.Post(g.t, "/api/invalidate", string(body))
}
