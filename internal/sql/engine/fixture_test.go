package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const schema = `
CREATE TABLE shop (id int NOT NULL PRIMARY KEY, name nvarchar(20) NOT NULL, region varchar(10))
CREATE TABLE sale (id int NOT NULL PRIMARY KEY, shop int, qty smallint, price decimal(10,2), sold date)
CREATE TABLE note (id int IDENTITY, body varchar(5) DEFAULT 'none', stars tinyint NOT NULL DEFAULT 1 + 2)
INSERT shop VALUES (1, N'Ærø', 'North'), (2, N'Bern', 'NORTH '), (3, N'cork', 'south'), (4, N'Derby', NULL)
INSERT sale VALUES (1, 1, 2, 10.50, '2024-01-05'), (2, 1, 1, 0.25, '2024-01-31'), (3, 2, 4, 3, '2024-02-29'), (4, 3, NULL, NULL, NULL)`

// warehouse is a small Catalog over an in-memory database.
type warehouse struct {
	tb        testing.TB
	conn      *Conn
	relations map[string]*Relation
	functions map[string]*Function
	variables map[string]*Value
	settings  Settings
}

func newWarehouse(tb testing.TB) *warehouse {
	tb.Helper()
	conn, err := Open(":memory:")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := conn.Close(); err != nil {
			tb.Error(err)
		}
	})
	w := &warehouse{tb: tb, conn: conn, relations: map[string]*Relation{}, functions: map[string]*Function{}, variables: map[string]*Value{}}
	if _, err := w.run(schema); err != nil {
		tb.Fatal(err)
	}
	return w
}

func (w *warehouse) Relation(ref Reference) (*Relation, error) {
	return w.relations[strings.ToLower(ref.Name.Object)], nil
}

func (w *warehouse) Function(name tsql.ObjectName, _ []Value) (*Function, error) {
	return w.functions[strings.ToLower(name.Object)], nil
}

func (w *warehouse) Variable(name string) (*Function, error) {
	v := w.variables[name]
	if v == nil {
		return nil, nil
	}
	return &Function{Type: v.Type, Call: func([]Value) (Datum, error) { return v.Datum, nil }}, nil
}

func (w *warehouse) parse(text string) []tsql.Statement {
	w.tb.Helper()
	batch, err := tsql.Parse(text, tsql.Options{})
	if err != nil {
		w.tb.Fatalf("%.200s: %v", text, err)
	}
	return batch.Statements
}

func (w *warehouse) env(text string) Env { return Env{Catalog: w, Settings: w.settings, Text: text} }

func (w *warehouse) compile(text string) *Statement {
	w.tb.Helper()
	s, err := Compile(w.env(text), w.parse(text)[0])
	if err != nil {
		w.tb.Fatal(err)
	}
	return s
}

// run executes a batch, and describes its last result as "type, type: value, value; value, value" or "n rows".
func (w *warehouse) run(text string) (result string, err error) {
	w.tb.Helper()
	for _, statement := range w.parse(text) {
		switch s := statement.(type) {
		case *tsql.CreateTable:
			err = w.createTable(s)
		case *tsql.CreateView:
			w.relations[s.Name.Object] = &Relation{Query: s.Query}
		case *tsql.CreateFunction:
			w.relations[s.Name.Object] = &Relation{Query: s.Query, Params: mapSlice(s.Parameters, func(p *tsql.Parameter) Column {
				return Column{Name: p.Name, Type: must(DeclaredType(p.Type)), Default: p.Default}
			})}
		default:
			result, err = w.execute(w.env(text), s)
		}
		if err != nil {
			return "", err
		}
	}
	return result, nil
}

func (w *warehouse) createTable(s *tsql.CreateTable) error {
	r := &Relation{Name: s.Name.Object, Table: QuoteName(s.Name.Object)}
	var definitions []string
	for _, def := range s.Def.Columns {
		column := Column{Name: def.Name, Type: must(DeclaredType(def.Type)), NotNull: def.NotNull, Default: def.Default, Collation: def.Collation}
		if last := int64(0); def.Identity != nil {
			column.Identity = func() (int64, error) { last++; return last, nil }
		}
		definition := column.stored() + " " + column.Type.Declaration()
		if len(def.Constraints) > 0 {
			definition += " " + def.Constraints[0].Kind
		}
		r.Columns, definitions = append(r.Columns, column), append(definitions, definition)
	}
	w.relations[r.Name] = r
	return w.conn.Script(w.tb.Context(), "CREATE TABLE "+r.Table+" ("+strings.Join(definitions, ",")+")")
}

func (w *warehouse) execute(env Env, statement tsql.Statement) (string, error) {
	s, err := Compile(env, statement)
	if err != nil {
		return "", err
	}
	var rows []string
	encoder := NewEncoder(s.Columns)
	n, err := s.Run(w.tb.Context(), w.conn, func(row []Datum) error {
		cells := make([]string, len(row))
		for i, d := range row {
			v := Value{s.Columns[i].Type, d}
			if cells[i] = strings.TrimSuffix(v.TDS().String(), " 00:00:00"); s.Assigns != nil {
				*w.variables[s.Assigns[i]] = v
			}
		}
		rows = append(rows, strings.Join(cells, ", "))
		_, err := encoder.AppendRow(nil, row)
		return err
	})
	if s.Target != nil {
		return fmt.Sprint(n, " rows"), err
	}
	types := mapSlice(s.Columns, func(c Column) string { return c.Type.String() })
	return strings.Join(types, ", ") + ": " + strings.Join(rows, "; "), err
}

// example is a batch with its result as run describes it, or "error N".
type example struct{ sql, want string }

func (w *warehouse) check(examples ...example) {
	w.tb.Helper()
	for _, e := range examples {
		got, err := w.run(e.sql)
		if failure, ok := errors.AsType[*Error](err); ok {
			got = fmt.Sprint("error ", failure.Number)
		}
		if got != e.want {
			w.tb.Errorf("%.300s\n got %s (%v)\nwant %s", e.sql, got, err, e.want)
		}
	}
}
