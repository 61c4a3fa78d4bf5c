package demo

import (
	"errors"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

var longText = engine.NVarChar(engine.Max)

func parameterType(p *tsql.Parameter) (engine.Type, error) {
	if p.Type == nil || p.ReadOnly {
		return engine.Type{}, engine.Unsupported("table-valued parameters")
	}
	return engine.DeclaredType(p.Type)
}

// declareAll makes the frame's variables, which exist even if control never passes their DECLARE.
func (s *session) declareAll(statements []tsql.Statement) error {
	for _, st := range statements {
		var err error
		switch st := st.(type) {
		case *tsql.Declare:
			if err := s.fail(s.declare(st), st); err != nil {
				return err
			}
		case *tsql.Block:
			err = s.declareAll(st.Statements)
		case *tsql.If:
			err = s.declareAll([]tsql.Statement{st.Then, st.Else})
		case *tsql.While:
			err = s.declareAll([]tsql.Statement{st.Body})
		case *tsql.TryCatch:
			err = s.declareAll(appended(st.Try, st.Catch...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) declare(st *tsql.Declare) error {
	f := s.frame
	for _, p := range st.Variables {
		key := fold(p.Name)
		if f.variables[key] != nil || f.tables[key] != nil {
			return classed(15, engine.Errorf(134, "The variable name '%s' has already been declared. Variable names must be unique within a query batch or stored procedure.", p.Name))
		}
		if p.Table != nil {
			return s.write(false, func() error {
				return s.createTable(&tsql.CreateTable{Name: tsql.ObjectName{Object: p.Name}, Def: p.Table})
			})
		}
		if p.Type.Name == tsql.CursorType {
			continue
		}
		typ, err := parameterType(p)
		if err != nil {
			return err
		}
		f.variables[key] = &engine.Value{Type: typ}
	}
	return nil
}

func (s *session) initialize(st *tsql.Declare) error {
	for _, p := range st.Variables {
		if p.Default != nil {
			if err := s.assign(p, p.Name, "=", p.Default); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) assign(node tsql.Node, name, op string, e tsql.Expr) error {
	variable, err := s.frame.variable(name)
	if err != nil {
		return err
	}
	v, err := s.value(node, func(env engine.Env) (*engine.Statement, error) { return engine.CompileAssignment(env, name, op, e) })
	if err == nil {
		variable.Datum = v.Datum
		s.succeeded(1)
	}
	return err
}

func (s *session) branch(st *tsql.If) error {
	holds, err := s.holds(st.Condition)
	if err != nil {
		return err
	}
	if s.succeeded(0); holds {
		return s.run(st.Then)
	}
	if st.Else != nil {
		return s.run(st.Else)
	}
	return nil
}

func (s *session) loop(st *tsql.While) error {
	for {
		if err := s.refresh(); err != nil {
			return err
		}
		holds, err := s.holds(st.Condition)
		if err != nil {
			return err
		}
		if s.succeeded(0); !holds {
			return nil
		}
		switch err := s.run(st.Body); {
		case errors.Is(err, jumpBreak):
			return nil
		case err != nil && !errors.Is(err, jumpContinue):
			return err
		}
	}
}

func (s *session) try(st *tsql.TryCatch) error {
	f := s.frame
	trying, caught := f.trying, f.caught
	f.trying = true
	err := s.runAll(st.Try)
	f.trying = trying
	failure, ok := errors.AsType[*thrown](err)
	if !ok {
		return err
	}
	s.reply.endResult(s.doneType())
	f.caught = &failure.message
	defer func() { f.caught = caught }()
	return s.runAll(st.Catch)
}

func (s *session) leave(st *tsql.Return) error {
	if st.Value != nil {
		v, err := s.evaluate(st.Value)
		if err != nil {
			return err
		}
		s.frame.result = v
	}
	s.succeeded(1)
	return jumpReturn
}

func (s *session) print(st *tsql.Print) error {
	v, err := s.evaluateAs(st.Value, longText)
	if err == nil {
		s.reply.message(s.located(tds.Message{State: 1, Text: v.Text()}, st))
	}
	return err
}

func (s *session) evaluateAll(expressions []tsql.Expr) ([]engine.Value, error) {
	values := make([]engine.Value, len(expressions))
	for i, e := range expressions {
		var err error
		if values[i], err = s.evaluate(e); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// userErrors is the first number that is not SQL Server's own.
const userErrors = 50000

func (s *session) raiseError(st *tsql.RaisError) error {
	args, err := s.evaluateAll(st.Args)
	if err != nil {
		return err
	}
	if len(args) < 3 || !isString(args[0].Type) {
		return engine.Unsupported("RAISERROR without a text, a severity and a state")
	}
	m := tds.Message{Number: userErrors, Class: uint8(min(max(args[1].Int(), 0), fatalClass-2)), State: uint8(args[2].Int())}
	m.Text = engine.FormatMessage(args[0].Text(), args[3:])
	m.IsError = m.Class > 10
	if m.IsError {
		return m
	}
	s.reply.message(s.located(m, st))
	return nil
}

func (s *session) throw(st *tsql.Throw) error {
	args, err := s.evaluateAll(st.Args)
	switch {
	case err != nil:
		return err
	case len(args) == 3 && args[0].Int() >= userErrors:
		return tds.Message{IsError: true, Number: int32(args[0].Int()), Class: 16, Text: args[1].String(), State: uint8(args[2].Int())}
	case len(args) > 0:
		return engine.Errorf(35100, "The error number in the THROW statement must be at least %d.", userErrors)
	case s.frame.caught == nil:
		return classed(15, engine.Errorf(10704, "To rethrow an error, a THROW statement must be used inside a CATCH block."))
	}
	return *s.frame.caught
}

func (s *session) wait(st *tsql.WaitFor) error {
	if st.Kind != "DELAY" {
		return engine.Unsupported("WAITFOR " + st.Kind)
	}
	delay, err := s.evaluateAs(st.Value, engine.Type{Kind: engine.KindTime, Scale: 3})
	if err != nil {
		return err
	}
	const tick = 100 * time.Nanosecond
	select {
	case <-time.After(time.Duration(delay.Int()) * tick):
		return nil
	case <-s.ctx.Done():
		return fmt.Errorf("WAITFOR: %w", s.ctx.Err())
	}
}

func (s *session) impersonate(st *tsql.ExecuteAs) error {
	if st.Kind == "CALLER" || st.Cookie != "" {
		return engine.Unsupported("this form of EXECUTE AS")
	}
	name, err := s.word(st.Name)
	if err != nil {
		return err
	}
	var who identity
	if st.Kind == "LOGIN" {
		login := s.world.server.principalNamed(name)
		if login == nil || login.role || !s.rights().onLogin(login.id, "IMPERSONATE") {
			return errImpersonation(15406, "server", name)
		}
		who = identity{login: login.id}
	} else {
		user := s.db().principalNamed(name)
		if user == nil || user.role || !s.rights().onUser(user.id, "IMPERSONATE") {
			return errImpersonation(15517, "database", name)
		}
		who = identity{login: user.login, database: s.database, user: user.id}
	}
	if newRights(s.world, s.db(), who).user == nil {
		return errImpersonation(916, "database", name)
	}
	who.final = st.NoRevert
	s.impersonated, s.who = appended(s.impersonated, s.who), who
	return nil
}

func errImpersonation(number int, level, name string) error {
	return engine.Errorf(number, `Cannot execute as the %s principal because the principal "%s" does not exist, this type of principal cannot be impersonated, or you do not have permission.`, level, name)
}

func (s *session) revert() error {
	if s.who.final {
		return engine.Errorf(15196, "The current security context is non-revertible. The \"Revert\" statement failed.")
	}
	if last := len(s.impersonated) - 1; last >= 0 {
		s.who, s.impersonated = s.impersonated[last], s.impersonated[:last]
	}
	return nil
}
