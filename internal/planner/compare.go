package planner

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// sameAnswer compares results, counts and output values. Without ORDER BY, rows may come in any order.
func sameAnswer(stored, live []byte, dialect tds.Dialect, ordered bool) bool {
	if bytes.Equal(stored, live) {
		return true
	}
	a, errA := tds.DecodeReply(stored, dialect)
	b, errB := tds.DecodeReply(live, dialect)
	return errA == nil && errB == nil &&
		slices.Equal(a.Dones, b.Dones) && slices.Equal(a.ReturnStatuses, b.ReturnStatuses) && slices.Equal(a.ReturnValues, b.ReturnValues) &&
		slices.EqualFunc(a.Results, b.Results, func(a, b tds.ResultSet) bool {
			if !ordered {
				slices.SortFunc(a.RawRows, bytes.Compare)
				slices.SortFunc(b.RawRows, bytes.Compare)
			}
			return reflect.DeepEqual(a.Columns, b.Columns) && slices.EqualFunc(a.RawRows, b.RawRows, bytes.Equal)
		})
}

// provesOtherData reports whether two answers to one SELECT cannot have come from the same data.
// They can if they differ only in the order of their rows or in how the server broke a tie.
func provesOtherData(stored, live []byte, dialect tds.Dialect, ties tsql.Ties) bool {
	if ties.Anywhere || bytes.Equal(stored, live) {
		return false
	}
	a, errA := tds.DecodeReply(stored, dialect)
	b, errB := tds.DecodeReply(live, dialect)
	if errA != nil || errB != nil || len(a.Results) != 1 || len(b.Results) != 1 {
		return false
	}
	first, second := a.Results[0], b.Results[0]
	if len(first.Rows) != len(second.Rows) {
		return true
	}
	// Where TOP has cut rows off, either run may have kept any of those that tie for the last places.
	cut := ties.Top > 0 && int64(len(first.Rows)) >= ties.Top
	for i, column := range first.Columns {
		if cut && !isSortColumn(first.Columns, column.Name, ties) || i >= len(second.Columns) {
			continue
		}
		if !sameValues(first.Rows, second.Rows, i) {
			return true
		}
	}
	// Equal columns can still be paired differently. Sums of floats are left out, having no exact value.
	return !cut && !slices.Equal(exactRows(first.Rows), exactRows(second.Rows))
}

func isSortColumn(columns []tds.Column, name string, ties tsql.Ties) bool {
	namesakes := 0
	for _, column := range columns {
		if tsql.MayBeSameName(column.Name, name) {
			namesakes++
		}
	}
	return name != "" && namesakes == 1 && slices.Contains(strings.Split(ties.OrderBy, "\x00"), name)
}

// sameValues compares one column of two results as a multiset.
func sameValues(a, b [][]tds.Value, column int) bool {
	split := func(rows [][]tds.Value) (floats []float64, others []string) {
		for _, row := range rows {
			if value := row[column]; value.Kind() == tds.KindFloat {
				floats = append(floats, value.Float())
			} else {
				others = append(others, comparableText(value))
			}
		}
		slices.Sort(floats)
		slices.Sort(others)
		return floats, others
	}
	floatsA, othersA := split(a)
	floatsB, othersB := split(b)
	return slices.Equal(othersA, othersB) && slices.EqualFunc(floatsA, floatsB, nearlyEqual)
}

// nearlyEqual allows for the order in which a parallel plan adds floats up.
func nearlyEqual(a, b float64) bool {
	const tolerance = 1e-6
	return math.Abs(a-b) <= tolerance*max(math.Abs(a), math.Abs(b), 1)
}

// comparableText folds text as a collation may. Of values that it takes for equal, GROUP BY, DISTINCT and MIN return any one.
func comparableText(value tds.Value) string {
	if value.Kind() == tds.KindText {
		return "'" + tsql.FoldName(value.Text())
	}
	return value.String()
}

// exactRows returns the sorted rows without their floats.
func exactRows(rows [][]tds.Value) []string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		for _, value := range row {
			if value.Kind() != tds.KindFloat {
				texts[i] += comparableText(value) + "\x00"
			}
		}
	}
	slices.Sort(texts)
	return texts
}
