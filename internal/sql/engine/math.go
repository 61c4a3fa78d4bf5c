package engine

import (
	"math"

	"github.com/shopspring/decimal"
)

var mathFunctions = map[string]builtin{
	"ABS":     sameKind(promoted, math.Abs, decimal.Decimal.Abs),
	"CEILING": sameKind(wholeNumber, math.Ceil, decimal.Decimal.Ceil),
	"FLOOR":   sameKind(wholeNumber, math.Floor, decimal.Decimal.Floor),
	"SIGN":    sameKind(promoted, sign, func(v decimal.Decimal) decimal.Decimal { return decimal.NewFromInt(int64(v.Sign())) }),
	"ROUND":   {params: "ni|i", result: promoted, bind: round},
	"POWER":   inFloat("nf", widened, func(x []float64) float64 { return math.Pow(x[0], x[1]) }),
	"DEGREES": inFloat("n", widened, func(x []float64) float64 { return x[0] * 180 / math.Pi }),
	"RADIANS": inFloat("n", widened, func(x []float64) float64 { return x[0] * math.Pi / 180 }),
	"PI":      inFloat("", returns(Double), func([]float64) float64 { return math.Pi }),
	"ATN2":    inFloat("ff", returns(Double), func(x []float64) float64 { return math.Atan2(x[0], x[1]) }),
	"LOG":     inFloat("f|f", returns(Double), func(x []float64) float64 { return math.Log(positive(x[0])) / math.Log(positive(append(x, math.E)[1])) }),
	"LOG10":   ofFloat(func(x float64) float64 { return math.Log10(positive(x)) }),
	"SQRT":    ofFloat(math.Sqrt),
	"SQUARE":  ofFloat(func(x float64) float64 { return x * x }),
	"EXP":     ofFloat(math.Exp),
	"SIN":     ofFloat(math.Sin),
	"COS":     ofFloat(math.Cos),
	"TAN":     ofFloat(math.Tan),
	"COT":     ofFloat(func(x float64) float64 { return 1 / math.Tan(x) }),
	"ASIN":    ofFloat(math.Asin),
	"ACOS":    ofFloat(math.Acos),
	"ATAN":    ofFloat(math.Atan),
}

// positive makes the logarithm of 0 invalid, where Go's is infinite.
func positive(x float64) float64 {
	if x == 0 {
		return math.NaN()
	}
	return x
}

func sign(x float64) float64 { return float64(Bool(x > 0).n - Bool(x < 0).n) }

// promoted is the first argument's type, with the small kinds raised to their family's usual one.
func promoted(args []expr) Type {
	t := args[0].typ
	t.Kind = max(t.Kind, map[family]Kind{integers: KindInt, decimals: KindMoney, floats: KindFloat}[t.family()])
	return t
}

func widened(args []expr) Type {
	t := promoted(args)
	if t.isDecimal() {
		t.Precision = maxPrecision
	}
	return t
}

func wholeNumber(args []expr) Type {
	t := promoted(args)
	if t.isDecimal() {
		t.Scale = 0
	}
	return t
}

// sameKind is a function that is exact on exact numbers.
func sameKind(result func([]expr) Type, onFloat func(float64) float64, onExact func(decimal.Decimal) decimal.Decimal) builtin {
	return builtin{params: "n", result: result, bind: func(_ *compiler, _ []expr, t Type) evaluator {
		return func(a []Value) (Datum, error) {
			if t.family() == floats {
				return Float(onFloat(a[0].Float())), nil
			}
			return exactDatum(onExact(a[0].exact()), t)
		}
	}}
}

func inFloat(params string, result func([]expr) Type, f func([]float64) float64) builtin {
	return builtin{params: params, result: result, bind: func(_ *compiler, _ []expr, t Type) evaluator {
		return func(a []Value) (Datum, error) {
			return fromFloat(f(mapSlice(a, func(v Value) float64 { return floatValue(v.Datum, v.Type) })), t)
		}
	}}
}

func ofFloat(f func(float64) float64) builtin {
	return inFloat("f", returns(Double), func(x []float64) float64 { return f(x[0]) })
}

func round(_ *compiler, _ []expr, t Type) evaluator {
	const floatDigits = 330 // beyond any float's
	return func(a []Value) (Datum, error) {
		places := int32(max(-floatDigits, min(a[1].n, floatDigits)))
		rounding := decimal.Decimal.Round
		if integerOr(a, 2, 0) != 0 {
			rounding = decimal.Decimal.RoundDown
		}
		if t.family() == floats {
			return fromFloat(rounding(decimal.NewFromFloat(a[0].Float()), places).InexactFloat64(), t)
		}
		return exactDatum(rounding(a[0].exact(), places), t)
	}
}
