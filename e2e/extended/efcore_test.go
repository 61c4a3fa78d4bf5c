package extended

import "github.com/tdscache/tdscache/tds"

// EF Core opens a pooled SqlClient connection for each query. One without
// parameters is a batch, and any other a call of sp_executesql.
var efCore = replay{
	name: "EF Core", queries: 14, fabricHits: 7, extendedHits: 14,
	objects: []string{"CREATE PROCEDURE dbo.StoresOf @region nvarchar(30) AS SELECT id, name, region FROM dbo.stores WHERE region = @region ORDER BY id"},
	refresh: func(p *player) {
		for _, linq := range []request{
			batch("-- Dashboard totals\n\nSELECT COUNT(*), COALESCE(SUM([s].[amount]), 0.0) FROM [sales] AS [s]"),
			executeSQL("SELECT TOP(1) [p].[id], [p].[name], [p].[price] FROM [products] AS [p] WHERE [p].[id] = @__id_0", integer("@__id_0", 3)),
			executeSQL(`SELECT CASE WHEN EXISTS (SELECT 1 FROM [customers] AS [c] WHERE [c].[name] LIKE @__name_0_contains ESCAPE N'\')
				THEN CAST(1 AS bit) ELSE CAST(0 AS bit) END`, nvarchar("@__name_0_contains", "%mer 2%")),
			executeSQL(`SELECT [s].[id], [s].[amount] FROM [sales] AS [s] ORDER BY [s].[sale_date] DESC, [s].[id]
				OFFSET @__p_0 ROWS FETCH NEXT @__p_1 ROWS ONLY`, integer("@__p_0", 20), integer("@__p_1", 10)),
			executeSQL(`SELECT [p].[id], [p].[name] FROM [products] AS [p]
				WHERE [p].[id] IN (SELECT [i].[value] FROM OPENJSON(@__ids_0) WITH ([value] int '$') AS [i])`, nvarchar("@__ids_0", "[2,3,5]")),
			executeSQL("SELECT [c].[id], [c].[name] FROM [customers] AS [c] WHERE [c].[id] IN (@ids1, @ids2)", integer("@ids1", 4), integer("@ids2", 9)),
			executeSQL(`SELECT [s0].[region] AS [Region], COALESCE(SUM([s].[amount]), 0.0) AS [Total] FROM [sales] AS [s]
				INNER JOIN [stores] AS [s0] ON [s].[store_id] = [s0].[id] WHERE [s].[sale_date] >= @__from_0 GROUP BY [s0].[region]`, newYear("@__from_0", "date", 2024)),
			batch(`SELECT [s].[id], [s].[name], [s0].[id], [s0].[amount] FROM [stores] AS [s] LEFT JOIN [sales] AS [s0] ON [s].[id] = [s0].[store_id]
				WHERE [s].[region] = N'East' ORDER BY [s].[id]`),
			batch(`SELECT [c].[id], [t0].[id], [t0].[amount] FROM [customers] AS [c] LEFT JOIN (SELECT [t].[id], [t].[amount], [t].[customer_id]
				FROM (SELECT [s].[id], [s].[amount], [s].[customer_id], ROW_NUMBER() OVER(PARTITION BY [s].[customer_id] ORDER BY [s].[id] DESC) AS [row]
				FROM [sales] AS [s]) AS [t] WHERE [t].[row] <= 1) AS [t0] ON [c].[id] = [t0].[customer_id] ORDER BY [c].[id]`),
			batch("SELECT COUNT(*) FROM [sales] AS [s] WHERE [s].[sale_date] < CONVERT(date, GETDATE())"),
			executeSQL("EXECUTE dbo.StoresOf @p0", nvarchar("@p0", "South")),
			executeSQL("SELECT [p].[name] FROM [products] AS [p] ORDER BY (SELECT 1) OFFSET @__p_0 ROWS", integer("@__p_0", 8)),
		} {
			p.query(pooled(linq))
		}
		p.unrepeatable(pooled(batch("SELECT COUNT(*) FROM [sales] AS [s] WHERE [s].[sale_date] > DATEADD(hour, CAST(-1.0E0 AS int), GETUTCDATE())")))

		// A split query, in a transaction of the application's.
		p.succeed(transact("begin", tds.TransactionRequest{Op: tds.TransactionBegin, Isolation: 2}))
		p.query(batch("SELECT [p].[id], [p].[name] FROM [products] AS [p] WHERE [p].[category] = N'Books' ORDER BY [p].[id]"))
		p.query(batch(`SELECT [s].[id], [s].[amount], [p].[id] FROM [products] AS [p] INNER JOIN [sales] AS [s] ON [p].[id] = [s].[product_id]
			WHERE [p].[category] = N'Books' ORDER BY [p].[id]`))
		p.succeed(transact("commit", tds.TransactionRequest{Op: tds.TransactionCommit}))
	},
}
