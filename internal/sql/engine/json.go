package engine

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func openJSON(call *tsql.TableFunction, args []expr) *Relation {
	checkArgumentCount("openjson", len(args), 1, 2)
	text := Column{Type: NVarChar(Max)}
	r := &Relation{Params: []Column{text, text}[:len(args)], Columns: []Column{
		{Name: "key", Type: NVarChar(4000), NotNull: true}, {Name: "value", Type: text.Type}, {Name: "type", Type: TinyInt, NotNull: true},
	}}
	if len(call.Schema) > 0 {
		r.Columns = mapSlice(call.Schema, func(column *tsql.SchemaColumn) Column {
			return Column{Name: column.Name, Type: must(DeclaredType(column.Type))}
		})
	}
	r.Scan = func(s Scan) (Cursor, error) {
		document, err := jsonAt(s.Args)
		if err != nil {
			return nil, err
		}
		members := jsonMembers(document)
		if len(call.Schema) > 0 && bytes.HasPrefix(document, []byte("{")) {
			members = []jsonMember{{value: document}}
		}
		rows := make([][]Datum, len(members))
		for i, m := range members {
			if len(call.Schema) == 0 {
				value, kind := jsonValue(m.value)
				rows[i] = []Datum{Text(m.key), value, Int(kind)}
			} else if rows[i], err = jsonRow(m.value, call.Schema, r.Columns); err != nil {
				return nil, err
			}
		}
		return Rows(rows...), nil
	}
	return r
}

func jsonRow(element json.RawMessage, schema []*tsql.SchemaColumn, columns []Column) ([]Datum, error) {
	row := make([]Datum, len(schema))
	for i, column := range schema {
		path := `$."` + column.Name + `"`
		if column.Path != nil {
			path = column.Path.Value
		}
		found, err := jsonFind(element, path)
		if err != nil {
			return nil, err
		}
		if value, kind := jsonValue(found); column.AsJSON == (kind >= jsonArray) {
			if row[i], err = (conversion{from: NVarChar(Max), to: columns[i].Type, style: noStyle}).apply(value); err != nil {
				return nil, err
			}
		}
	}
	return row, nil
}

type jsonMember struct {
	key   string
	value json.RawMessage
}

// jsonMembers lists a valid object's or array's members in order.
func jsonMembers(document json.RawMessage) (members []jsonMember) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	open, _ := decoder.Token() // no document, no members
	for decoder.More() {
		m := jsonMember{key: strconv.Itoa(len(members))}
		if open == json.Delim('{') {
			key, _ := decoder.Token()
			m.key, _ = key.(string)
		}
		if decoder.Decode(&m.value) != nil {
			break
		}
		members = append(members, m)
	}
	return members
}

// OPENJSON's numbers for the kinds of value.
const (
	jsonNull = iota
	jsonString
	jsonNumber
	jsonBoolean
	jsonArray
	jsonObject
)

func jsonValue(raw json.RawMessage) (Datum, int64) {
	var s string
	switch {
	case len(raw) == 0 || raw[0] == 'n':
		return Datum{}, jsonNull
	case json.Unmarshal(raw, &s) == nil:
		return Text(s), jsonString
	}
	kind, ok := map[byte]int64{'t': jsonBoolean, 'f': jsonBoolean, '[': jsonArray, '{': jsonObject}[raw[0]]
	if !ok {
		kind = jsonNumber
	}
	return Text(string(raw)), kind
}

// jsonAt checks the document args[0], and returns the part at the optional path args[1].
func jsonAt(args []Value) (json.RawMessage, error) {
	document := json.RawMessage(strings.TrimSpace(args[0].s))
	if !args[0].IsNull() && !isJSON(document) {
		return nil, Errorf(13609, "JSON text is not properly formatted.")
	}
	if len(args) == 1 {
		return document, nil
	}
	return jsonFind(document, args[1].s)
}

func isJSON(document []byte) bool {
	return json.Valid(document) && (document[0] == '[' || document[0] == '{')
}

var jsonStep = regexp.MustCompile(`^(?:\.([\pL\d_]+)|\."([^"]*)"|\[(\d+)\])`)

// jsonFind follows a path in lax mode, where what is missing is nil.
func jsonFind(document json.RawMessage, path string) (json.RawMessage, error) {
	rest, rooted := strings.CutPrefix(strings.TrimPrefix(path, "lax "), "$")
	for rest != "" || !rooted {
		step := jsonStep.FindStringSubmatch(rest)
		if step == nil || !rooted {
			return nil, Unsupported("the JSON path " + path)
		}
		members := jsonMembers(document)
		i := slices.IndexFunc(members, func(m jsonMember) bool { return m.key == step[1]+step[2]+step[3] })
		if i < 0 {
			return nil, nil
		}
		document, rest = members[i].value, rest[len(step[0]):]
	}
	return document, nil
}

// jsonExtractor is JSON_QUERY if containers is set, and otherwise JSON_VALUE.
func jsonExtractor(containers bool) evaluator {
	return func(args []Value) (Datum, error) {
		found, err := jsonAt(args)
		if value, kind := jsonValue(found); containers == (kind >= jsonArray) {
			return value, err
		}
		return Datum{}, err
	}
}
