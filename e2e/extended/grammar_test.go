package extended

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// module is a view, function or procedure whose answer depends on a number in its text.
type module struct{ kind, name, rest string }

var modules = []module{
	{"VIEW", "dbo.large_sales", "AS SELECT * FROM dbo.sales WHERE quantity > %d"},
	{"FUNCTION", "dbo.marked_up", "(@id int) RETURNS decimal(12, 2) AS BEGIN RETURN (SELECT price + %d FROM dbo.products WHERE id = @id) END"},
	{"PROCEDURE", "dbo.store_total", `@n int, @rows int OUTPUT AS SET NOCOUNT ON; SELECT SUM(amount) * %d FROM dbo.sales WHERE store_id = @n;
		SELECT @rows = COUNT(*) FROM dbo.sales WHERE store_id = @n; RETURN @rows`},
	{"PROCEDURE", "dbo.store_report", `@n int AS DECLARE @rows int; EXEC dbo.store_total @n, @rows OUTPUT;
		IF @rows > %d SELECT region, @rows FROM dbo.stores WHERE id <= @n ORDER BY id`},
}

func (m module) definition(n int) string { return m.kind + " " + m.name + " " + fmt.Sprintf(m.rest, n) }

func (m module) right() string {
	if m.kind == "VIEW" {
		return "SELECT ON " + m.name
	}
	return "EXECUTE ON " + m.name
}

func rights() []string {
	list := []string{"SELECT ON dbo.sales", "SELECT ON dbo.stores", "SELECT ON dbo.products"}
	for _, m := range modules {
		list = append(list, m.right())
	}
	return list
}

// selection returns a SELECT of @n whose rows have one order. The earlier choices of each list are the likelier.
func (g *traffic) selection() string {
	early := func(from ...string) string { return from[min(g.IntN(len(from)), g.IntN(len(from)))] }
	source := early("dbo.sales f", "sales f", "dbo.large_sales f", "dbo.sales f WITH (NOLOCK)")
	group := early("s.region", "f.quantity", "DATEPART(weekday, f.sale_date)", `MAX("region")`, "YEAR(CAST(f.sale_date AS date))")
	measure := early("SUM(f.amount)", "COUNT(*)", "MAX(s.name + NULL)", "MAX(dbo.marked_up(f.product_id))", "COUNT(*) + @@DATEFIRST", "SUM(COUNT(*)) OVER ()")
	filter := early("f.store_id <= @n", "f.quantity <> @n", "f.id > @n AND f.sale_date < CAST('01/02/2024' AS datetime)",
		"f.id > @n AND f.sale_date < CAST(GETDATE() AS date)", "f.id > @n AND f.sale_date < GETDATE()", "f.id / (@n - 1) > 2")
	text := fmt.Sprintf("SELECT %s AS g, %s AS m FROM %s JOIN %s s ON s.id = f.store_id WHERE %s", group, measure, source, early("dbo.stores", "stores"), filter)
	if strings.HasPrefix(group, "MAX") {
		return text
	}
	return text + " GROUP BY " + group + " ORDER BY " + early("g", "g DESC", "MIN(f.id)")
}

func (g *traffic) newQuery() request {
	if g.tenancy != nil && g.IntN(3) > 0 {
		return g.tenancyQuery()
	}
	n := 1 + g.IntN(3)
	text := g.selection()
	literal, positional := strings.ReplaceAll(text, "@n", strconv.Itoa(n)), strings.ReplaceAll(text, "@n", "@P1")
	return pick(g,
		batch(literal), batch(literal), batch(literal),
		executeSQL(text, integer("@n", n)), executeSQL(text, integer("@n", n)),
		prepared(0, positional, integer("@P1", n)), prepared(1, positional, integer("@P1", n)),
		batch(fmt.Sprintf("DECLARE @n int = %d; %s; %s", n, text, g.selection())),
		batch(pick(g, "SET NOCOUNT ON; ", "SET NOCOUNT OFF; ", "SET DATEFIRST 7; ")+literal),
		batch(correlated(g.IntN(1000), literal)),
		procedure("dbo.store_total", integer("@n", n), output("@rows")),
		batch(fmt.Sprint("EXEC dbo.store_report ", n)),
	)
}

func (g *traffic) setting() string {
	choices := []string{
		"SET NOCOUNT " + pick(g, "ON", "OFF"), "SET QUOTED_IDENTIFIER " + pick(g, "ON", "OFF"), "SET CONCAT_NULL_YIELDS_NULL " + pick(g, "ON", "OFF"),
		"SET DATEFIRST " + pick(g, "1", "7"), "SET DATEFORMAT " + pick(g, "mdy", "dmy"), "SET LANGUAGE " + pick(g, "us_english", "British"),
		"SET ROWCOUNT " + pick(g, "0", "1", "2"), "SET IMPLICIT_TRANSACTIONS " + pick(g, "ON", "OFF"),
		"SET TRANSACTION ISOLATION LEVEL READ " + pick(g, "COMMITTED", "COMMITTED", "COMMITTED", "UNCOMMITTED"),
		"IF @@TRANCOUNT = 0 BEGIN TRAN", endTransaction,
	}
	if g.bed.Platform != testbed.Babelfish {
		choices = append(choices, "EXECUTE AS USER = "+pick(g, "'ann'", "'bob'"), "REVERT")
	}
	return pick(g, choices...)
}

func (g *traffic) change() string {
	n, id := 1+g.IntN(3), 1+g.IntN(300)
	return pick(g,
		fmt.Sprintf("UPDATE dbo.sales SET amount = amount + 1 WHERE store_id = %d", n),
		fmt.Sprintf("DELETE FROM dbo.sales WHERE id = %d; INSERT INTO dbo.sales VALUES (%[1]d, '20240115', %d, %[2]d, 1, 5, 9.99)", id, n),
		fmt.Sprintf("UPDATE %s.stores SET region = N'Region %d' WHERE id = %d", pick(g, "dbo", "east"), id, n),
		"UPDATE dbo.products SET price = price + 1",
		"UPDATE dbo.customers SET segment = N'Unread'",
	)
}
