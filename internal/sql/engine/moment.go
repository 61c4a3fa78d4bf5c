package engine

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// moment is a value of any date or time type.
type moment struct {
	ticks  int64 // on its own wall clock
	offset int64 // minutes east of UTC
}

// A datetimeoffset is stored as its UTC ticks in this many digits, followed by its offset.
const instantDigits = 19

func readMoment(d Datum) moment {
	if len(d.s) <= instantDigits {
		return moment{ticks: d.n}
	}
	utc, _ := strconv.ParseInt(d.s[:instantDigits], 10, 64)
	offset, _ := strconv.ParseInt(d.s[instantDigits:], 10, 64)
	return moment{utc + offset*ticksPerMinute, offset}
}

func (m moment) utc() int64       { return m.ticks - m.offset*ticksPerMinute }
func (m moment) clock() time.Time { return Int(m.ticks).Time() }

func roundTo(n, unit int64) int64 { return (n + unit/2) / unit * unit }

// store rounds m to t's precision.
func (m moment) store(t Type) (Datum, error) {
	sinceMidnight := m.ticks % ticksPerDay
	switch t.Kind {
	case KindDate:
		m.ticks -= sinceMidnight
	case KindTime:
		m.ticks = roundTo(sinceMidnight, powersOfTen[maxTimeScale-t.Scale]) % ticksPerDay
	case KindSmallDateTime:
		m.ticks = roundTo(m.ticks, ticksPerMinute)
	case KindDateTime: // counts in 300ths of a second
		m.ticks += (roundTo(sinceMidnight*3, ticksPerSecond/100)+1)/3 - sinceMidnight
	default:
		m.ticks = roundTo(m.ticks, powersOfTen[maxTimeScale-t.Scale])
	}
	if sinceMidnight < 0 || m.ticks < kinds[t.Kind].min || m.ticks > kinds[t.Kind].max {
		return Datum{}, Errorf(242, "The conversion to a %s data type resulted in an out-of-range value.", t.Name())
	}
	if t.Kind == KindDateTimeOffset {
		return Text(fmt.Sprintf("%0*d%+d", instantDigits, m.utc(), m.offset)), nil
	}
	return Int(m.ticks), nil
}

func (c conversion) toMoment(d Datum) (Datum, error) {
	m := readMoment(d)
	switch {
	case c.from.family() == texts:
		var ok bool
		m, ok = parseMoment(d.s, c.dayFirst || c.style%100 >= 3 && c.style%100 <= 5)
		if !ok {
			return Datum{}, Errorf(241, "Conversion failed when converting date and/or time from character string.")
		}
	case c.from.numeric():
		days := floatValue(d, c.from)
		if math.Abs(days) > float64(lastTick/ticksPerDay) {
			return Datum{}, errOverflow(c.to)
		}
		whole, fraction := math.Modf(days)
		m = moment{ticks: epoch1900 + int64(whole)*ticksPerDay + int64(fraction*float64(ticksPerDay))}
	case c.from.Kind == KindTime:
		m.ticks += epoch1900
	}
	return m.store(c.to)
}

var timeOfDay = regexp.MustCompile(`(?i)(?:^|[ T]+)(\d\d?):(\d\d?)(?::(\d\d?)(?:([.:])(\d{1,9}))?)? *([AP]M)? *(?:Z|([-+]\d\d?):(\d\d))?$`)

var (
	dateSeparators = strings.NewReplacer("/", "-", ".", "-", ",", " ")
	dateLayouts    = []string{"2006-1-2", "20060102", "060102", "2006", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2006", "January 2006"}
	monthFirst     = append([]string{"1-2-2006", "1-2-06"}, dateLayouts...)
	dayFirst       = append([]string{"2-1-2006", "2-1-06"}, dateLayouts...)
)

// parseMoment reads a date, a time of day or both, with an optional offset.
func parseMoment(s string, isDayFirst bool) (m moment, ok bool) {
	s = strings.TrimSpace(s)
	if match := timeOfDay.FindStringSubmatch(s); match != nil {
		m, ok = parseTimeOfDay(match)
		if !ok {
			return m, false
		}
		s = strings.TrimSuffix(s, match[0])
	}
	s = cmp.Or(strings.Join(strings.Fields(dateSeparators.Replace(s)), " "), "1900")
	layouts := monthFirst
	if isDayFirst {
		layouts = dayFirst
	}
	for _, layout := range layouts {
		day, err := time.Parse(layout, s)
		if err != nil {
			continue
		}
		if !strings.Contains(layout, "2006") && day.Year() >= 2050 { // two-digit years end at 2049
			day = day.AddDate(-100, 0, 0)
		}
		m.ticks += Time(day).n
		return m, true
	}
	return m, false
}

func parseTimeOfDay(match []string) (moment, bool) {
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // an absent part is 0
		return n
	}
	hour, minute, second := number(match[1]), number(match[2]), number(match[3])
	fraction := (number((match[5] + "000000000")[:9]) + 50) / 100
	if match[4] == ":" {
		fraction = number(match[5]) * ticksPerSecond / 1000
	}
	switch half := strings.ToUpper(match[6]); {
	case half == "PM" && hour < 12:
		hour += 12
	case half == "AM" && hour == 12:
		hour = 0
	}
	m := moment{ticks: hour*ticksPerHour + minute*ticksPerMinute + second*ticksPerSecond + fraction}
	if match[7] != "" {
		m.offset = number(match[7])*60 + number(match[7][:1]+match[8])
	}
	return m, hour < 24 && minute < 60 && second < 60 && max(m.offset, -m.offset) <= 14*60
}

// dateStyles are CONVERT's styles as Go layouts. In the time, F marks the fraction and _3 an hour padded with a space.
var dateStyles = map[int]struct{ date, time string }{
	100: {"Jan _2 2006", " _3:04PM"}, 101: {"01/02/2006", ""}, 102: {"2006.01.02", ""}, 103: {"02/01/2006", ""},
	104: {"02.01.2006", ""}, 105: {"02-01-2006", ""}, 106: {"02 Jan 2006", ""}, 107: {"Jan 02, 2006", ""},
	108: {"", "15:04:05"}, 109: {"Jan _2 2006", " _3:04:05:FPM"}, 110: {"01-02-2006", ""}, 111: {"2006/01/02", ""},
	112: {"20060102", ""}, 113: {"02 Jan 2006", " 15:04:05:F"}, 114: {"", "15:04:05:F"},
	120: {"2006-01-02", " 15:04:05"}, 121: {"2006-01-02", " 15:04:05.F"}, 23: {"2006-01-02", ""},
	126: {"2006-01-02", "T15:04:05.F"}, 127: {"2006-01-02", "T15:04:05.F"},
}

var styleAliases = map[int]int{0: 100, 9: 109, 13: 113, 20: 120, 21: 121, 24: 108, 25: 121}

func formatMoment(m moment, t Type, style int) (string, error) {
	if style == noStyle {
		style = 121
		if t.countsDays() {
			style = 100
		}
	}
	style = cmp.Or(styleAliases[style], style)
	layout, ok := dateStyles[style]
	if style < 15 {
		layout, ok = dateStyles[style+100]
		layout.date = strings.Replace(layout.date, "2006", "06", 1)
	}
	if !ok {
		return "", Errorf(281, "%d is not a valid style number when converting from %s to a character string.", style, t.Name())
	}
	zone := ""
	if t.Kind == KindDateTimeOffset && style == 127 {
		m, zone = moment{ticks: m.utc()}, "Z"
	} else if t.Kind == KindDateTimeOffset && layout.time != "" {
		zone = map[bool]string{false: " "}[style == 126] + formatOffset(m.offset)
	}
	date, clock := m.clock().Format(layout.date), formatTimeOfDay(m, t, layout.time, style >= 126)
	switch t.Kind {
	case KindDate:
		return date, nil
	case KindTime:
		return strings.TrimLeft(clock, " T"), nil
	}
	return date + clock + zone, nil
}

func formatTimeOfDay(m moment, t Type, layout string, omitZero bool) string {
	digits := t.Scale
	if t.countsDays() {
		digits, m.ticks = 3, roundTo(m.ticks, ticksPerSecond/1000)
	} else {
		layout = strings.Replace(layout, ":F", ".F", 1)
	}
	s := m.clock().Format(layout)
	s = strings.Replace(s, "_", map[bool]string{true: " "}[(m.clock().Hour()+11)%12 < 9], 1)
	if digits == 0 || omitZero && m.ticks%ticksPerSecond == 0 {
		return strings.Replace(s, ".F", "", 1)
	}
	return strings.Replace(s, "F", fmt.Sprintf("%07d", m.ticks%ticksPerSecond)[:digits], 1)
}

func formatOffset(minutes int64) string {
	return time.Time{}.In(time.FixedZone("", int(minutes)*60)).Format("-07:00")
}
