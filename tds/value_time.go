package tds

import "time"

// The layouts are in 2.2.5.5.1.8.
const (
	secondsPerDay  = 24 * 60 * 60
	unixYear1      = -62135596800
	unixYear1900   = -2208988800
	lastDate       = 3652058 // 9999-12-31, in days since year 1
	firstDateTime  = -53690  // 1753-01-01, in days since 1900
	lastDateTime   = 2958463 // 9999-12-31
	ticksPerSecond = 300     // of datetime
	dateSize       = 3
	zoneSize       = 2
)

// nanosPerUnit is indexed by scale.
var nanosPerUnit = [maxTimeScale + 1]int64{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2}

// sinceMidnight returns the value that is nanos after the start of a day.
func sinceMidnight(epoch, days, nanos int64) Value {
	return Time(time.Unix(epoch+days*secondsPerDay, nanos).UTC())
}

// splitDay rounds a time to units of 1/perSecond seconds, and returns whole days since the epoch and the units left.
func splitDay(seconds int64, nanos int32, perSecond int64) (days, units int64) {
	fraction := (int64(nanos)*perSecond + 5e8) / 1e9
	seconds, fraction = seconds+fraction/perSecond, fraction%perSecond
	days, seconds = seconds/secondsPerDay, seconds%secondsPerDay
	if seconds < 0 {
		days, seconds = days-1, seconds+secondsPerDay
	}
	return days, seconds*perSecond + fraction
}

// wallSeconds is what v's clock shows, as if that were UTC.
func (v Value) wallSeconds() int64 { return v.number + int64(v.zone)*60 }

func decodeDateTime(b []byte) Value {
	if len(b) == 4 {
		return sinceMidnight(unixYear1900, int64(le.Uint16(b)), int64(le.Uint16(b[2:]))*int64(time.Minute))
	}
	millis := (int64(le.Uint32(b[4:]))*1000 + ticksPerSecond/2) / ticksPerSecond
	return sinceMidnight(unixYear1900, signed(b[:4]), millis*int64(time.Millisecond))
}

func (t TypeInfo) encodeDateTime(dst []byte, v Value) ([]byte, error) {
	seconds := v.wallSeconds() - unixYear1900
	if t.width() == 4 {
		days, ticks := splitDay(seconds+30, v.nanos, ticksPerSecond)
		if days != int64(uint16(days)) {
			return dst, t.overflow()
		}
		return le.AppendUint16(le.AppendUint16(dst, uint16(days)), uint16(ticks/ticksPerSecond/60)), nil
	}
	days, ticks := splitDay(seconds, v.nanos, ticksPerSecond)
	if days < firstDateTime || days > lastDateTime {
		return dst, t.overflow()
	}
	return le.AppendUint32(le.AppendUint32(dst, uint32(days)), uint32(ticks)), nil
}

func (t TypeInfo) clockSize() int {
	switch {
	case t.ID == TypeDate:
		return 0
	case t.Scale <= 2:
		return 3
	case t.Scale <= 4:
		return 4
	}
	return 5
}

func (t TypeInfo) calendarSize() int {
	switch t.ID {
	case TypeTime:
		return t.clockSize()
	case TypeDateTimeOffset:
		return t.clockSize() + dateSize + zoneSize
	default:
		return t.clockSize() + dateSize
	}
}

func (t TypeInfo) decodeCalendar(b []byte) Value {
	c := cursor{rest: b}
	nanos := int64(c.uint(t.clockSize())) * nanosPerUnit[t.Scale]
	if t.ID == TypeTime {
		return sinceMidnight(unixYear1900, 0, nanos)
	}
	v := sinceMidnight(unixYear1, int64(c.uint(dateSize)), nanos)
	if t.ID == TypeDateTimeOffset {
		v.zone = int16(c.u16())
	}
	return v
}

func (t TypeInfo) encodeCalendar(dst []byte, v Value) ([]byte, error) {
	if t.Scale > maxTimeScale {
		return dst, t.overflow()
	}
	seconds, nanos := v.wallSeconds(), v.nanos
	switch t.ID {
	case TypeDateTimeOffset:
		seconds = v.number // it travels as UTC
	case TypeDate:
		nanos = 0 // a date is cut, not rounded
	}
	days, units := splitDay(seconds-unixYear1, nanos, 1e9/nanosPerUnit[t.Scale])
	dst = appendLittleEndian(dst, uint64(units), t.clockSize())
	if t.ID == TypeTime {
		return dst, nil
	}
	if days < 0 || days > lastDate {
		return dst, t.overflow()
	}
	dst = appendLittleEndian(dst, uint64(days), dateSize)
	if t.ID == TypeDateTimeOffset {
		dst = le.AppendUint16(dst, uint16(v.zone))
	}
	return dst, nil
}
