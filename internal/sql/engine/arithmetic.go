package engine

import (
	"strings"
)

var operatorNames = map[string]string{
	"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%": "modulo", "&": "'&'", "|": "'|'", "^": "'^'",
}

func (c *compiler) unary(op string, x expr) expr {
	switch {
	case op == "+":
		return x
	case op == "~" && x.typ.family() == integers:
		mask := int64(-1)
		if x.typ.Kind <= KindTinyInt {
			mask = kinds[x.typ.Kind].max
		}
		return derived("(~"+x.sql+"&"+Int(mask).SQL()+")", x.typ)
	case op != "-" || !x.typ.numeric() || x.typ.Kind == KindBit:
		fail(errOperand(x.typ, "unary "+op))
	case x.typ.Kind == KindTinyInt:
		x.typ = SmallInt
	}
	if !x.constant && !x.typ.wide() {
		return derived("(-"+x.sql+")", x.typ)
	}
	return c.apply("negate", x.typ, strict(func(args []Datum) (Datum, error) {
		if x.typ.family() == floats {
			return Float(-args[0].Float()), nil
		}
		return exactDatum(exactValue(args[0], x.typ).Neg(), x.typ)
	}), x)
}

func (c *compiler) arithmetic(op string, a, b expr) expr {
	if op == "||" {
		return c.concatenate(c.convert(a, textType(a.typ)), c.convert(b, textType(b.typ)))
	}
	if _, ok := operatorNames[op]; !ok {
		fail(Unsupported("the operator " + op + " in this place"))
	}
	t := sharedType([]expr{a, b})
	if a.untyped || !a.typ.numeric() && t.numeric() {
		a = c.convert(a, t)
	}
	if b.untyped || !b.typ.numeric() && t.numeric() {
		b = c.convert(b, t)
	}
	switch bitwise := strings.Contains("&|^", op); {
	case bitwise && t.family() == integers:
		return c.bitwise(op, a, b, t)
	case bitwise || t.Kind == KindBit:
	case t.sized() && op == "+":
		return c.concatenate(a, b)
	case t.countsDays() && (op == "+" || op == "-"):
		return c.addDays(op, c.convert(a, t), c.convert(b, t))
	case t.family() == floats && op != "%":
		return c.native(op, c.convert(a, t), c.convert(b, t), t)
	case t.family() == integers:
		return c.native(op, a, b, t)
	case t.family() == decimals:
		return c.decimalArithmetic(op, a, b, t)
	}
	fail(errOperand(t, operatorNames[op]))
	return expr{}
}

func (c *compiler) bitwise(op string, a, b expr, t Type) expr {
	if op == "^" {
		return c.apply(op, t, strict(func(args []Datum) (Datum, error) { return Int(args[0].n ^ args[1].n), nil }), a, b)
	}
	return derived("("+a.sql+op+b.sql+")", t)
}

// native uses SQLite's operator. Since that gives NULL for a division by zero, an unknown divisor is checked first.
func (c *compiler) native(op string, a, b expr, t Type) expr {
	if op != "/" && op != "%" || b.constant && b.value.Float() != 0 {
		return derived("("+a.sql+op+b.sql+")", t)
	}
	return c.apply(op, t, strict(typed([]expr{a, b}, func(args []Value) (Datum, error) {
		switch {
		case args[1].Float() == 0:
			return Datum{}, errDivideByZero()
		case t.family() == floats:
			return fromFloat(args[0].Float()/args[1].Float(), t)
		case op == "%":
			return Int(args[0].n % args[1].n), nil
		}
		return inRange(args[0].n/args[1].n, t)
	})), a, b)
}

func (c *compiler) decimalArithmetic(op string, a, b expr, t Type) expr {
	if t.isDecimal() {
		t = decimalResult(op, operandType(a, t), operandType(b, t))
	}
	switch narrow := !t.wide() && !a.typ.wide() && !b.typ.wide(); {
	case narrow && op == "*" && t.Scale == a.typ.Scale+b.typ.Scale:
		return c.native(op, a, b, t)
	case narrow && (op == "+" || op == "-") && t.Scale == max(a.typ.Scale, b.typ.Scale):
		return derived("("+scaledUp(a, t.Scale)+op+scaledUp(b, t.Scale)+")", t)
	}
	return c.exact(op, a, b, t)
}

// exact is a op b in arbitrary precision.
func (c *compiler) exact(op string, a, b expr, t Type) expr {
	return c.apply("exact"+op, t, strict(typed([]expr{a, b}, func(args []Value) (Datum, error) {
		return exactArithmetic(op, args[0].exact(), args[1].exact(), t)
	})), a, b)
}

func (c *compiler) concatenate(a, b expr) expr {
	t := commonType(a.typ, b.typ)
	if t.Length != Max {
		t.Length = min(a.typ.Length+b.typ.Length, t.longest())
	}
	if a.typ.family() != b.typ.family() {
		fail(Errorf(402, "The data types %s and %s are incompatible in the add operator.", a.typ.Name(), b.typ.Name()))
	}
	sql := "(" + a.sql + "||" + b.sql + ")"
	if t.family() == binaries {
		sql = "CAST(" + sql + " AS BLOB)"
	}
	if t.Length == t.longest() {
		sql = "substr(" + sql + ",1," + Int(int64(t.Length)).SQL() + ")"
	}
	e := derived(sql, t, a, b)
	e.notNull = a.notNull && b.notNull
	return e
}

// addDays adds or subtracts datetimes, which count from 1900.
func (c *compiler) addDays(op string, a, b expr) expr {
	sign := map[string]int64{"+": 1, "-": -1}[op]
	return c.apply("days"+op, a.typ, strict(func(args []Datum) (Datum, error) {
		return moment{ticks: args[0].n + sign*(args[1].n-epoch1900)}.store(a.typ)
	}), a, b)
}
