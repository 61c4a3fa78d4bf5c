package engine

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var tableFunctions = map[string]func(call *tsql.TableFunction, args []expr) *Relation{
	"GENERATE_SERIES": generateSeries,
	"STRING_SPLIT":    stringSplit,
	"OPENJSON":        openJSON,
}

func generateSeries(_ *tsql.TableFunction, args []expr) *Relation {
	checkArgumentCount("generate_series", len(args), 2, 3)
	t := sharedType(args)
	if !t.exact() || t.wide() {
		fail(errArgument(t, 1, "generate_series"))
	}
	column := Column{Name: "value", Type: t, NotNull: true}
	return &Relation{Columns: []Column{column}, Params: []Column{column, column, column}[:len(args)], Scan: func(s Scan) (Cursor, error) {
		start, stop, step := s.Args[0], s.Args[1], Int(powersOfTen[t.Scale])
		if len(s.Args) == 3 {
			step = s.Args[2].Datum
		} else if stop.n < start.n {
			step.n = -step.n
		}
		switch {
		case start.IsNull() || stop.IsNull() || step.IsNull():
			return Rows(), nil
		case step.n == 0:
			return nil, Errorf(4199, "Argument value 0 is invalid for argument 3 of generate_series function.")
		}
		return &series{next: start.n, stop: stop.n, step: step.n}, nil
	}}
}

type series struct {
	current, next, stop, step int64
	wrapped                   bool
}

func (s *series) Next() (bool, error) {
	if s.wrapped || s.step > 0 && s.next > s.stop || s.step < 0 && s.next < s.stop {
		return false, nil
	}
	s.current, s.next = s.next, s.next+s.step
	s.wrapped = (s.next > s.current) != (s.step > 0)
	return true, nil
}

func (s *series) Column(int) Datum { return Int(s.current) }
func (s *series) Close()           {}

func stringSplit(_ *tsql.TableFunction, args []expr) *Relation {
	checkArgumentCount("string_split", len(args), 2, 3)
	t := textType(args[0].typ)
	columns := []Column{{Name: "value", Type: t.varying(t.Length)}}
	if len(args) == 3 && args[2].value.n == 1 {
		columns = append(columns, Column{Name: "ordinal", Type: BigInt, NotNull: true})
	}
	return &Relation{Columns: columns, Params: []Column{{Type: t}, {Type: NVarChar(Max)}}, Scan: func(s Scan) (Cursor, error) {
		if textLength(s.Args[1].s) != 1 {
			return nil, Errorf(214, "Procedure expects parameter 'separator' of type 'nchar(1)/nvarchar(1)'.")
		}
		if s.Args[0].IsNull() {
			return Rows(), nil
		}
		var rows [][]Datum
		for part := range strings.SplitSeq(s.Args[0].s, s.Args[1].s) {
			rows = append(rows, []Datum{Text(part), Int(int64(len(rows) + 1))})
		}
		return Rows(rows...), nil
	}}
}
