package engine

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

type evaluator func(args []Value) (Datum, error)

// builtin is a deterministic scalar function.
type builtin struct {
	// params has a letter for each parameter: s a string, b a string or binary, i an integer, f a float, n any number,
	// p a date part, a anything; d, t and o a date or time, reading a string as datetimeoffset, datetime2 and datetime.
	// Those after | are optional, and * repeats the last.
	params     string
	result     func(args []expr) Type
	eval       evaluator
	takesNulls bool // otherwise any NULL gives NULL
	// bind replaces eval in a function that depends on the session or on its arguments' collation.
	bind func(c *compiler, args []expr, result Type) evaluator
}

var builtins = func() map[string]builtin {
	all := maps.Clone(stringFunctions)
	maps.Copy(all, mathFunctions)
	maps.Copy(all, dateFunctions)
	return all
}()

func returns(t Type) func([]expr) Type { return func([]expr) Type { return t } }

func typeOfArgument(i int) func([]expr) Type {
	return func(args []expr) Type { return args[i].typ }
}

// special is a function that is not simply computed from its arguments' values.
type special struct {
	least, most int
	build       func(c *compiler, args []expr) expr
}

const manyArguments = 254

var specials = map[string]special{
	"COALESCE":          {2, manyArguments, (*compiler).coalesce},
	"ISNULL":            {2, 2, (*compiler).isNull},
	"NULLIF":            {2, 2, (*compiler).nullIf},
	"CHOOSE":            {2, manyArguments, (*compiler).choose},
	"GREATEST":          {1, manyArguments, extremeOf(1)},
	"LEAST":             {1, manyArguments, extremeOf(-1)},
	"GETDATE":           clock(DateTime, time.Local),
	"CURRENT_TIMESTAMP": clock(DateTime, time.Local),
	"CURRENT_DATE":      clock(Date, time.Local),
	"GETUTCDATE":        clock(DateTime, time.UTC),
	"SYSDATETIME":       clock(DateTime2(maxTimeScale), time.Local),
	"SYSUTCDATETIME":    clock(DateTime2(maxTimeScale), time.UTC),
	"SYSDATETIMEOFFSET": clock(Type{Kind: KindDateTimeOffset, Scale: maxTimeScale}, time.Local),
	"NEWID":             {0, 0, (*compiler).newID},
	"NEWSEQUENTIALID":   {0, 0, (*compiler).newID},
	"RAND":              {0, 1, (*compiler).random},
}

func (c *compiler) call(sc *scope, call *tsql.Call) expr {
	name := call.BuiltIn
	if _, ok := aggregates[name]; ok {
		return c.aggregate(sc, call)
	}
	if call.Over != nil || len(call.WithinGroup) > 0 {
		fail(Unsupported("the function " + tsql.Unquoted(call.Name)))
	}
	if name == "IIF" {
		checkArgumentCount("iif", len(call.Args), 3, 3)
		return c.caseExpr(sc, &tsql.Case{Whens: []*tsql.When{{Condition: call.Args[0], Result: call.Args[1]}}, Else: call.Args[2]})
	}
	args := mapSlice(call.Args, func(arg tsql.Expr) expr {
		if keyword, ok := arg.(*tsql.Keyword); ok && !isDefault(arg) {
			return datePartArgument(keyword.Word)
		}
		return c.scalar(sc, arg)
	})
	if name == "TRIM" { // TRIM([side] chars FROM s)
		slices.Reverse(args)
		name = map[string]string{"LEADING": "L", "TRAILING": "R"}[strings.Join(call.Modifiers, "")] + name
	}
	if f, ok := specials[name]; ok {
		checkArgumentCount(strings.ToLower(name), len(args), f.least, f.most)
		return f.build(c, args)
	}
	if f, ok := builtins[name]; ok {
		return c.builtin(name, f, args)
	}
	return c.callerFunction(sc, call, args)
}

func checkArgumentCount(name string, n, least, most int) {
	switch {
	case n >= least && n <= most:
	case least == most:
		fail(Errorf(174, "The %s function requires %d argument(s).", name, least).withClass(15))
	default:
		fail(Errorf(189, "The %s function requires %d to %d arguments.", name, least, most).withClass(15))
	}
}

func errArgument(t Type, position int, function string) error {
	return Errorf(8116, "Argument data type %s is invalid for argument %d of %s function.", t.Name(), position, function)
}

func (c *compiler) builtin(name string, f builtin, args []expr) expr {
	letters, repeats := strings.CutSuffix(f.params, "*")
	required, optional, _ := strings.Cut(letters, "|")
	letters = required + optional
	most := len(letters)
	if repeats {
		most = manyArguments
	}
	checkArgumentCount(strings.ToLower(name), len(args), len(required), most)
	for i, arg := range args {
		args[i] = c.convert(arg, parameterType(letters[min(i, len(letters)-1)], arg.typ))
	}
	result, eval := f.result(args), f.eval
	result.Variant = false
	if f.bind != nil {
		eval = f.bind(c, args, result)
	}
	fn := typed(args, func(values []Value) (Datum, error) {
		d, err := eval(values)
		if d.class == storedText && result.family() == texts {
			d.s = fitText(d.s, result)
		}
		return d, err
	})
	if !f.takesNulls {
		fn = strict(fn)
	}
	e := c.apply(name, result, fn, args...)
	e.notNull = false
	return e
}

func parameterType(letter byte, given Type) Type {
	switch {
	case letter == 's', letter == 'b' && !given.sized():
		return textType(given)
	case letter == 'i':
		return BigInt
	case letter == 'f', letter == 'n' && !given.numeric():
		return Double
	case letter == 't' && given.family() != moments:
		return DateTime2(maxTimeScale)
	case letter == 'd' && given.family() == texts:
		return Type{Kind: KindDateTimeOffset, Scale: maxTimeScale}
	case (letter == 'd' || letter == 'o') && given.family() != moments:
		return DateTime
	}
	return given
}

// textType is the string type as which a value of t is read where a string is needed.
func textType(t Type) Type {
	switch {
	case t.family() == texts:
		return t
	case t.sized():
		return VarChar(t.Length)
	case t.family() == integers:
		return VarChar(map[Kind]int{KindBit: 1, KindTinyInt: 4, KindSmallInt: 6, KindInt: 12, KindBigInt: 24}[t.Kind])
	case t.family() == floats:
		return VarChar(23)
	case t.isDecimal():
		return VarChar(41)
	}
	return VarChar(40)
}

func (c *compiler) callerFunction(sc *scope, call *tsql.Call, args []expr) expr {
	c.visit(call)
	f := must(sc.names.catalog.Function(call.Name, mapSlice(args, func(arg expr) Value { return Value{arg.typ, arg.value} })))
	if f == nil && call.Name.IsBare() {
		fail(Errorf(195, "'%s' is not a recognized built-in function name, or is not supported.", call.Name.Object).withClass(15))
	}
	if f == nil {
		fail(Errorf(4121, "Cannot find the user-defined function or aggregate \"%s\".", tsql.Unquoted(call.Name)))
	}
	for i, t := range f.Params[:min(len(f.Params), len(args))] {
		args[i] = c.convert(args[i], t)
	}
	name := strings.ToLower(tsql.Unquoted(call.Name))
	return c.invoke(pureCall, closureKey{name: name, result: f.Type, names: sc.names}, typed(args, f.Call), args...)
}

func (c *compiler) coalesce(args []expr) expr {
	args = c.unify(args)
	return oneOf("coalesce("+joinSQL(args, plainSQL)+")", args)
}

func (c *compiler) isNull(args []expr) expr {
	if args[0].untyped {
		return args[1]
	}
	e := c.coalesce([]expr{args[0], c.convert(args[1], args[0].typ)})
	e.notNull = args[0].notNull || args[1].notNull
	return e
}

func (c *compiler) nullIf(args []expr) expr {
	both := c.comparable(args...)
	if both[0].sql == args[0].sql {
		return derived("nullif("+both[0].collated()+","+both[1].sql+")", args[0].typ, args[0])
	}
	return derived("iif("+both[0].collated()+"="+both[1].sql+",NULL,"+args[0].sql+")", args[0].typ, args[0])
}

func (c *compiler) choose(args []expr) expr {
	sql, options := "(CASE "+c.convert(args[0], Integer).sql, c.unify(args[1:])
	for i, option := range options {
		sql += " WHEN " + Int(int64(i+1)).SQL() + " THEN " + option.sql
	}
	return derived(sql+" END)", options[0].typ, options...)
}

// extremeOf is GREATEST or LEAST, which skip NULLs as SQLite's scalar max and min do not.
func extremeOf(direction int) func(*compiler, []expr) expr {
	return func(c *compiler, args []expr) expr {
		args = c.unify(args)
		compare := comparer(args[0].typ, caseRuleOf(args))
		return c.apply("extreme"+Int(int64(direction)).SQL(), args[0].typ, func(values []Datum) (best Datum, _ error) {
			for _, d := range values {
				if !d.IsNull() && (best.IsNull() || compare(d, best)*direction > 0) {
					best = d
				}
			}
			return best, nil
		}, args...)
	}
}

// clock reads the time at which the run began.
func clock(t Type, zone *time.Location) special {
	return special{build: func(c *compiler, _ []expr) expr {
		s := c.Statement
		e := c.invoke(pureCall, closureKey{name: "now " + zone.String(), result: t}, func([]Datum) (Datum, error) {
			return momentOf(s.now.In(zone)).store(t)
		})
		e.notNull = true
		return e
	}}
}

func (c *compiler) newID([]expr) expr {
	return c.invoke(volatileCall, closureKey{result: UniqueIdentifier}, func([]Datum) (Datum, error) { return GUIDDatum(uuid.New()), nil })
}

// random is RAND. Without a seed it has one value for a whole run. A seed's value is repeatable, but not SQL Server's.
func (c *compiler) random(args []expr) expr {
	if len(args) == 1 {
		return c.apply("RAND", Double, strict(func(args []Datum) (Datum, error) {
			return Float(rand.New(rand.NewPCG(uint64(args[0].n), 0)).Float64()), nil
		}), c.convert(args[0], Integer))
	}
	s, seed := c.Statement, rand.Uint64()
	return c.invoke(pureCall, closureKey{result: Double}, func([]Datum) (Datum, error) {
		return Float(rand.New(rand.NewPCG(seed, s.runs)).Float64()), nil
	})
}
