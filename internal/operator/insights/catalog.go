package insights

import (
	"cmp"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// catalog gives a query the views, its parameters and a few facts of its session, and nothing else.
type catalog struct {
	reader    *reader
	relations map[string]*engine.Relation
	variables map[string]engine.Value // by lower-case name
}

func (c *catalog) Relation(ref engine.Reference) (*engine.Relation, error) {
	name := strings.ToLower(ref.Name.Object)
	view := views[name]
	if view == nil || !strings.EqualFold(ref.Name.Schema, "queryinsights") || ref.Name.Server != "" || ref.Function != nil {
		return nil, engine.Errorf(208, "Invalid object name '%s'. A query on queryinsights can read only its views.", ref.Name)
	}
	if c.relations[name] == nil {
		c.relations[name] = view(c.reader)
		c.relations[name].Name = "queryinsights." + name
	}
	return c.relations[name], nil
}

// Function has the functions with which Fabric's examples pick out one's own rows.
func (c *catalog) Function(name tsql.ObjectName, args []engine.Value) (*engine.Function, error) {
	if !name.IsBare() || len(args) > 0 {
		return nil, nil
	}
	switch strings.ToUpper(name.Object) {
	case "SUSER_SNAME", "SUSER_NAME", "SYSTEM_USER", "ORIGINAL_LOGIN":
		return constant(engine.Value{Type: engine.SysName, Datum: textOrNull(c.reader.Login)}), nil
	case "DB_NAME":
		return constant(engine.Value{Type: engine.SysName, Datum: textOrNull(c.reader.own.Database)}), nil
	}
	return nil, nil
}

func (c *catalog) Variable(name string) (*engine.Function, error) {
	if name == "@@SPID" {
		return constant(engine.Value{Type: engine.SmallInt, Datum: c.reader.own.sessionID()}), nil
	}
	if value, declared := c.variables[strings.ToLower(name)]; declared {
		return constant(value), nil
	}
	return nil, nil
}

func constant(v engine.Value) *engine.Function {
	return &engine.Function{Type: v.Type, Call: func([]engine.Value) (engine.Datum, error) { return v.Datum, nil }}
}

// bind matches values to declarations as sp_executesql does: by name, or else by position.
func bind(declarations string, params []tds.Param) (map[string]engine.Value, error) {
	declared, err := tsql.ParseParameters(declarations)
	if err != nil {
		return nil, engine.Errorf(102, "The parameter declarations cannot be read: %v.", err)
	}
	given := map[string]*tds.Param{}
	for i := range params {
		if i >= len(declared) {
			return nil, engine.Errorf(8144, "The query has too many arguments specified.")
		}
		given[strings.ToLower(cmp.Or(params[i].Name, declared[i].Name))] = &params[i]
	}
	variables := map[string]engine.Value{}
	for _, d := range declared {
		name := strings.ToLower(d.Name)
		if variables[name], err = parameterValue(d, given[name]); err != nil {
			return nil, err
		}
	}
	return variables, nil
}

func parameterValue(d *tsql.Parameter, p *tds.Param) (engine.Value, error) {
	switch {
	case p == nil:
		return engine.Value{}, engine.Errorf(8178, "The parameterized query expects the parameter '%s', which was not supplied.", d.Name)
	case d.Type == nil || d.ReadOnly:
		return engine.Value{}, engine.Unsupported("the table-valued parameter " + d.Name)
	}
	declaredType, err := engine.DeclaredType(d.Type)
	if err != nil {
		return engine.Value{}, err
	}
	value, err := engine.ValueFromTDS(p.Type, p.Value)
	if err != nil {
		return engine.Value{}, err
	}
	return value.Convert(declaredType)
}
