package engine

import (
	"strings"
	"testing"
)

var numberExamples = []example{
	{"SELECT 7/2, -7/2, 7%3, 1 - -1, 2147483648", "int, int, int, int, numeric(10,0): 3, -3, 1, 2, 2147483648"},
	{"SELECT 1.5*2, 1.10+2.345, 1.0/3, 10.5%3", "numeric(4,1), numeric(5,3), numeric(7,6), numeric(2,1): 3.0, 3.445, 0.333333, 1.5"},
	{"SELECT CAST(1000 AS decimal(18,2))/CAST(3 AS decimal(18,2))", "decimal(38,20): 333.33333333333333333333"},
	{"SELECT 0.1+0.2, 1e0/4, $1.5*2, CAST(10 AS money)/4", "numeric(2,1), float, money, money: 0.3, 0.25, 3.0000, 2.5000"},
	{"SELECT price*qty, price+qty, price/qty, -price FROM sale WHERE id=1", "decimal(16,2), decimal(11,2), decimal(16,8), decimal(10,2): 21.00, 12.50, 5.25000000, -10.50"},
	{"SELECT 6&3, 6|3, 6^3, ~1, ~CAST(1 AS tinyint), ~CAST(1 AS bit)", "int, int, int, int, tinyint, bit: 2, 7, 5, -2, 254, 0"},
	{"SELECT '5'+1, CAST(' 12 ' AS int), CAST(-2.9 AS int), CAST(2.5 AS decimal(2)), CAST(-2.5 AS decimal(2)), CAST($2.5 AS int)", "int, int, int, decimal(2,0), decimal(2,0), int: 6, 12, -2, 3, -3, 3"},
	{"SELECT CAST(7 AS bit), CAST('true' AS bit), CAST(0x0100 AS int), CAST(258 AS binary(3)), CAST('' AS int)", "bit, bit, int, binary(3), int: 1, 1, 256, 0x000102, 0"},
	{"SELECT TRY_CAST('x' AS int), TRY_CONVERT(tinyint, 300), TRY_CAST('1.5' AS float)", "int, tinyint, float: NULL, NULL, 1.5"},
	{"SELECT ABS(-1.5), CEILING(1.2), FLOOR(-1.2), SIGN(-3), ROUND(2.345, 2), ROUND(2.345, 2, 1), ROUND(150, -2)", "numeric(2,1), numeric(2,0), numeric(2,0), int, numeric(4,3), numeric(4,3), int: 1.5, 2, -2, -1, 2.350, 2.340, 200"},
	{"SELECT POWER(2, 10), POWER(2.0, -1), SQRT(16), LOG(8, 2), LOG10(100)", "int, numeric(38,1), float, float, float: 1024, 0.5, 4, 3, 2"},
	{"SELECT COALESCE(NULL, 1, 2.5), ISNULL(CAST(NULL AS int), 2.5), NULLIF(1, 1.0), IIF(1>2, 1, 0), CHOOSE(2, 'a', 'bc')", "numeric(2,1), int, int, int, varchar(2): 1.0, 2, NULL, 0, bc"},
	{"SELECT GREATEST(1, NULL, 2.5), LEAST('b', 'A', NULL), CASE 2 WHEN 1 THEN 1/0 WHEN 2.0 THEN 5 END", "numeric(2,1), varchar(1), int: 2.5, A, 5"},
	{"SELECT CASE WHEN RAND() BETWEEN 0 AND 1 AND NEWID()<>NEWID() AND CHECKSUM('a')=CHECKSUM('A') THEN 1 END", "int: 1"},
	{"SELECT 1/0", "error 8134"},
	{"SELECT price/(qty-2) FROM sale", "error 8134"},
	{"SELECT 1%(id-1) FROM sale", "error 8134"},
	{"SELECT 2147483647+id FROM sale", "error 8115"},
	{"SELECT CAST(9223372036854775807 AS bigint)+id FROM sale", "error 8115"},
	{"SELECT CAST(100 AS decimal(3,1))", "error 8115"},
	{"SELECT CAST('x' AS int)", "error 245"},
	{"SELECT CAST('1.5' AS int)", "error 245"},
	{"SELECT CAST('x' AS decimal)", "error 8114"},
	{"SELECT 'a'-'b'", "error 8117"},
	{"SELECT SQRT(-1)", "error 3623"},
	{"SELECT CAST(sold AS int) FROM sale", "error 529"},
}

var stringExamples = []example{
	{"SELECT 'a'+N'é', 'a'+NULL, 'it''s', CAST('ab' AS char(3))+'|', CAST('abc' AS varchar(2)), CAST(1 AS varchar)", "nvarchar(2), varchar(2), varchar(4), varchar(4), varchar(2), varchar(30): aé, NULL, it's, ab |, ab, 1"},
	{"SELECT LEN('ab  '), DATALENGTH(N'ab '), LEN(N'😀'), UPPER(N'æb'), REVERSE('abc'), LEN(123)", "int, int, int, nvarchar(2), varchar(3), int: 2, 6, 2, ÆB, cba, 3"},
	{"SELECT LEFT('abc', 2), RIGHT('abc', 5), SUBSTRING(N'æøå', 0, 3), SUBSTRING(0x010203, 2, 1)", "varchar(2), varchar(3), nvarchar(3), varbinary(1): ab, abc, æø, 0x02"},
	{"SELECT LTRIM(' a'), RTRIM('a '), TRIM('x' FROM 'xax')", "varchar(2), varchar(2), varchar(3): a, a, a"},
	{"SELECT CHARINDEX('B', 'abcb'), CHARINDEX('b', 'abcb', 3), CHARINDEX('z', 'a'), PATINDEX('%[0-9]%', 'ab1'), PATINDEX('b%', 'ab')", "int, int, int, int, int: 2, 4, 0, 3, 0"},
	{"SELECT REPLACE('aBab', 'b', '--'), STUFF('abcd', 2, 2, 'X'), REPLICATE('ab', 2), TRANSLATE('abc', 'ab', 'xy')", "varchar(8000), varchar(8000), varchar(8000), varchar(8000): a--a--, aXd, abab, xyc"},
	{"SELECT CONCAT('a', 1, N'b'), CONCAT_WS('-', 'a', NULL, 'b'), QUOTENAME('a]b'), PARSENAME('d.s.o', 2)", "nvarchar(14), varchar(8000), nvarchar(258), nvarchar(128): a1b, a-b, [a]]b], s"},
	{"SELECT ASCII('A'), UNICODE(N'€'), CHAR(65), NCHAR(8364), STR(1.25, 5, 1), ISNUMERIC('1e3'), ISDATE('20240230')", "int, int, char(1), nchar(1), varchar(8000), int, int: 65, 8364, A, €,   1.3, 1, 0"},
	{"SELECT CAST(N'Ωé' AS varchar(2)), CAST(1.50 AS varchar(9)), CAST(1234567e0 AS varchar(20)), CONVERT(varchar(20), $1234567.891, 1)", "varchar(2), varchar(9), varchar(20), varchar(20): ?é, 1.50, 1.23457e+006, 1,234,567.89"},
	{"SELECT CONVERT(varchar(9), 0xAB01, 1), CONVERT(varbinary(2), 'AB01', 2), CAST(N'a' AS varbinary(4)), 0x01+0x00, HASHBYTES('MD5', 'a')", "varchar(9), varbinary(2), varbinary(4), varbinary(2), varbinary(8000): 0xAB01, 0xAB01, 0x6100, 0x0100, 0x0CC175B9C0F1B6A831C399E269772661"},
	{"SELECT CAST(CAST('0a0b0c0d-0102-0304-0506-0708090a0b0c' AS uniqueidentifier) AS binary(16))", "binary(16): 0x0D0C0B0A0201040305060708090A0B0C"},
	{`SELECT JSON_VALUE('{"a":[1,{"b":"x"}]}', '$.a[1].b'), JSON_VALUE('{"a":[]}', '$.a'), ISJSON('{')`, "nvarchar(4000), nvarchar(4000), int: x, NULL, 0"},
	{"SELECT IIF('a'='A ', 1, 0), IIF(N'Æ'=N'æ', 1, 0), IIF('a'='A' COLLATE Latin1_General_CS_AS, 1, 0), IIF('a'<'B', 1, 0)", "int, int, int, int: 1, 1, 0, 1"},
	{"SELECT IIF('abc' LIKE 'A_[b-d]', 1, 0), IIF('a.c' LIKE 'a[^.]c', 1, 0), IIF('5%' LIKE '5!%' ESCAPE '!', 1, 0), IIF('ab ' LIKE 'ab', 1, 0), IIF('a*' LIKE 'a*', 1, 0), IIF('[' LIKE '[[]', 1, 0)", "int, int, int, int, int, int: 1, 0, 1, 1, 1, 1"},
	{"SELECT LEFT('a', -1)", "error 537"},
	{"SELECT LEN('a', 'b')", "error 174"},
	{"SELECT CAST('x' AS uniqueidentifier)", "error 8169"},
}

var dateExamples = []example{
	{"SELECT CAST('20240105 13:14:15.998' AS datetime), CAST('2024-01-05T23:59:59.999' AS datetime), CAST('1/5/2024 1:02 PM' AS smalldatetime), CAST('Jan 5, 2024' AS date)", "datetime, datetime, smalldatetime, date: 2024-01-05 13:14:15.997, 2024-01-06, 2024-01-05 13:02:00, 2024-01-05"},
	{"SELECT CAST('2024-01-05 01:02:03.456' AS datetime2(2)), CAST('01:02:03' AS time(0)), CAST('2024-01-05 01:00 -05:30' AS datetimeoffset(0))", "datetime2(2), time(0), datetimeoffset(0): 2024-01-05 01:02:03.46, 1900-01-01 01:02:03, 2024-01-05 01:00:00 -05:30"},
	{"SELECT CONVERT(date, '05/01/2024', 103), CAST(1.5 AS datetime), CAST('20240105' AS datetime)-1, CAST(CAST('19000103' AS datetime) AS int)", "date, datetime, datetime, int: 2024-01-05, 1900-01-02 12:00:00, 2024-01-04, 2"},
	{"SELECT CAST(d AS varchar), CONVERT(char(8), d, 112), CONVERT(varchar, d, 121), CONVERT(varchar, d, 126), CONVERT(varchar, d, 1), CONVERT(char(7), d, 120) FROM (SELECT CAST('20240105 13:04:05.127' AS datetime) d) t",
		"varchar(30), char(8), varchar(30), varchar(30), varchar(30), char(7): Jan  5 2024  1:04PM, 20240105, 2024-01-05 13:04:05.127, 2024-01-05T13:04:05.127, 01/05/24, 2024-01"},
	{"SELECT DATEADD(month, 1, sold), DATEADD(day, -31, sold), EOMONTH(sold, 1), DATETRUNC(quarter, sold), DATETRUNC(week, sold) FROM sale WHERE id=2", "date, date, date, date, date: 2024-02-29, 2023-12-31, 2024-02-29, 2024-01-01, 2024-01-28"},
	{"SELECT YEAR(sold), DATEPART(qq, sold), DATEPART(week, sold), DATEPART(dw, sold), DATEPART(dy, sold), DATENAME(month, sold), DATENAME(weekday, sold) FROM sale WHERE id=3", "int, int, int, int, int, nvarchar(30), nvarchar(30): 2024, 1, 9, 5, 60, February, Thursday"},
	{"SELECT DATEPART(hour, '13:14:15.678'), DATEPART(minute, '13:14:15.678'), DATEPART(second, '13:14:15.678'), DATEPART(ms, '13:14:15.678')", "int, int, int, int: 13, 14, 15, 678"},
	{"SELECT DATEDIFF(year, '20231231', '20240101'), DATEDIFF(week, '20240106', '20240107'), DATEDIFF(hour, '10:59', '11:00'), DATEDIFF_BIG(ms, '20000101', '20240101'), DATEADD(month, DATEDIFF(month, 0, '20240229'), 0)", "int, int, int, bigint, datetime: 1, 1, 1, 757382400000, 2024-02-01"},
	{"SELECT DATEFROMPARTS(2024, 2, 29), DATETIME2FROMPARTS(2024, 1, 2, 3, 4, 5, 6, 1), SWITCHOFFSET(CAST('2024-01-05 01:00 +01:00' AS datetimeoffset), '-01:00')", "date, datetime2(1), datetimeoffset(7): 2024-02-29, 2024-01-02 03:04:05.6, 2024-01-04 23:00:00 -01:00"},
	{"SELECT IIF(CAST('2024-01-05 01:00 +01:00' AS datetimeoffset)='2024-01-05 00:00 +00:00', 1, 0), IIF(GETDATE()=CURRENT_TIMESTAMP AND GETUTCDATE()>'2024', 1, 0)", "int, int: 1, 1"},
	{"SELECT TOP 0 GETDATE(), SYSDATETIME(), SYSDATETIMEOFFSET(), NEWID()", "datetime, datetime2(7), datetimeoffset(7), uniqueidentifier: "},
	{"SELECT CAST('20240230' AS date)", "error 241"},
	{"SELECT CAST('17000101' AS datetime)", "error 242"},
	{"SELECT DATEADD(year, 9000, sold) FROM sale", "error 517"},
	{"SELECT DATEADD(hour, 1, sold) FROM sale", "error 9810"},
	{"SELECT DATEDIFF(ms, '20000101', '20240101')", "error 535"},
	{"SELECT DATEFROMPARTS(2023, 2, 29)", "error 289"},
}

func TestNumbers(t *testing.T) { newWarehouse(t).check(numberExamples...) }
func TestStrings(t *testing.T) { newWarehouse(t).check(stringExamples...) }
func TestDates(t *testing.T)   { newWarehouse(t).check(dateExamples...) }

func TestValuesPastTheLimitsAreRefused(t *testing.T) {
	newWarehouse(t).check(
		example{"SELECT 12345678901234567890", "error 8115"},
		example{"SELECT CAST(9000000000000000000 AS decimal(38))*id FROM sale", "error 8115"},
		example{"SELECT REPLICATE(CAST('x' AS varchar(max)), 2000000000)", "error 7119"},
		example{"SELECT " + strings.Repeat("NULLIF(", 40) + "id" + strings.Repeat(", 1.5)", 40) + " FROM shop", "error 8623"})
}

func TestSettings(t *testing.T) {
	w := newWarehouse(t)
	w.settings = Settings{DateFirst: 1, RowCount: 2, DayFirst: true}
	w.check(
		example{"SELECT DATEPART(dw, '20240107'), DATEPART(week, '20240107'), CAST('5/1/2024' AS date)", "int, int, date: 7, 1, 2024-01-05"},
		example{"SELECT id FROM sale ORDER BY id", "int: 1; 2"},
		example{"DELETE sale", "2 rows"})
}
