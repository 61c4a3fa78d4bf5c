package extended

import (
	"strings"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// Tableau connects through ODBC, tries out temporary tables, and on a server may
// impersonate the viewer. A long filter becomes a temporary table, which no cache can follow.
var tableau = replay{
	name: "Tableau", queries: 12, fabricHits: 0, extendedHits: 11,
	connect: func(p *player) {
		if p.bed.Platform == testbed.Babelfish { // it has no EXECUTE AS
			p.setUp("SET DATEFIRST 1")
		} else {
			p.bed.Exec(p.t, "IF USER_ID('viewer') IS NULL CREATE USER viewer WITHOUT LOGIN", "GRANT SELECT ON SCHEMA::dbo TO viewer")
			p.setUp("EXECUTE AS USER = 'viewer' WITH NO REVERT")
		}
		p.setUp(
			"CREATE TABLE [#Tableau_1_Connect_Check] ([COL] INTEGER)", "DROP TABLE [#Tableau_1_Connect_Check]",
			"SELECT TOP 1 [COL] FROM (SELECT 1 AS [COL]) AS [CHECKTOP]",
			"CREATE TABLE [#Tableau_2_Filter] ([X_id] INTEGER NOT NULL)", "INSERT INTO [#Tableau_2_Filter] ([X_id]) VALUES (2), (3), (5), (7), (11)",
		)
	},
	refresh: func(p *player) {
		for _, sheet := range tableauSheets {
			if p.bed.Platform == testbed.Babelfish { // it has no ODBC literals
				sheet = strings.NewReplacer("{d ", "", "{ts ", "", "}", "").Replace(sheet)
			}
			p.query(prepared(0, sheet))
		}
		p.unrepeatable(prepared(0, `SELECT COUNT_BIG(1) AS [cnt:sales:ok] FROM [dbo].[sales] [sales] WHERE ([sales].[sale_date] > DATEADD(hour, -6, GETDATE()))`))
	},
}

var tableauSheets = []string{
	`SELECT SUM([sales].[amount]) AS [sum:amount:ok] FROM [dbo].[sales] [sales] HAVING (COUNT_BIG(1) > 0)`,
	`SELECT [stores].[region] AS [region] FROM [dbo].[stores] [stores] GROUP BY [stores].[region] ORDER BY 1 ASC`,
	`SELECT MIN([sales].[sale_date]) AS [TEMP(none:sale_date:qk lower)(290714814)(0)], MAX([sales].[sale_date]) AS [TEMP(none:sale_date:qk upper)(290714814)(0)]
	FROM [dbo].[sales] [sales] GROUP BY ()`,
	`SELECT [stores].[region] AS [region], SUM(CAST(([sales].[quantity]) as BIGINT)) AS [sum:quantity:ok], DATEPART(year,[sales].[sale_date]) AS [yr:sale_date:ok]
	FROM [dbo].[sales] [sales] INNER JOIN [dbo].[stores] [stores] ON ([sales].[store_id] = [stores].[id])
	GROUP BY [stores].[region], DATEPART(year,[sales].[sale_date])`,
	`SELECT DATEADD(month, DATEDIFF(month, CAST('0001-01-01 00:00:00' AS datetime2), [sales].[sale_date]), CAST('0001-01-01 00:00:00' AS datetime2)) AS [tmn:sale_date:ok],
		AVG(CAST([sales].[amount] AS float)) AS [avg:amount:ok] FROM [dbo].[sales] [sales]
	GROUP BY DATEADD(month, DATEDIFF(month, CAST('0001-01-01 00:00:00' AS datetime2), [sales].[sale_date]), CAST('0001-01-01 00:00:00' AS datetime2))`,
	`SELECT COUNT_BIG(DISTINCT [sales].[customer_id]) AS [ctd:customer_id:ok] FROM [dbo].[sales] [sales]
	WHERE (([sales].[sale_date] >= {d '2024-01-01'}) AND ([sales].[sale_date] < {ts '2025-01-01 00:00:00'})) HAVING (COUNT_BIG(1) > 0)`,
	`SELECT [products].[name] AS [name], SUM([sales].[amount]) AS [sum:amount:ok]
	FROM [dbo].[sales] [sales] INNER JOIN [dbo].[products] [products] ON ([sales].[product_id] = [products].[id])
	INNER JOIN (SELECT TOP 5 [sales].[product_id] AS [product_id], SUM([sales].[amount]) AS [$__alias__0] FROM [dbo].[sales] [sales]
		GROUP BY [sales].[product_id] ORDER BY 2 DESC, 1 ASC) [t0] ON ([sales].[product_id] = [t0].[product_id]) GROUP BY [products].[name]`,
	`SELECT [t0].[__measure__0] AS [Calculation_1], COUNT_BIG(1) AS [cnt:customer_id:ok]
	FROM (SELECT [sales].[customer_id] AS [customer_id], MIN([sales].[sale_date]) AS [__measure__0] FROM [dbo].[sales] [sales] GROUP BY [sales].[customer_id]) [t0]
	GROUP BY [t0].[__measure__0]`,
	`SELECT (CASE WHEN SUM([sales].[quantity]) = 0 THEN NULL ELSE CAST(SUM([sales].[amount]) AS float) / SUM([sales].[quantity]) END) AS [usr:Calculation_2:ok],
		DATENAME(weekday,[sales].[sale_date]) AS [Calculation_3] FROM [dbo].[sales] [sales] GROUP BY DATENAME(weekday,[sales].[sale_date])`,
	`SELECT COUNT_BIG(1) AS [cnt:sales:ok] FROM [dbo].[sales] [sales] WHERE (DATEDIFF(day,[sales].[sale_date],CAST(GETDATE() AS DATE)) <= 3650) HAVING (COUNT_BIG(1) > 0)`,
	`SELECT [Custom SQL Query].[store_id] AS [store_id], SUM([Custom SQL Query].[amount]) AS [sum:amount:ok]
	FROM (SELECT store_id, amount, ROW_NUMBER() OVER (PARTITION BY store_id ORDER BY id DESC) AS recency FROM dbo.sales WITH (NOLOCK)) [Custom SQL Query]
	WHERE ([Custom SQL Query].[recency] <= 3) GROUP BY [Custom SQL Query].[store_id]`,
	`SELECT SUM([sales].[amount]) AS [sum:amount:ok] FROM [dbo].[sales] [sales]
	INNER JOIN [#Tableau_2_Filter] [Filter_1] ON ([sales].[customer_id] = [Filter_1].[X_id]) HAVING (COUNT_BIG(1) > 0)`,
}
