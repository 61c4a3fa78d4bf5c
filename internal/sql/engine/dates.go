package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type datePart int64

const (
	partYear datePart = iota
	partQuarter
	partMonth
	partWeek
	partISOWeek
	partDayOfYear
	partWeekday
	partDay
	partHour
	partMinute
	partSecond
	partMillisecond
	partMicrosecond
	partNanosecond
	partOffset
)

// dateParts gives each part's names, and its length in months or in ticks.
var dateParts = [...]struct {
	names         string
	months, ticks int64
}{
	partYear: {"YEAR YY YYYY", 12, 0}, partQuarter: {"QUARTER QQ Q", 3, 0}, partMonth: {"MONTH MM M", 1, 0},
	partWeek: {"WEEK WK WW", 0, 7 * ticksPerDay}, partISOWeek: {"ISO_WEEK ISOWK ISOWW", 0, 7 * ticksPerDay},
	partDayOfYear: {"DAYOFYEAR DY Y", 0, ticksPerDay}, partWeekday: {"WEEKDAY DW W", 0, ticksPerDay}, partDay: {"DAY DD D", 0, ticksPerDay},
	partHour: {"HOUR HH", 0, ticksPerHour}, partMinute: {"MINUTE MI N", 0, ticksPerMinute}, partSecond: {"SECOND SS S", 0, ticksPerSecond},
	partMillisecond: {"MILLISECOND MS", 0, 10_000}, partMicrosecond: {"MICROSECOND MCS", 0, 10}, partNanosecond: {"NANOSECOND NS", 0, 1},
	partOffset: {"TZOFFSET TZ", 0, 0},
}

const nanosecondsPerTick = 100

var dateFunctions = map[string]builtin{
	"YEAR":  fixedPart(partYear),
	"MONTH": fixedPart(partMonth),
	"DAY":   fixedPart(partDay),
	"DATEPART": byPart("pd", returns(Integer), func(p datePart, a []Value, weekStart int64) (Datum, error) {
		return Int(p.of(a[0].moment(), weekStart)), nil
	}),
	"DATENAME":           byPart("pd", returns(NVarChar(30)), dateName),
	"DATEADD":            byPart("pio", typeOfArgument(2), dateAdd),
	"DATEDIFF":           byPart("pdd", returns(Integer), dateDifference(Integer)),
	"DATEDIFF_BIG":       byPart("pdd", returns(BigInt), dateDifference(BigInt)),
	"DATETRUNC":          byPart("pt", typeOfArgument(1), dateTruncate),
	"EOMONTH":            {params: "d|i", result: returns(Date), eval: endOfMonth},
	"DATEFROMPARTS":      {params: "iii", result: returns(Date), bind: fromParts},
	"DATETIMEFROMPARTS":  {params: "iiiiiii", result: returns(DateTime), bind: fromParts},
	"DATETIME2FROMPARTS": {params: "iiiiiiii", result: func(args []expr) Type { return must(NamedType("datetime2", int(args[7].value.n))) }, bind: fromParts},
	"SWITCHOFFSET":       withOffset(func(m moment, offset int64) int64 { return m.utc() + offset*ticksPerMinute }),
	"TODATETIMEOFFSET":   withOffset(func(m moment, _ int64) int64 { return m.ticks }),
}

func datePartArgument(word string) expr {
	for part, p := range dateParts {
		if slices.Contains(strings.Fields(p.names), word) {
			return constant(Int(int64(part)), Integer)
		}
	}
	fail(Errorf(155, "'%s' is not a recognized date part.", word).withClass(15))
	return expr{}
}

func momentOf(t time.Time) moment {
	_, offset := t.Zone()
	return moment{Time(t).n, int64(offset / 60)}
}

// moment puts a bare time on the first day of 1900, and reads a datetime in the milliseconds that it shows.
func (v Value) moment() moment {
	switch v.Type.Kind {
	case KindTime:
		return moment{ticks: epoch1900 + v.n}
	case KindDateTime:
		return moment{ticks: roundTo(v.n, ticksPerSecond/1000)}
	}
	return readMoment(v.Datum)
}

// byPart is a function whose first argument is a date part. f gets the others, and DATEFIRST.
func byPart(params string, result func([]expr) Type, f func(p datePart, a []Value, weekStart int64) (Datum, error)) builtin {
	return builtin{params: params, result: result, bind: func(c *compiler, args []expr, _ Type) evaluator {
		part, weekStart := datePart(args[0].value.n), int64(cmp.Or(c.settings.DateFirst, 7))
		if !args[0].constant || part < 0 || part > partOffset {
			fail(Errorf(1023, "Invalid parameter 1 specified for a date function.").withClass(15))
		}
		return func(a []Value) (Datum, error) { return f(part, a[1:], weekStart) }
	}}
}

func fixedPart(p datePart) builtin {
	return builtin{params: "d", result: returns(Integer), eval: func(a []Value) (Datum, error) { return Int(p.of(a[0].moment(), 0)), nil }}
}

// daysIntoWeek counts from weekStart, where 1 is Monday, as 0001-01-01 was.
func daysIntoWeek(day, weekStart int64) int64 { return (day + 8 - weekStart) % 7 }

func (p datePart) of(m moment, weekStart int64) int64 {
	t, day := m.clock(), m.ticks/ticksPerDay
	switch p {
	case partYear:
		return int64(t.Year())
	case partQuarter, partMonth:
		return int64(t.Month()-1)/dateParts[p].months + 1
	case partWeek:
		before := int64(t.YearDay() - 1)
		return (before+daysIntoWeek(day-before, weekStart))/7 + 1
	case partISOWeek:
		_, week := t.ISOWeek()
		return int64(week)
	case partDayOfYear:
		return int64(t.YearDay())
	case partWeekday:
		return daysIntoWeek(day, weekStart) + 1
	case partDay:
		return int64(t.Day())
	case partHour, partMinute, partSecond:
		return m.ticks % dateParts[p-1].ticks / dateParts[p].ticks
	case partNanosecond:
		return int64(t.Nanosecond())
	case partOffset:
		return m.offset
	}
	return m.ticks % ticksPerSecond / dateParts[p].ticks
}

func dateName(p datePart, a []Value, weekStart int64) (Datum, error) {
	switch m := a[0].moment(); p {
	case partMonth:
		return Text(m.clock().Month().String()), nil
	case partWeekday:
		return Text(m.clock().Weekday().String()), nil
	case partOffset:
		return Text(formatOffset(m.offset)), nil
	default:
		return Text(strconv.FormatInt(p.of(m, weekStart), 10)), nil
	}
}

func (p datePart) unsupportedBy(function string, t Type) error {
	name, _, _ := strings.Cut(dateParts[p].names, " ")
	return Errorf(9810, "The datepart %s is not supported by date function %s for data type %s.", strings.ToLower(name), function, t.Name())
}

func (p datePart) appliesTo(t Type) bool {
	return p != partOffset && (t.Kind != KindDate || p < partHour) && (t.Kind != KindTime || p >= partHour)
}

// monthNumber counts months from January of the year 1.
func (m moment) monthNumber() int64 {
	year, month, _ := m.clock().Date()
	return int64(year-1)*12 + int64(month-1)
}

func monthStart(number int64) int64 {
	const months = 9999 * 12
	return Time(time.Date(1, time.Month(max(-1, min(number, months+1))+1), 1, 0, 0, 0, 0, time.UTC)).n
}

func dateAdd(p datePart, a []Value, _ int64) (Datum, error) {
	n, m, t, unit := a[0].n, a[1].moment(), a[1].Type, dateParts[p]
	if !p.appliesTo(t) {
		return Datum{}, p.unsupportedBy("dateadd", t)
	}
	if p == partNanosecond {
		n = (n + int64(sign(float64(n)))*nanosecondsPerTick/2) / nanosecondsPerTick
	}
	if limit := lastTick / max(unit.ticks, unit.months*ticksPerDay); n >= -limit && n <= limit {
		m.ticks += n * unit.ticks
		if unit.months > 0 {
			month := m.monthNumber() + n*unit.months
			day := min(monthStart(month)+int64(m.clock().Day()-1)*ticksPerDay, monthStart(month+1)-ticksPerDay)
			m.ticks = day + m.ticks%ticksPerDay
		}
		if d, err := m.store(t); err == nil {
			return d, nil
		}
	}
	return Datum{}, Errorf(517, "Adding a value to a '%s' column caused an overflow.", t.Name())
}

// dateDifference counts the boundaries crossed. Its weeks begin on Sunday, whatever DATEFIRST is.
func dateDifference(t Type) func(datePart, []Value, int64) (Datum, error) {
	return func(p datePart, a []Value, _ int64) (Datum, error) {
		if p == partOffset || p == partISOWeek {
			return Datum{}, p.unsupportedBy("datediff", a[0].Type)
		}
		index := func(v Value) int64 {
			m := moment{ticks: v.moment().utc()}
			switch {
			case dateParts[p].months > 0:
				return m.monthNumber() / dateParts[p].months
			case p == partWeek:
				m.ticks += ticksPerDay
			}
			return m.ticks / dateParts[p].ticks
		}
		n, factor := index(a[1])-index(a[0]), int64(1)
		if p == partNanosecond {
			factor = nanosecondsPerTick
		}
		if limit := kinds[t.Kind].max / factor; n > limit || n < -limit {
			return Datum{}, Errorf(535, "The datediff function resulted in an overflow. Try to use datediff with a less precise datepart.")
		}
		return Int(n * factor), nil
	}
}

func dateTruncate(p datePart, a []Value, weekStart int64) (Datum, error) {
	m, unit := a[0].moment(), dateParts[p]
	switch {
	case !p.appliesTo(a[0].Type) || p == partWeekday || p == partNanosecond:
		return Datum{}, p.unsupportedBy("datetrunc", a[0].Type)
	case unit.months > 0:
		m.ticks = monthStart(m.monthNumber() / unit.months * unit.months)
	case p == partWeek:
		m.ticks = (m.ticks/ticksPerDay - daysIntoWeek(m.ticks/ticksPerDay, weekStart)) * ticksPerDay
	default:
		m.ticks -= m.ticks % unit.ticks
	}
	return m.store(a[0].Type)
}

func endOfMonth(a []Value) (Datum, error) {
	return moment{ticks: monthStart(a[0].moment().monthNumber()+integerOr(a, 1, 0)+1) - ticksPerDay}.store(Date)
}

func fromParts(_ *compiler, _ []expr, t Type) evaluator {
	digits := t.Scale
	if t.countsDays() {
		digits = 3
	}
	return func(a []Value) (Datum, error) {
		var given [7]int
		for i := range given {
			given[i] = int(integerOr(a, i, 0))
		}
		unit := int(powersOfTen[9-digits])
		built := time.Date(given[0], time.Month(given[1]), given[2], given[3], given[4], given[5], given[6]*unit, time.UTC)
		// time.Date carries over whatever is out of range.
		if given != [7]int{built.Year(), int(built.Month()), built.Day(), built.Hour(), built.Minute(), built.Second(), built.Nanosecond() / unit} ||
			given[0] < 1 || given[0] > 9999 {
			return Datum{}, Errorf(289, "Cannot construct data type %s, some of the arguments have values which are not valid.", t.Name())
		}
		return momentOf(built).store(t)
	}
}

func offsetType(args []expr) Type {
	return commonType(Type{Kind: KindDateTimeOffset}, args[0].typ)
}

func withOffset(wallClock func(m moment, offset int64) int64) builtin {
	return builtin{params: "da", result: offsetType, bind: func(_ *compiler, _ []expr, t Type) evaluator {
		return func(a []Value) (Datum, error) {
			zone, ok := moment{offset: a[1].n}, a[1].n >= -14*60 && a[1].n <= 14*60
			if a[1].class == storedText {
				zone, ok = parseMoment("0:00"+a[1].s, false)
			}
			if !ok {
				return Datum{}, Errorf(9812, "The timezone provided to builtin function is invalid.")
			}
			return moment{wallClock(a[0].moment(), zone.offset), zone.offset}.store(t)
		}
	}}
}

// atTimeZone knows only UTC, since the other zones go by Windows's names and rules.
var atTimeZone = builtin{params: "ds", result: offsetType, bind: func(_ *compiler, _ []expr, t Type) evaluator {
	return func(a []Value) (Datum, error) {
		if !sameName(a[1].s, "UTC") {
			return Datum{}, Unsupported("AT TIME ZONE with a zone other than UTC")
		}
		return moment{ticks: a[0].moment().utc()}.store(t)
	}
}}
