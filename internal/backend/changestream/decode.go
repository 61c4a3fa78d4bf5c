package changestream

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
)

// maxWritten bounds the tables of one transaction. One that writes more counts against all.
const maxWritten = 1 << 13

// The error leaves the message out, because it may hold users' rows.
var errNotUnderstood = errors.New("the server sent a change that test_decoding does not write")

// A decoder reads the messages of test_decoding. PostgreSQL sends a transaction whole, once it has
// committed, under its top-level id and without the subtransactions that it rolled back:
//
//	BEGIN 771
//	table public.sales: INSERT: id[integer]:1
//	table public.sales, "Odd ""schema"""."a.b": TRUNCATE: (no-flags)
//	COMMIT 771
//
// Each line is a message of its own, and only its start is read, so no row's text can pass for a name.
type decoder struct {
	written    map[name]struct{}
	everything bool
	// last is the start of the previous change. A load repeats it for every row.
	last []byte
}

// A transaction is what a decoder has read up to a COMMIT.
type transaction struct {
	id         uint32
	tables     []name
	everything bool
}

// read takes one message, and returns the transaction that it ends, if any.
func (d *decoder) read(message []byte) (t transaction, ended bool, err error) {
	if len(d.last) > 0 && bytes.HasPrefix(message, d.last) {
		return t, false, nil
	}
	word, rest, _ := bytes.Cut(message, []byte(" "))
	switch string(word) {
	case "BEGIN", "message:":
	case "table":
		d.readChange(message, rest)
	case "COMMIT":
		id, err := strconv.ParseUint(string(rest), 10, 32)
		if err != nil {
			return t, false, errNotUnderstood
		}
		t = transaction{uint32(id), slices.Collect(maps.Keys(d.written)), d.everything}
		*d = decoder{last: d.last[:0]}
		return t, true, nil
	default:
		return t, false, errNotUnderstood
	}
	return t, false, nil
}

func (d *decoder) readChange(message, names []byte) {
	tables, rest, ok := cutNames(names)
	if !ok || d.everything || len(d.written)+len(tables) > maxWritten {
		d.written, d.everything = nil, true
		return
	}
	if d.written == nil {
		d.written = map[name]struct{}{}
	}
	for _, table := range tables {
		d.written[table] = struct{}{}
	}
	d.last = append(d.last[:0], message[:len(message)-len(rest)]...)
}

// cutNames reads a list of qualified names, and the colon that ends it.
func cutNames(text []byte) ([]name, []byte, bool) {
	var names []name
	for {
		schema, afterSchema := cutIdentifier(text)
		afterDot, qualified := bytes.CutPrefix(afterSchema, []byte("."))
		table, rest := cutIdentifier(afterDot)
		if !qualified || schema == "" || table == "" {
			return nil, nil, false
		}
		names = append(names, name{schema, table})
		if !bytes.HasPrefix(rest, []byte(", ")) {
			afterColon, closed := bytes.CutPrefix(rest, []byte(":"))
			return names, afterColon, closed
		}
		text = rest[len(", "):]
	}
}

// cutIdentifier undoes PostgreSQL's quote_ident. The identifier is empty if there is none.
func cutIdentifier(text []byte) (identifier string, rest []byte) {
	const quote = `"`
	if !bytes.HasPrefix(text, []byte(quote)) {
		rest = bytes.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz0123456789_")
		return string(text[:len(text)-len(rest)]), rest
	}
	for rest = text; ; identifier += quote {
		part, after, closed := bytes.Cut(rest[len(quote):], []byte(quote))
		if !closed {
			return "", nil
		}
		identifier, rest = identifier+string(part), after
		if !bytes.HasPrefix(rest, []byte(quote)) {
			return identifier, rest
		}
	}
}
