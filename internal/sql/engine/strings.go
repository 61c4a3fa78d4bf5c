package engine

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/shopspring/decimal"
	"golang.org/x/text/encoding/charmap"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var stringFunctions = map[string]builtin{
	"LEN":                  {params: "s", result: positionIn(0), eval: func(a []Value) (Datum, error) { return Int(int64(textLength(strings.TrimRight(a[0].s, " ")))), nil }},
	"DATALENGTH":           {params: "a", result: positionIn(0), eval: dataLength},
	"UPPER":                mapping(strings.ToUpper),
	"LOWER":                mapping(strings.ToLower),
	"REVERSE":              mapping(reverse),
	"TRIM":                 trimming(strings.Trim),
	"LTRIM":                trimming(strings.TrimLeft),
	"RTRIM":                trimming(strings.TrimRight),
	"LEFT":                 {params: "si", result: cutTo(1), eval: func(a []Value) (Datum, error) { return substring(a[0], 1, a[1].n) }},
	"RIGHT":                {params: "si", result: cutTo(1), eval: func(a []Value) (Datum, error) { return substring(a[0], int64(textLength(a[0].s))-a[1].n+1, a[1].n) }},
	"SUBSTRING":            {params: "bii", result: cutTo(2), eval: func(a []Value) (Datum, error) { return substring(a[0], a[1].n, a[2].n) }},
	"CHARINDEX":            {params: "ss|i", result: positionIn(1), bind: charIndex},
	"PATINDEX":             {params: "ss", result: positionIn(1), bind: patIndex},
	"REPLACE":              {params: "sss", result: longestOf, bind: replace},
	"TRANSLATE":            {params: "sss", result: longestOf, eval: translate},
	"STUFF":                {params: "siis", result: longestOf, eval: stuff, takesNulls: true},
	"REPLICATE":            {params: "si", result: longestOf, eval: func(a []Value) (Datum, error) { return replicate(a[0], a[1].n) }},
	"SPACE":                {params: "i", result: returns(VarChar(maxBytes)), eval: func(a []Value) (Datum, error) { return replicate(Value{Char(1), Text(" ")}, a[0].n) }},
	"CONCAT":               {params: "ss*", result: joinedType, eval: func(a []Value) (Datum, error) { return joinValues(a, "") }, takesNulls: true},
	"CONCAT_WS":            {params: "sss*", result: longestOf, eval: func(a []Value) (Datum, error) { return joinValues(a[1:], a[0].s) }, takesNulls: true},
	"QUOTENAME":            {params: "s|s", result: returns(NVarChar(258)), eval: quoteName},
	"PARSENAME":            {params: "si", result: returns(SysName), eval: parseName},
	"FORMATMESSAGE":        {params: "a*", result: returns(NVarChar(2048)), eval: formatMessage, takesNulls: true},
	"SQL_VARIANT_PROPERTY": {params: "as", result: returns(SysName), eval: variantProperty},
	"ASCII":                {params: "s", result: returns(Integer), eval: firstCode(func(r rune) rune { b, _ := charmap.Windows1252.EncodeRune(inCodePage(r)); return rune(b) })},
	"UNICODE":              {params: "s", result: returns(Integer), eval: firstCode(func(r rune) rune { return rune(utf16.AppendRune(nil, r)[0]) })},
	"CHAR":                 {params: "i", result: returns(Char(1)), eval: character(0xff, func(n int64) rune { return charmap.Windows1252.DecodeByte(byte(n)) })},
	"NCHAR":                {params: "i", result: returns(Type{Kind: KindNChar, Length: 1}), eval: character(0xffff, func(n int64) rune { return rune(n) })},
	"STR":                  {params: "f|ii", result: returns(VarChar(maxBytes)), eval: formatFixed},
	"ISNUMERIC":            {params: "s", result: returns(Integer), eval: convertible(Double, Money), takesNulls: true},
	"ISDATE":               {params: "s", result: returns(Integer), eval: convertible(DateTime), takesNulls: true},
	"ISJSON":               {params: "s", result: returns(Integer), eval: func(a []Value) (Datum, error) { return Bool(isJSON([]byte(strings.TrimSpace(a[0].s)))), nil }},
	"JSON_VALUE":           {params: "ss", result: returns(NVarChar(4000)), eval: jsonExtractor(false)},
	"JSON_QUERY":           {params: "s|s", result: returns(NVarChar(Max)), eval: jsonExtractor(true)},
	"HASHBYTES":            {params: "sb", result: returns(VarBinary(maxBytes)), eval: hashBytes},
	"CHECKSUM":             {params: "a*", result: returns(Integer), eval: checksum(strings.ToLower), takesNulls: true},
	"BINARY_CHECKSUM":      {params: "a*", result: returns(Integer), eval: checksum(strings.Clone), takesNulls: true},
}

// variantProperty spells as text what SQL Server gives as a sql_variant.
func variantProperty(a []Value) (Datum, error) {
	switch t := a[0].Type; strings.ToLower(a[1].s) {
	case "basetype":
		return Text(t.Name()), nil
	case "precision":
		return Text(strconv.Itoa(t.Precision)), nil
	case "scale":
		return Text(strconv.Itoa(t.Scale)), nil
	case "maxlength":
		return Text(strconv.Itoa(t.Length)), nil
	}
	return Datum{}, nil
}

func positionIn(i int) func([]expr) Type {
	return func(args []expr) Type {
		if args[i].typ.Length == Max {
			return BigInt
		}
		return Integer
	}
}

func varyingFirst(args []expr) Type { return args[0].typ.varying(args[0].typ.Length) }

// cutTo is the first argument's type, no longer than argument i if that is a constant.
func cutTo(i int) func([]expr) Type {
	return func(args []expr) Type {
		t := args[0].typ
		if args[i].constant {
			return t.varying(int(min(int64(t.Length), args[i].value.n)))
		}
		return t.varying(t.Length)
	}
}

func joinedType(args []expr) Type {
	t, length := VarChar(1), 0
	for _, arg := range args {
		if arg.typ.family() == texts {
			t, length = commonType(t, arg.typ), length+arg.typ.Length
		}
	}
	return t.varying(length)
}

func longestOf(args []expr) Type { return joinedType(args).varying(maxBytes) }

func mapping(f func(string) string) builtin {
	return builtin{params: "s", result: varyingFirst, eval: func(a []Value) (Datum, error) { return Text(f(a[0].s)), nil }}
}

func trimming(trim func(s, cutset string) string) builtin {
	return builtin{params: "s|s", result: varyingFirst, eval: func(a []Value) (Datum, error) {
		if len(a) == 2 {
			return Text(trim(a[0].s, a[1].s)), nil
		}
		return Text(trim(a[0].s, " ")), nil
	}}
}

func reverse(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

func dataLength(a []Value) (Datum, error) {
	switch t := a[0].Type; {
	case t.national():
		return Int(2 * int64(textLength(a[0].s))), nil
	case t.family() == texts:
		return Int(int64(textLength(a[0].s))), nil
	case t.sized():
		return Int(int64(len(a[0].s))), nil
	}
	return Int(int64(a[0].Type.Size())), nil
}

func substring(v Value, start, length int64) (Datum, error) {
	if length < 0 {
		return Datum{}, Errorf(537, "Invalid length parameter passed to the LEFT or SUBSTRING function.")
	}
	bounds := func(size int) (int64, int64) {
		clamp := func(n int64) int64 { return max(0, min(n, int64(size))) }
		return clamp(start - 1), clamp(min(start, maxValueBytes) - 1 + min(length, 1<<62))
	}
	if v.class == storedBlob || len(v.s) == utf8.RuneCountInString(v.s) {
		from, to := bounds(len(v.s))
		return Datum{class: v.class, s: v.s[from:max(from, to)]}, nil
	}
	units := utf16.Encode([]rune(v.s))
	from, to := bounds(len(units))
	return Text(string(utf16.Decode(units[from:max(from, to)]))), nil
}

// folder returns what makes strings equal under the collation of args. It keeps every character's byte offset.
func folder(args []expr) func(string) string {
	if caseRuleOf(args).matchesCase() {
		return strings.Clone
	}
	return func(s string) string {
		return strings.Map(func(r rune) rune {
			if lower := unicode.ToLower(r); utf8.RuneLen(lower) == utf8.RuneLen(r) {
				return lower
			}
			return r
		}, s)
	}
}

// validText keeps folding from moving offsets, as it would by replacing malformed bytes.
func validText(s string) string { return strings.ToValidUTF8(s, string(utf8.RuneError)) }

func charIndex(_ *compiler, args []expr, _ Type) evaluator {
	fold := folder(args)
	return func(a []Value) (Datum, error) {
		from := int64(1)
		if len(a) == 3 {
			from = max(1, a[2].n)
		}
		rest, err := substring(Value{Datum: Text(validText(a[1].s))}, from, maxValueBytes)
		if start := strings.Index(fold(rest.s), fold(a[0].s)); start >= 0 && a[0].s != "" {
			return Int(from + int64(textLength(rest.s[:start]))), err
		}
		return Int(0), err
	}
}

func patIndex(_ *compiler, args []expr, _ Type) evaluator {
	matcher := likeMatcher{matchCase: caseRuleOf(args).matchesCase()}
	return func(a []Value) (Datum, error) {
		rest := strings.TrimLeft(a[0].s, "%")
		pattern, err := matcher.compile(rest, "", "")
		if err != nil {
			return Datum{}, err
		}
		if match := pattern.FindStringIndex(a[1].s); match != nil && (match[0] == 0 || rest != a[0].s) {
			return Int(1 + int64(textLength(a[1].s[:match[0]]))), nil
		}
		return Int(0), nil
	}
}

func replace(_ *compiler, args []expr, _ Type) evaluator {
	fold := folder(args)
	return func(a []Value) (Datum, error) {
		var b strings.Builder
		rest := validText(a[0].s)
		folded, needle := fold(rest), fold(a[1].s)
		for b.Len() <= maxValueBytes {
			start := strings.Index(folded, needle)
			if start < 0 || needle == "" {
				return Text(b.String() + rest), nil
			}
			b.WriteString(rest[:start] + a[2].s)
			rest, folded = rest[start+len(needle):], folded[start+len(needle):]
		}
		return Datum{}, errTooLong()
	}
}

func translate(a []Value) (Datum, error) {
	from, to := []rune(strings.ToLower(a[1].s)), []rune(a[2].s)
	if len(from) != len(to) {
		return Datum{}, Errorf(9828, "The second and third arguments of the TRANSLATE built-in function must contain an equal number of characters.")
	}
	return Text(strings.Map(func(r rune) rune {
		folded, _ := nextFolded(string(r))
		if i := slices.Index(from, folded); i >= 0 {
			return to[i]
		}
		return r
	}, a[0].s)), nil
}

func stuff(a []Value) (Datum, error) {
	runes, start, length := []rune(a[0].s), a[1].n-1, a[2].n
	if start < 0 || start >= int64(len(runes)) || length < 0 || a[2].IsNull() {
		return Datum{}, nil
	}
	rest := runes[start:]
	return Text(string(runes[:start]) + a[3].s + string(rest[min(length, int64(len(rest))):])), nil
}

func replicate(v Value, times int64) (Datum, error) {
	if times < 0 {
		return Datum{}, nil
	}
	if v.Type.Length != Max {
		times = min(times, int64(v.Type.longest()/max(1, textLength(v.s))))
	}
	if v.s != "" && times > int64(maxValueBytes/len(v.s)) {
		return Datum{}, errTooLong()
	}
	return Text(strings.Repeat(v.s, int(times))), nil
}

func joinValues(values []Value, separator string) (Datum, error) {
	var parts []string
	size := 0
	for _, v := range values {
		if !v.IsNull() {
			parts, size = append(parts, v.s), size+len(v.s)+len(separator)
		}
	}
	if size > maxValueBytes {
		return Datum{}, errTooLong()
	}
	return Text(strings.Join(parts, separator)), nil
}

func quoteName(a []Value) (Datum, error) {
	mark := "["
	if len(a) == 2 {
		mark = a[1].s
	}
	for _, pair := range []string{"[]", "''", `""`, "()", "<>", "{}", "``"} {
		if len(mark) == 1 && strings.Contains(pair, mark) && textLength(a[0].s) <= SysName.Length {
			return Text(pair[:1] + strings.ReplaceAll(a[0].s, pair[1:], pair[1:]+pair[1:]) + pair[1:]), nil
		}
	}
	return Datum{}, nil
}

func parseName(a []Value) (Datum, error) {
	if name, err := tsql.ParseName(a[0].s); err == nil && a[1].n >= 1 && a[1].n <= 4 {
		if part := []string{name.Object, name.Schema, name.Database, name.Server}[a[1].n-1]; part != "" {
			return Text(part), nil
		}
	}
	return Datum{}, nil
}

func firstCode(code func(rune) rune) evaluator {
	return func(a []Value) (Datum, error) {
		for _, r := range a[0].s {
			return Int(int64(code(r))), nil
		}
		return Datum{}, nil
	}
}

func character(highest int64, decode func(int64) rune) evaluator {
	return func(a []Value) (Datum, error) {
		if a[0].n < 0 || a[0].n > highest {
			return Datum{}, nil
		}
		return Text(string(decode(a[0].n))), nil
	}
}

// integerOr returns the optional integer argument i.
func integerOr(a []Value, i int, otherwise int64) int64 {
	if i < len(a) {
		return a[i].n
	}
	return otherwise
}

func formatFixed(a []Value) (Datum, error) {
	width, places := integerOr(a, 1, 10), min(integerOr(a, 2, 0), 16)
	if width < 1 || width > maxBytes || places < 0 {
		return Datum{}, nil
	}
	for ; places >= 0; places-- {
		if s := decimal.NewFromFloat(a[0].Float()).StringFixed(int32(places)); int64(len(s)) <= width {
			return Text(strings.Repeat(" ", int(width)-len(s)) + s), nil
		}
	}
	return Text(strings.Repeat("*", int(width))), nil
}

func convertible(types ...Type) evaluator {
	return func(a []Value) (Datum, error) {
		return Bool(strings.TrimSpace(a[0].s) != "" && slices.ContainsFunc(types, func(t Type) bool {
			_, err := a[0].Convert(t)
			return err == nil
		})), nil
	}
}

var hashes = map[string]func() hash.Hash{"MD5": md5.New, "SHA": sha1.New, "SHA1": sha1.New, "SHA2_256": sha256.New, "SHA2_512": sha512.New}

func hashBytes(a []Value) (Datum, error) {
	newHash, ok := hashes[strings.ToUpper(a[0].s)]
	if !ok {
		return Datum{}, nil
	}
	input, err := a[1].Convert(VarBinary(Max))
	h := newHash()
	h.Write(input.Bytes())
	return Blob(h.Sum(nil)), err
}

// checksum is equal for equal arguments, but is not SQL Server's number, whose algorithm is not documented.
func checksum(fold func(string) string) evaluator {
	return func(a []Value) (Datum, error) {
		var b []byte
		for _, v := range a {
			b = append(strconv.AppendInt(append(b, byte(v.class)), v.n, 16), fold(strings.TrimRight(v.s, " "))...)
		}
		return Int(int64(int32(crc32.ChecksumIEEE(b)))), nil
	}
}
