package demo

import (
	"errors"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// argument is a value passed to a procedure. An output argument holds its result afterwards.
type argument struct {
	name string
	engine.Value
	output, omitted bool
}

func (s *session) innerFrame(text string) *frame {
	f := newFrame(text)
	f.outer, f.depth, f.trying, f.caught, f.capture = s.frame, s.frame.depth+1, s.frame.trying, s.frame.caught, s.frame.capture
	return f
}

func (s *session) moduleFrame(o *object) *frame {
	f := s.innerFrame(o.module.batch)
	f.module = o
	return f
}

// within runs work in an inner frame. What it sets, uses, impersonates or creates as a temporary table ends with it.
func (s *session) within(f *frame, work func() error) error {
	if f.depth > maxNesting {
		return errNesting()
	}
	settings, database, who, impersonated, lastID := s.settings, s.database, s.who, s.impersonated, int(s.store.lastID.Load())
	s.frame, f.lastID = f, lastID
	if f.module != nil {
		s.database = f.module.database
		if id := f.module.module.executeAs; id != 0 {
			if id == asOwner {
				id = s.world.owner(f.module)
			}
			s.who = identity{login: s.db().principal(id).login, database: s.database, user: id}
		}
	}
	err := work()
	s.frame, s.settings, s.database, s.who, s.impersonated = f.outer, settings, database, who, impersonated
	return errors.Join(err, s.dropTempsAfter(lastID))
}

// invoke runs a body in a frame of its own, with its parameters bound to args.
func (s *session) invoke(f *frame, name string, parameters []*tsql.Parameter, body []tsql.Statement, args []*argument) error {
	return s.within(f, func() error {
		outputs, err := s.bind(name, parameters, args)
		if err == nil {
			err = s.runFrame(body)
		}
		for arg, variable := range outputs {
			if err == nil {
				arg.Value, err = variable.Convert(arg.Type)
			}
		}
		return err
	})
}

// match pairs each parameter with its argument, or with nil.
func match(procedure string, parameters []string, args []*argument) ([]*argument, error) {
	matched := make([]*argument, len(parameters))
	for i, arg := range args {
		if arg.name != "" {
			i = slices.IndexFunc(parameters, func(name string) bool { return sameName(name, arg.name) })
		}
		switch {
		case i < 0:
			return nil, engine.Errorf(8145, "%s is not a parameter for procedure %s.", arg.name, procedure)
		case i >= len(parameters):
			return nil, engine.Errorf(8144, "Procedure or function %s has too many arguments specified.", procedure)
		case !arg.omitted:
			matched[i] = arg
		}
	}
	return matched, nil
}

func errMissingArgument(procedure, parameter string) error {
	return engine.Errorf(201, "Procedure or function '%s' expects parameter '%s', which was not supplied.", procedure, parameter)
}

// bind makes the parameters variables of the current frame, and returns those that go back to the caller.
func (s *session) bind(procedure string, parameters []*tsql.Parameter, args []*argument) (map[*argument]*engine.Value, error) {
	names := make([]string, len(parameters))
	for i, p := range parameters {
		names[i] = p.Name
	}
	matched, err := match(procedure, names, args)
	if err != nil {
		return nil, err
	}
	var outputs map[*argument]*engine.Value
	for i, p := range parameters {
		v, err := s.parameterValue(procedure, p, matched[i])
		if err != nil {
			return nil, err
		}
		s.frame.variables[fold(p.Name)] = &v
		if matched[i] != nil && matched[i].output {
			outputs = with(outputs, matched[i], &v)
		}
	}
	return outputs, nil
}

func (s *session) parameterValue(procedure string, p *tsql.Parameter, arg *argument) (engine.Value, error) {
	typ, err := parameterType(p)
	switch {
	case err != nil:
		return engine.Value{}, err
	case arg == nil && p.Default == nil:
		return engine.Value{}, errMissingArgument(procedure, p.Name)
	case arg == nil:
		return s.evaluateAs(p.Default, typ)
	case arg.output && !p.Output:
		return engine.Value{}, engine.Errorf(8162, `The formal parameter "%s" was not declared as an OUTPUT parameter, but the actual parameter passed in requested output.`, p.Name)
	case arg.IsNull():
		return engine.Value{Type: typ}, nil
	}
	return arg.Convert(typ)
}

// runDynamic runs a string as a batch of its own.
func (s *session) runDynamic(text, declarations string, args []*argument) error {
	batch, err := s.parse(text)
	if err != nil {
		return innerError(err)
	}
	var parameters []*tsql.Parameter
	if strings.TrimSpace(declarations) != "" {
		if parameters, err = tsql.ParseParameters(declarations); err != nil {
			return innerError(err)
		}
	}
	return s.invoke(s.innerFrame(text), "sp_executesql", parameters, batch.Statements, args)
}

// innerError keeps a syntax error in a string from ending the batch around it.
func innerError(err error) error {
	m := asMessage(err)
	m.State = stateOfInnerError
	return m
}

// callProcedure returns the procedure's status.
func (s *session) callProcedure(name tsql.ObjectName, args []*argument) (int32, error) {
	if system, ok := systemProcedures[fold(name.Object)]; ok && name.Server == "" {
		return 0, s.callSystem(system, name, args)
	}
	o, err := s.scope().executable(name, kindProcedure)
	if err != nil {
		return 0, err
	}
	if o == nil {
		return 0, engine.Errorf(2812, "Could not find stored procedure '%s'.", tsql.Unquoted(name))
	}
	f := s.moduleFrame(o)
	err = s.invoke(f, o.name, o.module.parameters, o.module.body, args)
	return int32(f.result.Int()), err
}

// callFunction runs a scalar function, in the middle of the statement that calls it.
func (s *session) callFunction(o *object, values []engine.Value) (engine.Datum, error) {
	args := make([]*argument, len(values))
	for i, v := range values {
		args[i] = &argument{Value: v}
	}
	f := s.moduleFrame(o)
	f.trying, f.capture, f.inStatement = true, &capture{}, true // its errors are the statement's, and it sends nothing
	rowCount, lastError := s.rowCount, s.lastError
	err := s.invoke(f, o.name, o.module.parameters, o.module.body, args)
	s.rowCount, s.lastError = rowCount, lastError
	if failure, ok := errors.AsType[*thrown](err); ok {
		return null, failure.message
	}
	if err != nil || f.result.IsNull() {
		return null, err
	}
	v, err := f.result.Convert(o.module.returns)
	return v.Datum, err
}

func (s *session) exec(st *tsql.Exec) error {
	if st.As != nil || st.At != "" {
		return engine.Unsupported("EXECUTE with AS or AT")
	}
	var err error
	if st.Dynamic != nil {
		err = s.execString(st.Dynamic)
	} else {
		err = s.execProcedure(st)
	}
	if err == nil && s.frame.outer == nil {
		s.reply.done(tds.Done{Type: tds.TokenDoneProc, Command: tds.CommandExecute})
	}
	return err
}

func (s *session) execString(parts []tsql.Expr) error {
	values, err := s.evaluateAll(parts)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, v := range values {
		text.WriteString(v.Text())
	}
	return s.runDynamic(text.String(), "", nil)
}

func (s *session) execProcedure(st *tsql.Exec) error {
	name, err := s.procedureName(st)
	if err != nil {
		return err
	}
	args, err := s.arguments(st.Args)
	if err != nil {
		return err
	}
	status, err := s.callProcedure(name, args)
	for i, arg := range st.Args {
		if variable, ok := arg.Value.(*tsql.Variable); ok && arg.Output && err == nil {
			err = s.frame.store(variable.Name, args[i].Value)
		}
	}
	if err == nil && st.ReturnVariable != "" {
		err = s.frame.store(st.ReturnVariable, engine.Value{Type: engine.Integer, Datum: number(int(status))})
	}
	if err == nil && s.frame.outer == nil {
		s.reply.returnStatus(status)
	}
	return err
}

func (s *session) procedureName(st *tsql.Exec) (tsql.ObjectName, error) {
	if st.ProcedureVariable == "" {
		return st.Procedure, nil
	}
	v, err := s.frame.variable(st.ProcedureVariable)
	if err != nil {
		return tsql.ObjectName{}, err
	}
	return tsql.ParseName(v.Text())
}

func (s *session) arguments(written []*tsql.Argument) ([]*argument, error) {
	args := make([]*argument, len(written))
	for i, arg := range written {
		args[i] = &argument{name: arg.Name, output: arg.Output}
		if _, args[i].omitted = arg.Value.(*tsql.Keyword); !args[i].omitted {
			var err error
			if args[i].Value, err = s.evaluate(arg.Value); err != nil {
				return nil, err
			}
		}
	}
	return args, nil
}

func (f *frame) store(name string, v engine.Value) error {
	variable, err := f.variable(name)
	if err == nil {
		v, err = v.Convert(variable.Type)
	}
	if err == nil {
		variable.Datum = v.Datum
	}
	return err
}
