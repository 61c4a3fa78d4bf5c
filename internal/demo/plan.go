package demo

import (
	"sync"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Bounds on what is kept of parsing and compiling. Each store is emptied when it is full.
const (
	maxRememberedText = 64 << 10
	maxMemoBytes      = 2 << 20
	maxPlans          = 128 // for each session
)

// memo keeps parsed batches, which all sessions share and none changes.
type memo struct {
	mu      sync.Mutex
	batches map[memoKey]*tsql.Batch
	bytes   int
}

type memoKey struct {
	text    string
	options tsql.Options
}

func (m *memo) parse(text string, options tsql.Options) (*tsql.Batch, error) {
	key := memoKey{text, options}
	m.mu.Lock()
	batch := m.batches[key]
	m.mu.Unlock()
	if batch != nil {
		return batch, nil
	}
	batch, err := tsql.Parse(text, options)
	if err != nil || len(text) > maxRememberedText {
		return batch, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes += len(text)
	if m.batches == nil || m.bytes > maxMemoBytes {
		m.batches, m.bytes = map[memoKey]*tsql.Batch{}, len(text)
	}
	m.batches[key] = batch
	return batch, nil
}

// planKey is what a compiled statement depends on, beside its variables and the catalog. A change of catalog drops all plans.
type planKey struct {
	node           tsql.Node
	who            identity
	database       int
	identityInsert int
	settings       engine.Settings
}

// plan is a compiled statement whose permissions have been checked.
type plan struct {
	*engine.Statement
	touchesTables  bool
	tables         map[*engine.Relation]*object
	variables      map[string]engine.Type
	tableVariables []*object
	running        bool // a recursive function needs a plan for each level
}

type compiler func(engine.Env) (*engine.Statement, error)

func statementCompiler(st tsql.Statement) compiler {
	return func(env engine.Env) (*engine.Statement, error) { return engine.Compile(env, st) }
}

func (p *plan) fits(f *frame) bool {
	for name, typ := range p.variables {
		if v := f.variables[name]; v == nil || v.Type != typ {
			return false
		}
	}
	for _, o := range p.tableVariables {
		if f.tables[fold(o.name)] != o {
			return false
		}
	}
	return !p.running
}

// prepare returns the plan for a node of the running batch, compiling it only if it must.
func (s *session) prepare(node tsql.Node, compile compiler) (*plan, error) {
	key := planKey{node, s.who, s.database, s.settings.identityInsert, s.settings.forEngine()}
	if p := s.plans[key]; p != nil && p.fits(s.frame) {
		return p, nil
	}
	p, err := s.scope().compile(compile)
	if err != nil || len(s.frame.text) > maxRememberedText {
		return p, err
	}
	if s.plans == nil || len(s.plans) >= maxPlans {
		s.plans = map[planKey]*plan{}
	}
	s.plans[key] = p
	return p, nil
}

func (c scope) compile(compile compiler) (*plan, error) {
	c.plan = &plan{tables: map[*engine.Relation]*object{}, variables: map[string]engine.Type{}}
	var err error
	c.plan.Statement, err = compile(engine.Env{Catalog: c, Settings: c.session.settings.forEngine(), Text: c.session.frame.text})
	return c.plan, err
}

// runPlan returns the number of rows selected or written.
func (s *session) runPlan(p *plan, sink func(row []engine.Datum) error) (int64, error) {
	conn, err := s.conn()
	if err != nil {
		return 0, err
	}
	if p.touchesTables {
		s.beginImplicitly()
	}
	p.running = true
	defer func() { p.running = false }()
	return p.Run(s.ctx, conn, sink)
}

// value runs a plan that selects one value.
func (s *session) value(node tsql.Node, compile compiler) (engine.Value, error) {
	p, err := s.prepare(node, compile)
	if err != nil {
		return engine.Value{}, err
	}
	v := engine.Value{Type: p.Columns[0].Type}
	_, err = s.runPlan(p, func(row []engine.Datum) error {
		v.Datum = row[0]
		return nil
	})
	return v, err
}

func (s *session) evaluate(e tsql.Expr) (engine.Value, error) {
	return s.value(e, func(env engine.Env) (*engine.Statement, error) { return engine.CompileExpr(env, e) })
}

func (s *session) evaluateAs(e tsql.Expr, typ engine.Type) (engine.Value, error) {
	v, err := s.evaluate(e)
	if err != nil {
		return v, err
	}
	return v.Convert(typ)
}

func (s *session) holds(condition tsql.Expr) (bool, error) {
	v, err := s.value(condition, func(env engine.Env) (*engine.Statement, error) { return engine.CompileCondition(env, condition) })
	return v.Int() == 1, err
}
