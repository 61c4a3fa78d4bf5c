package extended

import (
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/tds"
)

// Metabase sets READ UNCOMMITTED on each checkout and calls setMaxRows. Each question
// is a new JDBC prepared statement, led by a remark that names the user.
var metabase = replay{
	name: "Metabase", queries: 12, fabricHits: 0, extendedHits: 12,
	refresh: func(p *player) {
		rowCount := 0
		ask := func(maxRows int, text string, params ...tds.Param) request {
			p.setUp("SELECT 1", " set transaction isolation level  read uncommitted ")
			if maxRows != rowCount {
				rowCount = maxRows
				p.setUp(fmt.Sprint("SET ROWCOUNT ", maxRows))
			}
			text = fmt.Sprintf("-- Metabase:: userID: %d queryType: MBQL queryHash: 5f3a\n%s", p.round, metabaseNames.Replace(text))
			if len(params) == 0 {
				return batch(text)
			}
			return rpc(text, byPosition(text, params))
		}
		p.query(ask(10000, `SELECT COUNT(*) AS "count" FROM {s}`))
		p.query(ask(10000, `SELECT {p}."category" AS "products__category", SUM({s}."amount") AS "sum"
			FROM {s} LEFT JOIN "dbo"."products" AS {p} ON {s}."product_id" = {p}."id" WHERE ({p}."category" = @P0) OR ({p}."category" = @P1)
			GROUP BY {p}."category" ORDER BY {p}."category" ASC`, nvarchar("@P0", "Bikes"), nvarchar("@P1", "Toys")))
		p.query(ask(10000, `SELECT DATEFROMPARTS(YEAR({d}), MONTH({d}), 1) AS "sale_date", AVG(CAST({s}."quantity" AS float)) AS "avg" FROM {s}
			WHERE ({d} >= @P0) AND ({d} < @P1) GROUP BY YEAR({d}), MONTH({d}) ORDER BY YEAR({d}) ASC, MONTH({d}) ASC`,
			newYear("@P0", "date", 2024), newYear("@P1", "date", 2025)))
		p.query(ask(10000, `SELECT {week} AS "sale_date", COUNT(*) AS "count" FROM {s} GROUP BY {week} ORDER BY {week} ASC`))
		p.query(ask(10000, `SELECT {weekday} AS "sale_date", SUM({s}."amount") AS "sum" FROM {s} GROUP BY {weekday} ORDER BY {weekday} ASC`))
		p.query(ask(10000, `SELECT COUNT(distinct {s}."customer_id") AS "count" FROM {s}
			WHERE ({d} >= DATEFROMPARTS(YEAR(DATEADD(day, -30, GETDATE())), MONTH(DATEADD(day, -30, GETDATE())), DAY(DATEADD(day, -30, GETDATE()))))
			AND ({d} < DATEFROMPARTS(YEAR(GETDATE()), MONTH(GETDATE()), DAY(GETDATE())))`))
		p.query(ask(10000, `SELECT SUM({s}."amount") AS "sum" FROM {s} WHERE {d} >= DATEFROMPARTS(YEAR(DATEADD(year, -5, GETDATE())), 1, 1)`))
		p.query(ask(10000, `SELECT "source"."year" AS "year", SUM(SUM("source"."amount")) OVER (ORDER BY "source"."year" ASC ROWS UNBOUNDED PRECEDING) AS "sum"
			FROM (SELECT YEAR({d}) AS "year", {s}."amount" AS "amount" FROM {s}) AS "source" GROUP BY "source"."year" ORDER BY "source"."year" ASC`))
		p.query(ask(10000, `SELECT FLOOR(({s}."amount" / 50.0)) * 50.0 AS "amount", COUNT(*) AS "count" FROM {s}
			GROUP BY FLOOR(({s}."amount" / 50.0)) * 50.0 ORDER BY FLOOR(({s}."amount" / 50.0)) * 50.0 ASC`))
		p.query(ask(2000, `SELECT TOP(1048575) {s}."id" AS "id", {d} AS "sale_date", {s}."amount" AS "amount" FROM {s}`))
		p.query(ask(2000, `SELECT TOP(1000) "dbo"."customers"."name" AS "name" FROM "dbo"."customers" WHERE LOWER("dbo"."customers"."name") LIKE @P0
			GROUP BY "dbo"."customers"."name" ORDER BY "dbo"."customers"."name" ASC`, nvarchar("@P0", "%mer 1%")))
		p.query(ask(2000, `WITH totals AS (SELECT store_id, SUM(amount) AS total FROM sales WHERE quantity >= 2 GROUP BY store_id)
			SELECT s.name, t.total FROM totals t JOIN stores s ON s.id = t.store_id WHERE s.region = @P0 ORDER BY t.total DESC`, nvarchar("@P0", "North")))
		p.unrepeatable(ask(10000, `SELECT COUNT(*) AS "count" FROM {s} WHERE {d} >= CAST(DATEADD(minute, -30, GETDATE()) AS smalldatetime)`))
	},
}

const metabaseWeekday = `((((DATEPART(weekday, "dbo"."sales"."sale_date") + @@DATEFIRST) - 1) % 7) + 1)`

var metabaseNames = strings.NewReplacer(
	"{s}", `"dbo"."sales"`, "{d}", `"dbo"."sales"."sale_date"`, "{p}", `"products__via__product_id"`, "{weekday}", metabaseWeekday,
	"{week}", `CAST(DATEADD(day, 1 - `+metabaseWeekday+`, CAST("dbo"."sales"."sale_date" AS date)) AS datetime)`,
)
