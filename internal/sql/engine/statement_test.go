package engine

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

func TestVariablesAreReadOnEveryRun(t *testing.T) {
	w := newWarehouse(t)
	w.variables["@id"] = &Value{Type: Integer}
	s := w.compile("SELECT name FROM shop WHERE id = @id")
	for id, want := range map[int64]string{2: "Bern", 3: "cork", 9: "NULL"} {
		w.variables["@id"].Datum = Int(id)
		if got, err := s.Value(t.Context(), w.conn); err != nil || got.String() != want {
			t.Errorf("shop %d = %v, %v; want %s", id, got, err, want)
		}
	}
}

func TestSelectAssigns(t *testing.T) {
	w := newWarehouse(t)
	w.variables["@s"] = &Value{VarChar(3), Text("")}
	w.check(
		example{"SELECT @s = @s + CAST(id AS char(1)) FROM shop; SELECT @s", "varchar(3): 123"},
		example{"SELECT @s = name FROM shop ORDER BY id; SELECT @s", "varchar(3): Der"},
		example{"SELECT @s += name FROM shop ORDER BY name", "error 40517"},
		example{"SELECT @s = name, id FROM shop", "error 141"})
}

func TestExpressionsConditionsAndAssignments(t *testing.T) {
	w := newWarehouse(t)
	w.variables["@n"] = &Value{Decimal(4, 1), Int(15)}
	batch := w.parse("IF EXISTS (SELECT 1 FROM shop) PRINT @n * 2 IF @n > NULL SET @n += 0.26")
	first, second := batch[0].(*tsql.If), batch[1].(*tsql.If)
	set := second.Then.(*tsql.SetVariable)
	for want, s := range map[string]*Statement{
		"1":   must(CompileCondition(w.env(""), first.Condition)),
		"0":   must(CompileCondition(w.env(""), second.Condition)),
		"3.0": must(CompileExpr(w.env(""), first.Then.(*tsql.Print).Value)),
		"1.8": must(CompileAssignment(w.env(""), set.Name, set.Op, set.Value)),
	} {
		if got, err := s.Value(t.Context(), w.conn); err != nil || got.String() != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
}

func TestSelectInto(t *testing.T) {
	w := newWarehouse(t)
	w.check(example{"CREATE TABLE twice (price decimal(12,2))", ""})
	s := must(CompileInto(w.env(""), w.parse("SELECT price * 2 AS price INTO twice FROM sale")[0].(*tsql.SelectStatement), w.relations["twice"]))
	if n, err := s.Run(t.Context(), w.conn, nil); n != 4 || err != nil {
		t.Fatalf("wrote %d rows, %v", n, err)
	}
	w.check(example{"SELECT SUM(price) FROM twice", "decimal(38,2): 27.50"})
}

func TestCallerFunctionMayUseTheConnection(t *testing.T) {
	w := newWarehouse(t)
	w.variables["@id"] = &Value{Type: Integer}
	inner := w.compile("SELECT UPPER(name) FROM shop WHERE id = @id")
	w.functions["shop_name"] = &Function{Type: NVarChar(20), Params: []Type{Integer}, Call: func(args []Value) (Datum, error) {
		*w.variables["@id"] = args[0]
		v, err := inner.Value(t.Context(), w.conn)
		return v.Datum, err
	}}
	w.check(example{"SELECT LOWER(dbo.shop_name('2')), dbo.shop_name(shop) FROM sale WHERE id > 2", "nvarchar(20), nvarchar(20): bern, BERN; bern, CORK"})
}

func TestRelationFromSQL(t *testing.T) {
	w := newWarehouse(t)
	w.relations["after"] = &Relation{
		SQL:     `SELECT id, '?1' AS mark, 7 AS secret FROM shop WHERE id > ?1`,
		Params:  []Column{{Type: Integer}},
		Columns: []Column{{Name: "id", Type: Integer}, {Name: "mark", Type: VarChar(2)}, {Name: "secret", Type: Integer, Hidden: true}},
	}
	w.check(example{"SELECT *, secret + 1 FROM dbo.after(1 + 2)", "int, varchar(2), int: 4, ?1, 8"})
}

func TestAuthorizeSeesColumns(t *testing.T) {
	w := newWarehouse(t)
	var got []Access
	w.relations["sale"].Authorize = func(a Access) error { got = append(got, a); return nil }
	w.relations["note"].Authorize = func(Access) error { return Errorf(230, "denied") }
	w.check(
		example{"UPDATE sale SET QTY = 1 WHERE price > (SELECT COUNT(*) FROM sale)", "1 rows"},
		example{"SELECT 1 WHERE EXISTS (SELECT 1 FROM note)", "error 230"})
	if want := []Access{{"UPDATE", []string{"price"}, []string{"qty"}}, {Verb: "SELECT"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("accesses = %v, want %v", got, want)
	}
}

func TestScanIsToldBoundsAndOrder(t *testing.T) {
	w := newWarehouse(t)
	var scans []Scan
	var cursor *series
	w.relations["events"] = &Relation{Columns: []Column{{Name: "n", Type: Integer}}, Key: "n", KeyOrdered: true, Scan: func(s Scan) (Cursor, error) {
		scans = append(scans, s)
		if cursor = (&series{next: max(s.Low, 1), stop: min(s.High, 1000), step: 1}); s.Descending {
			cursor.next, cursor.stop, cursor.step = cursor.stop, cursor.next, -1
		}
		return cursor, nil
	}}
	w.check(example{"SELECT TOP 2 * FROM events WHERE n < 500 ORDER BY n DESC", "int: 499; 498"})
	if want := []Scan{{Low: math.MinInt64, High: 500, Descending: true}}; !reflect.DeepEqual(scans, want) || cursor.current < 497 {
		t.Errorf("scans = %v down to %d, want %v down to 498", scans, cursor.current, want)
	}
	scans = nil
	w.check(example{"SELECT COUNT(*) FROM events a JOIN events b ON a.n + 0 = b.n * 2 WHERE a.n BETWEEN 3 AND 8", "int: 3"})
	if len(scans) != 2 {
		t.Errorf("a join scanned %d times, want once for each side", len(scans))
	}
	w.check(example{"SELECT n FROM events WHERE n = 3 OR n > 999 OR n = 2.5", "int: 3; 1000"})
}

func TestScanIsToldTheTextToLookUp(t *testing.T) {
	w := newWarehouse(t)
	var asked []string
	w.relations["towns"] = &Relation{Columns: []Column{{Name: "name", Type: SysName}}, TextKey: "name", Scan: func(s Scan) (Cursor, error) {
		asked = append(asked, s.Text.Text())
		return Rows([]Datum{Text("BERN")}), nil
	}}
	w.check(example{"SELECT id FROM shop h WHERE id IN (2, 3) AND EXISTS (SELECT 1 FROM towns t WHERE t.name = h.name)", "int: 2"})
	if want := []string{"Bern", "cork"}; !slices.Equal(asked, want) {
		t.Errorf("looked up %q, want %q", asked, want)
	}
}

func TestCancelAfterTheFirstRow(t *testing.T) {
	w := newWarehouse(t)
	s := w.compile("SELECT value FROM GENERATE_SERIES(1, CAST(9e17 AS bigint)) WHERE value * 2 = 2")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if n, err := s.Run(ctx, w.conn, func([]Datum) error { cancel(); return nil }); n != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d rows, %v; want 1 and a cancellation", n, err)
	}
	w.check(example{"SELECT COUNT(*) FROM shop", "int: 4"})
}

func TestErrorsCarryClassAndLine(t *testing.T) {
	w := newWarehouse(t)
	for text, want := range map[string]Error{
		"SELECT id,\n\n nope FROM shop":            {207, 16, 3, "Invalid column name 'nope'."},
		"SELECT 1\nSELECT\n1/0":                    {8134, 16, 2, "Divide by zero error encountered."},
		"SELECT 1\nOPTION (USE HINT ('x'))":        {10715, 15, 2, "'x' is not a valid hint."},
		"DELETE shop OUTPUT deleted.id":            {NumberUnsupported, 16, 1, "not supported: OUTPUT"},
		"\nINSERT shop (id, name) VALUES (1, 'a')": {2627, 14, 2, "Violation of PRIMARY KEY constraint. Cannot insert duplicate key in object 'shop'."},
	} {
		_, err := w.run(text)
		if got, ok := errors.AsType[*Error](err); !ok || *got != want {
			t.Errorf("%q: got %#v, want %#v", text, err, want)
		}
	}
}

func TestCallersTriggersAndConstraints(t *testing.T) {
	w := newWarehouse(t)
	var deleted []int64
	rows := 0
	w.conn.OnChange(func(c Change) { rows += c.Rows })
	err := errors.Join(
		w.conn.Define("record", func(args []Datum) (Datum, error) { deleted = append(deleted, args[0].Int()); return Datum{}, nil }),
		w.conn.Script(t.Context(), `PRAGMA foreign_keys = ON; CREATE TABLE lease (shop REFERENCES shop); INSERT INTO lease VALUES (1);
			CREATE TRIGGER gone AFTER DELETE ON sale BEGIN SELECT record(old.id); END`))
	if err != nil {
		t.Fatal(err)
	}
	w.check(example{"DELETE sale WHERE shop = 1", "2 rows"})
	if !slices.Equal(deleted, []int64{1, 2}) || rows != -1 {
		t.Errorf("deleted %v, for a net %d rows; want [1 2] and -1", deleted, rows)
	}
	w.check(example{"DELETE shop WHERE id = 1", "error 547"})
}

func TestValuesSurviveTheWireAndStorage(t *testing.T) {
	w := newWarehouse(t)
	for declared, text := range map[string]string{
		"bit": "1", "tinyint": "255", "bigint": "-9223372036854775808", "money": "-1.2345", "decimal(9,2)": "-0.05",
		"decimal(38,20)": "123456789012345678.5", "real": "0.1", "float": "0.1", "nchar(3)": "é", "varchar(max)": "", "varbinary(4)": "",
		"uniqueidentifier": "0a0b0c0d-0102-0304-0506-0708090a0b0c", "date": "0001-01-01", "time(3)": "23:59:59.999", "smalldatetime": "2079-06-06 23:59",
		"datetime": "1753-01-01 00:00:00.007", "datetime2": "9999-12-31 23:59:59.9999999", "datetimeoffset(1)": "2024-01-05 01:00:00.5 -03:30",
	} {
		want, err := must(CompileExpr(w.env(""), must(tsql.ParseExpr("CAST('"+text+"' AS "+declared+")", tsql.Options{})))).Value(t.Context(), w.conn)
		if err != nil {
			t.Fatalf("%s: %v", declared, err)
		}
		columns := must(tds.ParseColumns(NewEncoder([]Column{{Type: want.Type}}).AppendMetadata(nil, tds.Dialect{}), tds.Dialect{}))
		if got, err := ValueFromTDS(columns[0].Type, want.TDS()); err != nil || got != want {
			t.Errorf("%s from the wire = %#v, %v; want %#v", declared, got, err, want)
		}
		var bound Datum
		if err := w.conn.Query(t.Context(), "SELECT ?", []Datum{want.Datum}, func(row []Datum) error { bound = row[0]; return nil }); err != nil || bound != want.Datum {
			t.Errorf("%s as a parameter = %#v, %v; want %#v", declared, bound, err, want.Datum)
		}
	}
}

func BenchmarkCompileAndRunOneRow(b *testing.B) {
	w := newWarehouse(b)
	w.functions["db_id"] = &Function{Type: Integer, Call: func([]Value) (Datum, error) { return Int(5), nil }}
	w.relations["dm_db_log_stats"] = &Relation{
		Columns: []Column{{Name: "database_id", Type: Integer}, {Name: "log_end_lsn", Type: NVarChar(24)}},
		Scan:    func(s Scan) (Cursor, error) { return Rows([]Datum{s.Args[0].Datum, Text("1:2:3")}), nil },
	}
	statement := w.parse("SELECT log_end_lsn FROM sys.dm_db_log_stats(DB_ID())")[0]
	for b.Loop() {
		must(must(Compile(w.env(""), statement)).Value(b.Context(), w.conn))
	}
}

const millionSales = `INSERT sale SELECT v, v % 4 + 1, v % 10, v % 1000 / 4.0, DATEADD(day, v % 700, CAST('20230101' AS date)) FROM GENERATE_SERIES(5, 1000000) g(v)`

func BenchmarkInsertMillion(b *testing.B) {
	for b.Loop() {
		must(newWarehouse(b).run(millionSales))
	}
}

func BenchmarkGroupMillion(b *testing.B) {
	w := newWarehouse(b)
	must(w.run(millionSales))
	for name, text := range map[string]string{
		"integer": "SELECT shop, SUM(qty * price) FROM sale GROUP BY shop",
		"year":    "SELECT YEAR(sold), SUM(price) FROM sale GROUP BY YEAR(sold)",
		"joined":  "SELECT region, SUM(qty * price) FROM sale JOIN shop ON shop.id = sale.shop GROUP BY region",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(w.run(text))
			}
		})
	}
}

// Value runs a statement that selects one value.
func (s *Statement) Value(ctx context.Context, c *Conn) (Value, error) {
	v := Value{Type: s.Columns[0].Type}
	_, err := s.Run(ctx, c, func(row []Datum) error {
		v.Datum = row[0]
		return nil
	})
	return v, err
}
