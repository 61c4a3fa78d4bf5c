package engine

import "regexp"

var placeholder = regexp.MustCompile(`%%|%(?:I64|l)?[sdiu]`)

// FormatMessage fills in the placeholders of RAISERROR and FORMATMESSAGE. It knows no flags or widths.
func FormatMessage(format string, args []Value) string {
	return placeholder.ReplaceAllStringFunc(format, func(found string) string {
		if found == "%%" {
			return "%"
		}
		var next Value
		if len(args) > 0 {
			next, args = args[0], args[1:]
		}
		if next.IsNull() {
			return "(null)"
		}
		return next.String()
	})
}

func formatMessage(a []Value) (Datum, error) {
	if a[0].Type.family() != texts {
		return Datum{}, Unsupported("FORMATMESSAGE with a message's number")
	}
	return Text(FormatMessage(a[0].s, a[1:])), nil
}
