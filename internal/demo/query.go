package demo

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

func (s *session) query(st *tsql.SelectStatement) error {
	if into := intoOf(st.Query); into != nil {
		return s.selectInto(st, into.Name)
	}
	for {
		p, err := s.prepare(st, statementCompiler(st))
		if err != nil {
			return err
		}
		if len(p.Assigns) > 0 {
			return s.selectVariables(p)
		}
		result := s.newResult(p.Columns)
		var rows int64
		if !s.settings.on(optionFormatOnly) {
			rows, err = s.runPlan(p, result.add)
		}
		// Another session may have dropped a table between our compiling and SQLite's reading.
		if compiledIn := s.world; err != nil && !result.started && s.refresh() == nil && s.world != compiledIn && !s.movesControl(err) {
			continue
		}
		if result.start(); err == nil {
			s.counted(tds.CommandSelect, rows, true)
		}
		return err
	}
}

func intoOf(body tsql.QueryBody) *tsql.Table {
	switch body := body.(type) {
	case *tsql.Query:
		return intoOf(body.Body)
	case *tsql.SetOperation:
		return intoOf(body.Arms[0])
	case *tsql.Select:
		return body.Into
	}
	return nil
}

func (s *session) selectVariables(p *plan) error {
	rows, err := s.runPlan(p, func(row []engine.Datum) error {
		for i, name := range p.Assigns {
			s.frame.variables[fold(name)].Datum = row[i]
		}
		return nil
	})
	if err == nil {
		s.counted(tds.CommandSelect, rows, false)
	}
	return err
}

func (s *session) selectInto(st *tsql.SelectStatement, name tsql.ObjectName) error {
	if s.settings.on(optionFormatOnly) {
		return nil
	}
	var rows int64
	err := s.defineTable(name, func() error {
		source, err := s.scope().compile(statementCompiler(st))
		if err != nil {
			return err
		}
		table, err := s.createTableLike(name, source.Columns)
		if err != nil {
			return err
		}
		p, err := s.scope().compile(func(env engine.Env) (*engine.Statement, error) {
			target, err := env.Catalog.(scope).relation(table, s.rightsOver(table))
			if err != nil {
				return nil, err
			}
			return engine.CompileInto(env, st, target)
		})
		if err == nil {
			rows, err = s.runChange(p)
		}
		return err
	})
	if err == nil {
		s.counted(tds.CommandInsert, rows, false)
	}
	return err
}

var commands = map[string]uint16{"INSERT": tds.CommandInsert, "UPDATE": tds.CommandUpdate, "DELETE": tds.CommandDelete}

// modify runs an INSERT, an UPDATE or a DELETE.
func (s *session) modify(node tsql.Node, compile compiler) error {
	p, err := s.prepare(node, compile)
	if err != nil || s.settings.on(optionFormatOnly) {
		return err
	}
	table := p.tables[p.Target]
	if !table.isVariable() {
		s.beginImplicitly()
	}
	var rows int64
	err = s.write(s.lasts(table.name), func() (err error) {
		if p, err = s.prepare(node, compile); err == nil { // the catalog may have changed during the wait for the turn
			rows, err = s.runChange(p)
		}
		return err
	})
	if err == nil {
		s.counted(commands[p.Verb], rows, false)
	}
	return err
}

func (s *session) runChange(p *plan) (rows int64, err error) {
	table := p.tables[p.Target]
	err = s.changeRows(table, p.Verb, func() (err error) {
		rows, err = s.runPlan(p, nil)
		return err
	})
	if err == nil && p.Target.IdentityInsert {
		err = s.skipUsedIdentities(table)
	}
	return rows, err
}

// skipUsedIdentities moves an identity column past the values that were inserted by hand.
func (s *session) skipUsedIdentities(table *object) error {
	c := table.identityColumn()
	furthest := "max"
	if c.identity.Increment < 0 {
		furthest = "min"
	}
	used, err := s.storedValue("SELECT " + furthest + "(" + storedColumn(c.id) + ") FROM " + table.file() + table.stored())
	if steps := (used.Int()-c.identity.Seed)/c.identity.Increment + 1; !used.IsNull() && steps > table.counters.identities.Load() {
		table.counters.identities.Store(steps)
	}
	return err
}

// capture collects rows in the place of the client.
type capture struct {
	columns []engine.Column
	rows    [][]engine.Datum
}

func (c *capture) add(row []engine.Datum) error {
	c.rows = append(c.rows, appended(nil, row...))
	return nil
}

func (s *session) insertExec(st *tsql.Insert) error {
	var captured capture
	outer := s.frame.capture
	s.frame.capture = &captured
	err := s.exec(st.Exec)
	s.frame.capture = outer
	if err != nil || captured.columns == nil {
		return err
	}
	if err := s.refresh(); err != nil {
		return err
	}
	return s.insertRows(st.Target, st.Columns, &captured)
}

// insertRows inserts rows that are in memory, through a table variable that no batch can name.
func (s *session) insertRows(target tsql.TableSource, columns []string, from *capture) error {
	source := &object{database: tempdbID, schema: dboSchemaID, name: "@ rows", kind: kindView}
	source.system = &systemView{rows: func(q *scan) { q.found = from.rows }}
	for i, c := range from.columns {
		source.columns = append(source.columns, &column{id: i + 1, name: storedColumn(i), typ: c.Type, nullable: true})
	}
	tables := s.frame.tables
	s.frame.tables = with(tables, source.name, source)
	defer func() { s.frame.tables = tables }()
	insert := &tsql.Insert{Target: target, Columns: columns, Query: &tsql.Query{Body: &tsql.Select{
		Items: []*tsql.SelectItem{{Expr: &tsql.Star{}}},
		From:  []tsql.TableSource{&tsql.Table{Name: tsql.ObjectName{Object: source.name}, IsVariable: true}},
	}}}
	defer clear(s.plans) // the plan would keep the rows alive
	return s.modify(insert, statementCompiler(insert))
}

// result is a result set on its way to the client, or to an INSERT .. EXEC.
type result struct {
	session *session
	columns []engine.Column
	started bool
}

func (s *session) newResult(columns []engine.Column) *result {
	return &result{session: s, columns: columns}
}

func (r *result) start() {
	switch s := r.session; {
	case r.started:
	case s.frame.capture != nil:
		s.frame.capture.columns = r.columns
	default:
		s.reply.columns(r.columns)
	}
	r.started = true
}

func (r *result) add(row []engine.Datum) error {
	r.start()
	s := r.session
	if s.frame.capture != nil {
		return s.frame.capture.add(row)
	}
	for i, c := range r.columns {
		if c.Type.Length == engine.Max && s.settings.textSize > 0 && 2*len(row[i].Text()) > s.settings.textSize {
			row[i] = cut(engine.Value{Type: c.Type, Datum: row[i]}, s.settings.textSize)
		}
	}
	return s.reply.row(row)
}

// cut shortens a large value to TEXTSIZE bytes on the wire.
func cut(v engine.Value, size int) engine.Datum {
	if !isString(v.Type) {
		return engine.Blob(v.Bytes()[:min(size, len(v.Text()))])
	}
	if strings.HasPrefix(v.Type.Name(), "n") {
		size /= 2
	}
	characters := []rune(v.Text())
	return text(string(characters[:min(size, len(characters))]))
}

func (s *session) sendRows(columns []engine.Column, rows [][]engine.Datum) error {
	result := s.newResult(columns)
	result.start()
	for _, row := range rows {
		if err := result.add(row); err != nil {
			return err
		}
	}
	return nil
}
