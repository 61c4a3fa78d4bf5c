package workday

import "fmt"

// ExtendedSchema returns the batches that add to Schema what a day under the extended rules reads. Each
// viewer sees the tickets of one store. Babelfish has no security policies or masks, so there a view filters them.
func ExtendedSchema(babelfish bool, users ...string) []string {
	const (
		ownStore = " = CAST(SESSION_CONTEXT(N'store') AS int)"
		tickets  = "SELECT id, store_id, CAST(ordered AS date) AS due, amount INTO dbo.%s FROM dbo.orders"
	)
	batches := []string{
		fmt.Sprintf(tickets, "tickets"),
		"ALTER TABLE dbo.tickets ALTER COLUMN amount ADD MASKED WITH (FUNCTION = 'default()')",
		"CREATE FUNCTION dbo.own_store (@store int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS shown WHERE @store" + ownStore,
		"CREATE SECURITY POLICY dbo.by_store ADD FILTER PREDICATE dbo.own_store(store_id) ON dbo.tickets",
	}
	if babelfish {
		batches = []string{fmt.Sprintf(tickets, "all_tickets"), "CREATE VIEW dbo.tickets AS SELECT * FROM dbo.all_tickets WHERE store_id" + ownStore}
	}
	batches = append(batches, "SELECT id, CAST(ordered AS date) AS due INTO dbo.invoices FROM dbo.orders")
	for _, user := range users {
		batches = append(batches, "GRANT SELECT ON dbo.tickets TO "+user, "GRANT SELECT ON dbo.invoices TO "+user)
	}
	return batches
}

// storeOf is the tenant that a viewer works for. The first and the third share one.
func storeOf(viewer int) int { return 1 + viewer%2 }

// extendedTiles are those that only the extended rules accept. Each reads a large table.
func extendedTiles(neighbour string) []tile {
	each := func(viewer int) int { return viewer }
	return []tile{
		{name: "my store's tickets", text: "SELECT COUNT(*) AS tickets, MAX(id) AS latest FROM dbo.tickets", tables: []string{"tickets"}, partition: storeOf},
		{name: "their worth", text: "SELECT SUM(amount) AS worth FROM dbo.tickets", tables: []string{"tickets"}, partition: each},
		{
			name: "a greeting", text: "SELECT USER_NAME() AS viewer, COUNT(*) AS visits FROM dbo.visits", tables: []string{"visits"},
			partition: each,
		},
		{name: "invoices due", text: "SELECT COUNT(*) AS due FROM dbo.invoices WHERE due <= GETDATE()", tables: []string{"invoices"}},
		{
			name: "older than an hour", tables: []string{"invoices"},
			text: "SELECT COUNT(*) AS old FROM dbo.invoices WHERE DATEDIFF(minute, due, GETDATE()) > 60 /* tdscache:max-staleness=1h */",
		},
		{name: "head office's regions", tables: []string{"visits"}, text: `SELECT s.region, COUNT(*) AS visits FROM dbo.visits v
			JOIN ` + neighbour + `.dbo.stores s ON s.id = v.store_id GROUP BY s.region ORDER BY s.region`},
		{name: "the best store", tables: []string{"orders"}, text: `SELECT store_id, SUM(amount) AS revenue INTO #stores FROM dbo.orders GROUP BY store_id;
			SELECT MAX(revenue) AS best FROM #stores; DROP TABLE #stores`},
	}
}
