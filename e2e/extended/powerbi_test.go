package extended

import (
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// Power BI's DirectQuery sends literal SQL on pooled SqlClient connections. Each
// table is a derived table, and visuals may carry a label and a correlation id.
var powerBI = replay{
	name: "Power BI", queries: 14, fabricHits: 7, extendedHits: 14,
	refresh: func(p *player) {
		for i, visual := range powerBIVisuals {
			text := powerBITables.Replace(visual)
			if i%3 == 2 {
				if p.bed.Platform != testbed.Babelfish { // it has no labels
					text += fmt.Sprintf(` OPTION (LABEL = N'{"DatasetId":"sales","Sources":[{"ReportId":"overview","VisualId":"%d"}]}')`, i)
				}
				text = correlated(p.round*100+i, text)
			}
			p.query(pooled(batch(text)))
		}
	},
}

func correlated(id int, query string) string {
	const set = "EXEC sys.sp_set_session_context N'client_correlation_id', "
	return fmt.Sprintf("%s'%08X-0000-4000-8000-000000000000';\n%s;\n%sNULL;", set, id, query, set)
}

func powerBITable(name, columns string) string {
	var list []string
	for column := range strings.FieldsSeq(columns) {
		list = append(list, fmt.Sprintf("[$Table].[%s] as [%[1]s]", column))
	}
	return fmt.Sprintf("(select %s from [dbo].[%s] as [$Table])", strings.Join(list, ",\n"), name)
}

var powerBITables = strings.NewReplacer(
	"{sales}", powerBITable("sales", "id sale_date product_id store_id customer_id quantity amount"),
	"{stores}", powerBITable("stores", "id name region"),
	"{products}", powerBITable("products", "id name category price"),
	"{dates}", powerBITable("dates", "date year quarter month day"),
)

var powerBIVisuals = []string{
	// Cards.
	`SELECT SUM([t0].[amount]) AS [a0], SUM(CAST([t0].[quantity] as BIGINT)) AS [a1] FROM ({sales}) AS [t0]`,
	`SELECT (COUNT_BIG(DISTINCT [t0].[customer_id]) + MAX(CASE WHEN [t0].[customer_id] IS NULL THEN 1 ELSE 0 END)) AS [a0] FROM ({sales}) AS [t0]`,
	`SELECT SUM([t0].[amount]) AS [a0], COUNT_BIG([t0].[amount]) AS [a1] FROM ({sales}) AS [t0]`,
	// Slicers.
	`SELECT TOP (101) [t1].[region] FROM ({stores}) AS [t1] GROUP BY [t1].[region] ORDER BY [t1].[region] ASC`,
	`SELECT MIN([t3].[date]) AS [a0], MAX([t3].[date]) AS [a1] FROM ({dates}) AS [t3]`,
	`SELECT TOP (501) [t2].[category] FROM ({products}) AS [t2] GROUP BY [t2].[category] ORDER BY [t2].[category] ASC`,
	// Charts.
	`SELECT TOP (1000001) * FROM (SELECT [t1].[region] AS [c3], SUM([t0].[amount]) AS [a0]
	FROM ({sales} AS [t0] LEFT OUTER JOIN {stores} AS [t1] on ([t0].[store_id] = [t1].[id]))
	GROUP BY [t1].[region]) AS [MainTable] WHERE (NOT(([a0] IS NULL)))`,
	`SELECT TOP (1000001) [t3].[year] AS [c8], [t3].[month] AS [c9], SUM([t0].[amount]) AS [a0]
	FROM ({sales} AS [t0] INNER JOIN {dates} AS [t3] on ([t0].[sale_date] = [t3].[date]))
	WHERE (([t3].[date] < CAST( '20250101 00:00:00' AS datetime)) AND ([t3].[date] >= CAST( '20240101 00:00:00' AS datetime)))
	GROUP BY [t3].[year], [t3].[month]`,
	`SELECT TOP (1000001) [t2].[category] AS [c5], [t1].[region] AS [c3], SUM(CAST([t0].[quantity] as BIGINT)) AS [a0]
	FROM (({sales} AS [t0] INNER JOIN {stores} AS [t1] on ([t0].[store_id] = [t1].[id]))
		LEFT OUTER JOIN {products} AS [t2] on ([t0].[product_id] = [t2].[id]))
	WHERE ([t1].[region] IN (N'North', N'East')) GROUP BY [t2].[category], [t1].[region]`,
	// Time intelligence joins a table of literals.
	`SELECT TOP (1000001) [semijoin1].[c8], SUM([a0]) AS [a0]
	FROM ((SELECT [t0].[sale_date] AS [c2], [t0].[amount] AS [a0] FROM ({sales}) AS [t0]) AS [basetable0]
		INNER JOIN ((SELECT 2024 AS [c8], CAST( '20230112 00:00:00' AS datetime) AS [c2] ) UNION ALL
			(SELECT 2024 AS [c8], CAST( '20230123 00:00:00' AS datetime) AS [c2] ) UNION ALL
			(SELECT 2025 AS [c8], CAST( '20240110 00:00:00' AS datetime) AS [c2] )) AS [semijoin1] on (([semijoin1].[c2] = [basetable0].[c2])))
	GROUP BY [semijoin1].[c8]`,
	// A top ten, ordered by a measure that is not shown.
	`SELECT TOP (10) [t2].[name] FROM ({sales} AS [t0] LEFT OUTER JOIN {products} AS [t2] on ([t0].[product_id] = [t2].[id]))
	GROUP BY [t2].[name] ORDER BY SUM([t0].[amount]) DESC, [t2].[name] ASC`,
	// Steps of Power Query's, folded into the source: a merge, a change of type, a native query.
	`SELECT TOP (1000001) [t4].[segment], COUNT_BIG(*) AS [a0] FROM ((select [$Outer].[id] as [id], [$Inner].[segment] as [segment]
		from [dbo].[sales] as [$Outer] left outer join [dbo].[customers] as [$Inner] on ([$Outer].[customer_id] = [$Inner].[id]))) AS [t4]
	GROUP BY [t4].[segment]`,
	`SELECT TOP (3502) [t5].[day], SUM([t5].[amount]) AS [a0] FROM ((select convert(date, [_].[sale_date]) as [day], [_].[amount] as [amount]
		from [dbo].[sales] as [_] where [_].[sale_date] >= convert(datetime2, '2024-01-01 00:00:00'))) AS [t5]
	GROUP BY [t5].[day] ORDER BY [t5].[day] ASC`,
	`SELECT TOP (501) [t6].[id], [t6].[place] FROM ((select id, RANK() OVER (ORDER BY amount DESC) AS place from dbo.sales)) AS [t6]
	WHERE ([t6].[place] <= 5) GROUP BY [t6].[id], [t6].[place] ORDER BY [t6].[place] ASC, [t6].[id] ASC`,
}
