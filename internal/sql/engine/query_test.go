package engine

import (
	"fmt"
	"strings"
	"testing"
)

var queryExamples = []example{
	{"SELECT * FROM shop WHERE name = N'æRØ'", "int, nvarchar(20), varchar(10): 1, Ærø, North"},
	{"SELECT name FROM shop WHERE id > 1 ORDER BY name DESC", "nvarchar(20): Derby; cork; Bern"},
	{"SELECT id FROM shop ORDER BY region, 1 DESC", "int: 4; 2; 1; 3"},
	{"SELECT -id AS id FROM shop ORDER BY id OFFSET 1 ROWS FETCH NEXT 2 ROWS ONLY", "int: -3; -2"},
	{"SELECT TOP (1) WITH TIES id FROM sale WHERE shop < 3 ORDER BY shop", "int: 1; 2"},
	{"SELECT TOP 30 PERCENT id FROM sale ORDER BY id DESC", "int: 4; 3"},
	{"SELECT COUNT(*) FROM shop GROUP BY region ORDER BY region", "int: 1; 2; 1"},
	{"SELECT COUNT(DISTINCT region), COUNT_BIG(region), (SELECT COUNT(*) FROM (SELECT DISTINCT region FROM shop) d) FROM shop", "int, bigint, int: 2, 3, 3"},
	{"SELECT SUM(qty), AVG(qty), SUM(price), AVG(price), MIN(sold), MAX(price) FROM sale", "int, int, decimal(38,2), decimal(38,6), date, decimal(10,2): 7, 2, 13.75, 4.583333, 2024-01-05, 10.50"},
	{"SELECT SUM(qty), AVG(price), COUNT(*) FROM sale WHERE id < 0", "int, decimal(38,6), int: NULL, NULL, 0"},
	{"SELECT SUM(CAST(price AS decimal(30,12))), MAX(CAST(-price AS decimal(30,12))) FROM sale", "decimal(38,12), decimal(30,12): 13.750000000000, -0.250000000000"},
	{"SELECT VAR(id), VARP(id), STDEV(id) FROM sale WHERE id IN (1, 2, 3) HAVING COUNT(*) > 0", "float, float, float: 1, 0.6666666666666666, 1"},
	{"SELECT 1 FROM sale HAVING COUNT(*) = 4", "int: 1"},
	{"SELECT STRING_AGG(name, '/') WITHIN GROUP (ORDER BY name DESC) FROM shop WHERE id > 1", "nvarchar(4000): Derby/cork/Bern"},
	{"SELECT MONTH(sold)+1, SUM(qty*price) FROM sale s GROUP BY MONTH(s.sold) HAVING SUM(qty) > 0 ORDER BY SUM(qty) DESC", "int, decimal(38,2): 3, 12.00; 2, 21.25"},
	{"SELECT id FROM sale WHERE sold BETWEEN '20240105' AND CAST('20240131' AS datetime) AND price > 0.245 AND price <> 10.5", "int: 2"},
	{"SELECT id FROM sale WHERE qty NOT IN (1, NULL) OR price IN (3, '0.25') ORDER BY id", "int: 2; 3"},
	{"SELECT h.id, s.id FROM shop h LEFT JOIN sale s ON s.shop = h.id AND s.qty > 1 ORDER BY 1", "int, int: 1, 1; 2, 3; 3, NULL; 4, NULL"},
	{"SELECT COUNT(*) FROM sale s FULL JOIN shop h ON s.shop = h.id, shop x WHERE x.id < 3", "int: 10"},
	{"SELECT h.id, b.id FROM shop h LEFT JOIN (sale a JOIN sale b ON a.id + 1 = b.id) ON a.shop = h.id WHERE h.id > 1 ORDER BY 1", "int, int: 2, 4; 3, NULL; 4, NULL"},
	{"SELECT id, (SELECT SUM(qty) FROM sale WHERE shop = h.id) FROM shop h WHERE EXISTS (SELECT * FROM sale WHERE shop = h.id) ORDER BY id", "int, int: 1, 3; 2, 4; 3, NULL"},
	{"SELECT id, (SELECT name FROM shop WHERE id = s.shop) FROM sale s WHERE price IN (SELECT id FROM shop)", "int, nvarchar(20): 3, Bern"},
	{"SELECT id FROM shop WHERE id >= ALL (SELECT shop FROM sale) AND id = ANY (SELECT shop FROM sale)", "int: 3"},
	{"SELECT h.id, t.price FROM shop h CROSS APPLY (SELECT TOP 1 price FROM sale WHERE shop = h.id ORDER BY price) t ORDER BY 1", "int, decimal(10,2): 1, 0.25; 2, 3.00; 3, NULL"},
	{"SELECT h.id, t.id FROM shop h OUTER APPLY (SELECT id FROM sale WHERE shop = h.id) t ORDER BY 1, 2", "int, int: 1, 1; 1, 2; 2, 3; 3, 4; 4, NULL"},
	{"SELECT x, COUNT(*) FROM shop CROSS APPLY (VALUES (id), (1)) v(x) WHERE x < 3 OR x > 9 GROUP BY x ORDER BY x", "int, int: 1, 5; 2, 1"},
	{"SELECT SUM(value) FROM shop CROSS APPLY GENERATE_SERIES(1, id)", "int: 20"},
	{"SELECT * FROM (VALUES (1, 'a'), (2.5, NULL)) v(n, s)", "numeric(2,1), varchar(1): 1.0, a; 2.5, NULL"},
	{"SELECT id FROM shop UNION SELECT price FROM sale EXCEPT SELECT 1 ORDER BY id DESC", "decimal(12,2): 10.50; 4.00; 3.00; 2.00; 0.25; NULL"},
	{"SELECT COUNT(*) FROM (SELECT 'north' r INTERSECT SELECT region FROM shop) t", "int: 1"},
	{"WITH a(n) AS (SELECT id FROM shop), b AS (SELECT MAX(n) m FROM a) SELECT n FROM a JOIN b ON n = m", "int: 4"},
	{"WITH r AS (SELECT 1 n UNION ALL SELECT n+1 FROM r WHERE n <= 100) SELECT MAX(n) FROM r", "int: 101"},
	{"WITH r AS (SELECT 1 n UNION ALL SELECT n+1 FROM r WHERE n < 500) SELECT MAX(n) FROM r OPTION (MAXRECURSION 0)", "int: 500"},
	{"SELECT ROW_NUMBER() OVER (PARTITION BY shop ORDER BY price), SUM(price) OVER (ORDER BY id ROWS 1 PRECEDING), LAG(price, 1, 0) OVER (ORDER BY id) FROM sale WHERE id < 4 ORDER BY id",
		"bigint, decimal(38,2), decimal(10,2): 2, 10.50, 0.00; 1, 10.75, 10.50; 1, 3.25, 0.25"},
	{"SELECT RANK() OVER (ORDER BY COUNT(*) DESC), SUM(COUNT(*)) OVER () FROM shop GROUP BY region ORDER BY 1", "bigint, int: 1, 4; 2, 4; 2, 4"},
	{"SELECT v FROM GENERATE_SERIES(7, 1, -3) AS g(v)", "int: 7; 4; 1"},
	{"SELECT a.value, b.value FROM STRING_SPLIT('1,,3', ',') a JOIN GENERATE_SERIES(2, 9) b ON a.value = b.value", "varchar(4), int: 3, 3"},
	{`SELECT id FROM shop WHERE id IN (SELECT v FROM OPENJSON('[2, 9]') WITH (v int '$'))`, "int: 2"},
	{`SELECT * FROM OPENJSON('{"a": "x", "b": [1], "c": null}')`, "nvarchar(4000), nvarchar(max), tinyint: a, x, 1; b, [1], 4; c, NULL, 0"},
	{"SELECT COUNT(*) FROM dbo.sale WITH (NOLOCK) OPTION (MAXDOP 1, USE HINT ('DISABLE_PARAMETER_SNIFFING'))", "int: 4"},
	{`SELECT TOP (1000001) * FROM (SELECT [t1].[id] AS [c3], SUM(CAST([t0].[qty] AS BIGINT)) AS [a0]
		FROM ((select [$Table].[qty] as [qty], [$Table].[sold] as [sold], [$Table].[shop] as [shop] from [dbo].[sale] as [$Table]) AS [t0]
		LEFT OUTER JOIN (select [_].[id] as [id] from [dbo].[shop] as [_]) AS [t1] on ([t0].[shop] = [t1].[id]))
		WHERE ([t0].[sold] IN (CAST('20240105 00:00:00' AS datetime))) GROUP BY [t1].[id]) AS [MainTable] WHERE (NOT(([a0] IS NULL)))`, "int, bigint: 1, 2"},

	{"SELECT nope FROM shop", "error 207"},
	{"SELECT 1 FROM nope", "error 208"},
	{"SELECT id FROM shop, sale", "error 209"},
	{"SELECT shop.id FROM shop h", "error 4104"},
	{"SELECT 1 FROM shop, shop", "error 1013"},
	{"SELECT name FROM shop GROUP BY region", "error 8120"},
	{"SELECT id, COUNT(*) FROM shop", "error 8120"},
	{"SELECT region FROM shop GROUP BY region HAVING id > 1", "error 8121"},
	{"SELECT region FROM shop GROUP BY region ORDER BY id", "error 8127"},
	{"SELECT 1 FROM shop WHERE COUNT(*) > 1", "error 147"},
	{"SELECT (SELECT id FROM shop)", "error 512"},
	{"SELECT * FROM (SELECT 1) t", "error 8155"},
	{"SELECT 1 UNION SELECT 1, 2", "error 205"},
	{"SELECT SUM(name) FROM shop", "error 8117"},
	{"SELECT TOP (-1) id FROM shop", "error 1014"},
	{"SELECT @nope", "error 137"},
	{"WITH r AS (SELECT 1 n UNION ALL SELECT n+1 FROM r WHERE n <= 101) SELECT MAX(n) FROM r", "error 530"},
	{"SELECT 1 OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE'))", "error 10715"},
	{"SELECT COUNT(*) FROM shop GROUP BY ()", "int: 4"},
	{"SELECT region FROM shop GROUP BY ROLLUP (region)", "error 40517"},
	{"SELECT id FROM shop FOR XML AUTO", "error 40517"},
}

func TestQueries(t *testing.T) { newWarehouse(t).check(queryExamples...) }

func TestThousandsOfArmsAndTerms(t *testing.T) {
	repeat := func(format, separator string) string {
		parts := make([]string, 3000)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, separator)
	}
	newWarehouse(t).check(
		example{"SELECT COUNT(*), MAX(n) FROM (" + repeat("(SELECT %d AS n)", " UNION ALL ") + ") t", "int, int: 3000, 2999"},
		example{"SELECT COUNT(*) FROM (" + repeat("SELECT id FROM shop WHERE id = %d", " UNION ALL ") + ") t", "int: 4"},
		example{"SELECT COUNT(*) FROM shop WHERE " + repeat("id = %d", " OR "), "int: 4"})
}

func TestViewsAndInlineFunctions(t *testing.T) {
	newWarehouse(t).check(
		example{"CREATE VIEW totals AS SELECT shop, SUM(price) total FROM sale GROUP BY shop", ""},
		example{"CREATE VIEW endless AS SELECT * FROM endless", ""},
		example{"CREATE FUNCTION sales_of(@shop int = 2) RETURNS TABLE AS RETURN SELECT id FROM sale WHERE shop = @shop", ""},
		example{"WITH sale AS (SELECT 1 n) SELECT total FROM totals, sale WHERE shop = n", "decimal(38,2): 10.75"},
		example{"SELECT id FROM dbo.sales_of('3') UNION ALL SELECT id FROM dbo.sales_of(DEFAULT)", "int: 4; 3"},
		example{"SELECT COUNT(*) FROM shop CROSS APPLY dbo.sales_of(shop.id) f WHERE shop.id < 3", "int: 3"},
		example{"CREATE FUNCTION heedless(@shop int) RETURNS TABLE AS RETURN SELECT id FROM sale", ""},
		example{"SELECT COUNT(*) FROM shop CROSS APPLY dbo.heedless(shop.id) f", "int: 16"},
		example{"SELECT * FROM endless", "error 217"})
}

func TestOnlyTheCatalogIsReachable(t *testing.T) {
	newWarehouse(t).check(
		example{"SELECT * FROM sqlite_master", "error 208"},
		example{"SELECT * FROM pragma_table_info('shop')", "error 208"},
		example{"SELECT sqlite_version()", "error 195"},
		example{"SELECT rowid FROM shop", "error 207"},
		example{`SELECT [a"--] FROM (SELECT 'x'');--' AS [a"--]) [t"]`, "varchar(6): x');--"},
		example{"SELECT LEN('a' + CHAR(0) + 'b'), LEN(CHAR(0) + name) FROM shop WHERE id = 2", "int, int: 3, 5"})
}

var writeExamples = []example{
	{"INSERT note (body) VALUES ('a'), (DEFAULT)", "2 rows"},
	{"INSERT note DEFAULT VALUES", "1 rows"},
	{"INSERT note SELECT TOP 1 id * 11, '5' FROM shop ORDER BY id DESC", "1 rows"},
	{"SELECT * FROM note ORDER BY id", "int, varchar(5), tinyint: 1, a, 3; 2, none, 3; 3, none, 3; 4, 44, 5"},
	{"UPDATE sale SET price *= 1.015, qty = price WHERE id < 3", "2 rows"},
	{"UPDATE s SET s.qty = h.id + 10 FROM sale s JOIN shop h ON h.id = s.shop WHERE h.region = 'SOUTH'", "1 rows"},
	{"UPDATE sale SET qty += 1 FROM shop WHERE shop.id = sale.shop AND name = 'bern'", "1 rows"},
	{"SELECT qty, price FROM sale ORDER BY id", "smallint, decimal(10,2): 10, 10.66; 0, 0.25; 5, 3.00; 13, NULL"},
	{"UPDATE sale SET qty = (SELECT SUM(qty) FROM sale x WHERE x.id <= sale.id); SELECT qty FROM sale ORDER BY id", "smallint: 10; 10; 15; 28"},
	{"WITH north AS (SELECT id FROM shop WHERE region = 'north') DELETE s FROM sale s JOIN north ON north.id = s.shop", "3 rows"},
	{"DELETE TOP (3) FROM note", "3 rows"},
	{"INSERT shop (id, name) SELECT v, CONCAT('s', v) FROM GENERATE_SERIES(5, 104) AS g(v)", "100 rows"},
	{"INSERT shop (id, name) VALUES (200, 'a'), (1, 'b')", "error 2627"},
	{"INSERT shop (name) VALUES ('a')", "error 515"},
	{"UPDATE shop SET name = NULL", "error 515"},
	{"UPDATE shop SET id = id + 2147483647", "error 8115"},
	{"SELECT COUNT(*), MAX(id) FROM shop", "int, int: 104, 104"},
	{"INSERT note (body) VALUES ('too long')", "error 2628"},
	{"INSERT note (id) VALUES (9)", "error 544"},
	{"UPDATE note SET id = 9", "error 8102"},
	{"INSERT shop VALUES (9)", "error 213"},
	{"INSERT shop (nope) VALUES (9)", "error 207"},
	{"INSERT sale (id, qty) VALUES (9, 'x')", "error 245"},
}

func TestWrites(t *testing.T) { newWarehouse(t).check(writeExamples...) }
