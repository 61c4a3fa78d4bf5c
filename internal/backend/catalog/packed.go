package catalog

import (
	"context"
	"database/sql"
	"encoding/xml"
	"fmt"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Babelfish reads each batch with a parser that is slow, and on a new connection very slow: it
// takes seconds over a catalog query. So such queries are packed into calls of query_to_xml,
// which hands them straight to PostgreSQL's parser and returns each result as one value.
const packedMarker = "packed"

// pack turns SELECTs, separated by semicolons, into one. Names in them must be string literals.
func (d *dialect) pack(selects string) string {
	if !d.traits.slowParser {
		return selects
	}
	packed, start, inString := "SELECT '"+packedMarker+"'", 0, false
	for i, c := range selects + ";" {
		inString = inString != (c == '\'')
		if c == ';' && !inString {
			packed += ", pg_catalog.query_to_xml(" + tsql.QuoteString(selects[start:i]) + ", 'true', 'false', '')"
			start = i + 1
		}
	}
	return packed
}

// ask runs a batch whose last statement came from pack.
func (d *dialect) ask(ctx context.Context, q Querier, batch string) *reply {
	return d.unpacked(ask(ctx, q, batch))
}

func (d *dialect) unpacked(r *reply) *reply {
	last := len(r.sets) - 1
	if !d.traits.slowParser || r.err != nil || last < 0 || len(r.sets[last]) != 1 {
		return r
	}
	if row := r.sets[last][0]; len(row) > 0 && row[0].String == packedMarker {
		r.sets = slices.Clip(r.sets[:last]) // In a joined batch, the next part's results lie behind these.
		for _, value := range row[1:] {
			set, err := unpack(value.String)
			if err != nil {
				return &reply{err: err}
			}
			r.sets = append(r.sets, set)
		}
	}
	return r
}

// read runs catalog SELECTs on the monitor's connection.
func (c *conn) read(ctx context.Context, selects string) *reply {
	return c.ask(ctx, c, c.pack(selects))
}

func unpack(text string) ([]Row, error) {
	var table struct {
		Rows []struct {
			Values []struct {
				Null bool   `xml:"nil,attr"`
				Text string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"row"`
	}
	if err := xml.Unmarshal([]byte(text), &table); err != nil {
		return nil, fmt.Errorf("unexpected answer from the backend's catalog: %w", err)
	}
	set := make([]Row, len(table.Rows))
	for i, row := range table.Rows {
		for _, value := range row.Values {
			set[i] = append(set[i], sql.NullString{String: value.Text, Valid: !value.Null})
		}
	}
	return set, nil
}
