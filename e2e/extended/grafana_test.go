package extended

import (
	"fmt"
	"strings"
)

// Grafana expands its macros into literal text, and sends it on a go-mssqldb pool.
// A fixed range repeats. One that ends now has the current second in it, and never does.
var grafana = replay{
	name: "Grafana", queries: 10, fabricHits: 5, extendedHits: 10,
	refresh: func(p *player) {
		for _, variable := range []string{"SELECT DISTINCT region FROM stores ORDER BY region", "SELECT name AS __text, id AS __value FROM products ORDER BY price"} {
			p.query(pooled(batch(variable)))
		}
		for _, panel := range grafanaPanels {
			p.query(pooled(batch(expandMacros(panel, "2024-12-31T23:59:59Z"))))
			p.unrepeatable(pooled(batch(expandMacros(panel, fmt.Sprintf("2025-06-01T09:30:%02dZ", p.round)))))
		}
	},
}

func expandMacros(panel, until string) string {
	const from = "2024-01-01T00:00:00Z"
	return strings.NewReplacer(
		"$filter", fmt.Sprintf("sale_date BETWEEN '%s' AND '%s'", from, until), "$from", "'"+from+"'", "$to", "'"+until+"'",
		"$group", "FLOOR(DATEDIFF(second, '1970-01-01', sale_date)/604800)*604800",
	).Replace(panel)
}

var grafanaPanels = []string{
	`SELECT SUM(amount) AS revenue FROM sales WHERE $filter`,
	`SELECT $group AS [time], SUM(amount) AS value FROM sales WHERE $filter GROUP BY $group ORDER BY 1`,
	`SELECT $group AS [time], s.region AS metric, COUNT(*) AS value FROM sales JOIN stores s ON s.id = store_id
	WHERE $filter AND s.region IN ('North','South') GROUP BY $group, s.region ORDER BY 1, 2`,
	`SELECT DATEDIFF(second, '1970-01-01', sale_date) AS time, CONCAT('Sale ', id) AS text FROM sales WHERE $filter AND amount > 200 ORDER BY 1, 2`,
	`SELECT sale_date AS time, SUM(SUM(amount)) OVER (ORDER BY sale_date) AS running FROM sales WHERE $filter GROUP BY sale_date ORDER BY 1`,
	`SELECT TOP 20 c.name, amount FROM sales WITH (NOLOCK) JOIN customers c ON c.id = customer_id WHERE $filter ORDER BY sales.id DESC`,
	`DECLARE @from datetime2 = $from, @to datetime2 = $to
	SELECT sale_date AS time, MAX(amount) AS value FROM sales WHERE sale_date BETWEEN @from AND @to GROUP BY sale_date ORDER BY 1`,
	`SELECT COUNT(*) AS earlier FROM sales WHERE $filter AND sale_date < CAST(GETUTCDATE() AS date)`,
}
