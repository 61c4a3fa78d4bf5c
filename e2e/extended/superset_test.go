package extended

// Superset uses pymssql, which inlines literals and keeps a transaction open. By
// default it has no pool, so each chart has a connection of its own.
var superset = replay{
	name: "Superset", queries: 10, fabricHits: 0, extendedHits: 10,
	refresh: func(p *player) {
		for _, chart := range supersetCharts {
			p.twins = newTwins(p.t, p.bed)
			p.setUp("SET ARITHABORT ON;SET CONCAT_NULL_YIELDS_NULL ON;SET ANSI_NULLS ON;SET ANSI_NULL_DFLT_ON ON;SET ANSI_PADDING ON;"+
				"SET ANSI_WARNINGS ON;SET CURSOR_CLOSE_ON_COMMIT ON;SET QUOTED_IDENTIFIER ON;SET TEXTSIZE 2147483647;",
				"use ["+p.bed.Database+"]", "BEGIN TRAN",
				// SQLAlchemy's questions to a new engine.
				"SELECT schema_name()", "SELECT CAST('test max support' AS NVARCHAR(max))", "ROLLBACK TRAN", "BEGIN TRAN")
			p.query(batch(chart))
			p.setUp("ROLLBACK TRAN", "BEGIN TRAN")
			must(p.t, p.proxied.Close())
			must(p.t, p.direct.Close())
		}
	},
}

var supersetCharts = []string{
	`SELECT TOP 50000 sum(amount) AS [SUM(amount)] FROM dbo.sales`,
	`SELECT TOP 1000 region AS region FROM dbo.stores GROUP BY region ORDER BY region ASC`,
	`SELECT TOP 10000 DATEADD(MONTH, DATEDIFF(MONTH, 0, sale_date), 0) AS sale_date, sum(amount) AS [SUM(amount)] FROM dbo.sales
	WHERE sale_date >= CONVERT(DATE, '2024-01-01', 23) AND sale_date < CONVERT(DATE, '2025-01-01', 23)
	GROUP BY DATEADD(MONTH, DATEDIFF(MONTH, 0, sale_date), 0) ORDER BY [SUM(amount)] DESC`,
	`SELECT TOP 10000 DATEADD(DAY, 1 - DATEPART(WEEKDAY, sale_date), DATEADD(DAY, DATEDIFF(DAY, 0, sale_date), 0)) AS sale_date, COUNT(*) AS count
	FROM dbo.sales GROUP BY DATEADD(DAY, 1 - DATEPART(WEEKDAY, sale_date), DATEADD(DAY, DATEDIFF(DAY, 0, sale_date), 0))`,
	`SELECT TOP 100 store_id AS store_id, count(DISTINCT customer_id) AS [COUNT_DISTINCT(customer_id)] FROM dbo.sales GROUP BY store_id ORDER BY sum(amount) DESC`,
	`SELECT TOP 1000 id AS id, sale_date AS sale_date, amount AS amount FROM dbo.sales WHERE quantity IN (4, 5) ORDER BY id DESC`,
	`SELECT COUNT(*) AS rowcount_ FROM (SELECT TOP 1000 id AS id FROM dbo.sales WHERE quantity IN (4, 5)) AS rowcount_qry`,
	`SELECT TOP 10000 category AS category, AVG(amount) AS [AVG(amount)]
	FROM (SELECT p.category, s.amount FROM dbo.sales s JOIN dbo.products p ON p.id = s.product_id) AS virtual_table
	WHERE category IN (N'Bikes', N'Food') GROUP BY category HAVING (COUNT(*) > 1) ORDER BY [AVG(amount)] DESC`,
	`SELECT TOP 10000 DATEADD(YEAR, DATEDIFF(YEAR, 0, sale_date), 0) AS sale_date, product_id AS product_id, sum(quantity) AS [SUM(quantity)] FROM dbo.sales
	JOIN (SELECT TOP 3 product_id AS product_id__, sum(amount) AS mme_inner__ FROM dbo.sales GROUP BY product_id ORDER BY mme_inner__ DESC) AS series_limit
	ON product_id = product_id__ GROUP BY DATEADD(YEAR, DATEDIFF(YEAR, 0, sale_date), 0), product_id`,
	`WITH __cte AS (SELECT store_id, amount - LAG(amount) OVER (PARTITION BY store_id ORDER BY id) AS step FROM dbo.sales)
	SELECT TOP 1000 store_id AS store_id, max(step) AS [MAX(step)] FROM __cte GROUP BY store_id`,
}
