package insights

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/tds"
)

// workAllowance is what a query that has a turn may use outside the budget, so that
// an operator can still see why the budget is spent.
const workAllowance = 16 << 20

// limits bound one query.
type limits struct {
	time        time.Duration // the wait for its turn included
	resultBytes int
	workBytes   int64 // for sorts and joins
}

var defaultLimits = limits{time: 30 * time.Second, resultBytes: 64 << 20, workBytes: 256 << 20}

// SQL Server's numbers for the failures of a query as a whole.
const (
	numberTimeout    = 10961
	numberUnreadable = 823
)

// Query is a SELECT on the queryinsights views.
type Query struct {
	Statement *tsql.SelectStatement
	Text      string // the batch that Statement is from, for the line numbers of errors
	// Declarations and Params are those of sp_executesql.
	Declarations string
	Params       []tds.Param
	Dialect      tds.Dialect
	// Memory, if set, is charged for the result. The caller releases it.
	Memory *budget.Claim
}

const partialWarning = "Warning: some nodes of the fleet did not answer, so their rows are missing. The proxy's log has the cause."

// Query returns the result's COLMETADATA and ROW tokens, any warning, and the number of rows.
// Its error is ctx's, or else an *engine.Error.
func (st *Store) Query(ctx context.Context, v Viewer, q Query) (tokens []byte, rows int64, err error) {
	var encoder *engine.Encoder
	partial, err := st.run(ctx, v, q, func(columns []engine.Column) {
		encoder = engine.NewEncoder(columns)
		tokens = encoder.AppendMetadata(nil, q.Dialect)
	}, func(row []engine.Datum) (size int, err error) {
		rows++
		tokens, err = encoder.AppendRow(tokens, row)
		return len(tokens), err
	})
	if err != nil {
		return nil, 0, err
	}
	if partial {
		tokens = tds.Message{Class: 10, State: 1, Server: "tdscache", Line: 1, Text: partialWarning}.Append(tokens, q.Dialect)
	}
	return tokens, rows, nil
}

// Result is a query's answer for a Go caller.
type Result struct {
	Columns []engine.Column
	Rows    [][]engine.Value
}

// Select runs the text of one SELECT, with errors as Query's.
func (st *Store) Select(ctx context.Context, v Viewer, text string) (*Result, error) {
	q, err := parseQuery(text)
	if err != nil {
		return nil, err
	}
	var result Result
	var size int
	_, err = st.run(ctx, v, q, func(columns []engine.Column) { result.Columns = columns }, func(row []engine.Datum) (int, error) {
		values := make([]engine.Value, len(row))
		for i, d := range row {
			values[i] = engine.Value{Type: result.Columns[i].Type, Datum: d}
			size += int(unsafe.Sizeof(values[i])) + len(d.Text())
		}
		result.Rows = append(result.Rows, values)
		return size, nil
	})
	if err != nil {
		return nil, err
	}
	return &result, nil
}

func parseQuery(text string) (Query, error) {
	batch, err := tsql.Parse(text, tsql.Options{})
	if err != nil {
		return Query{}, engine.Errorf(102, "Incorrect syntax: %v.", err)
	}
	if len(batch.Statements) == 1 {
		if statement, ok := batch.Statements[0].(*tsql.SelectStatement); ok {
			return Query{Statement: statement, Text: text}, nil
		}
	}
	return Query{}, engine.Unsupported("anything but one SELECT")
}

// run hands a query's columns to begin, and each row to add, which returns the result's size so far.
// It reports whether rows of other nodes are missing.
func (st *Store) run(caller context.Context, v Viewer, q Query, begin func([]engine.Column), add func([]engine.Datum) (int, error)) (partial bool, err error) {
	ctx, cancel := context.WithTimeout(caller, st.limits.time)
	defer cancel()
	leave, err := st.turns.take(ctx, v.Login, q)
	if err != nil {
		return false, st.failure(caller, ctx, err)
	}
	defer leave()
	r := st.newReader(ctx, v)
	r.memory = st.opts.Memory.ClaimWith(workAllowance)
	defer r.memory.Release()
	charged := 0
	err = st.execute(r, q, begin, func(row []engine.Datum) error {
		size, err := add(row)
		if size > st.limits.resultBytes {
			return &engine.Error{Number: engine.NumberNoMemory}
		}
		if err == nil && q.Memory != nil && !q.Memory.Grow(int64(size-charged)) {
			r.starved = true
			return r.interruption()
		}
		charged = size
		return err
	})
	if err != nil && r.starved {
		err = noRoom()
	}
	return r.partial, st.failure(caller, ctx, err)
}

// failure gives an error the number that SQL Server would.
func (st *Store) failure(caller, ctx context.Context, err error) error {
	if _, numbered := errors.AsType[*engine.Error](err); numbered || err == nil {
		return err
	}
	switch {
	case caller.Err() != nil:
		return caller.Err()
	case ctx.Err() != nil:
		return engine.Errorf(numberTimeout, "The query took longer than the %v that a query on queryinsights may take. %s", st.limits.time, narrowIt)
	}
	st.opts.Logger.Warn("history cannot be read", "error", err)
	return engine.Errorf(numberUnreadable, "The history cannot be read. The proxy's log has the cause.")
}

const narrowIt = "Add TOP, or a condition on submit_time."

func noRoom() error {
	return engine.Errorf(engine.NumberNoMemory, "The proxy has too little memory free for this query on queryinsights. "+
		"Try it again later, or raise --memory-size. %s", narrowIt)
}

func (st *Store) execute(r *reader, q Query, begin func([]engine.Column), sink func([]engine.Datum) error) error {
	statement, err := compile(r, q)
	if err != nil {
		return err
	}
	conn, err := engine.Open(":memory:")
	if err != nil {
		return err
	}
	defer conn.Close()
	// Sorts must not spill query text into files.
	if err := conn.Script(r.ctx, "PRAGMA temp_store = MEMORY"); err != nil {
		return err
	}
	var held int64
	conn.LimitMemory(func(bytes int64) bool {
		held += bytes
		if bytes > 0 && (held > st.limits.workBytes || !r.charge(bytes)) {
			held -= bytes
			return false
		}
		r.memory.Shrink(max(0, -bytes))
		return true
	})
	begin(statement.Columns)
	_, err = statement.Run(r.ctx, conn, sink)
	if e, ok := errors.AsType[*engine.Error](err); ok && e.Number == engine.NumberNoMemory {
		return engine.Errorf(e.Number, "A query on queryinsights may use %d MiB to sort and join, and return %d MiB; this one needs more. %s",
			st.limits.workBytes>>20, st.limits.resultBytes>>20, narrowIt)
	}
	return err
}

func compile(r *reader, q Query) (*engine.Statement, error) {
	if hasInto(q.Statement) {
		return nil, engine.Unsupported("SELECT INTO from queryinsights")
	}
	variables, err := bind(q.Declarations, q.Params)
	if err != nil {
		return nil, err
	}
	c := &catalog{reader: r, relations: map[string]*engine.Relation{}, variables: variables}
	statement, err := engine.Compile(engine.Env{Catalog: c, Text: q.Text}, q.Statement)
	if err == nil && len(statement.Assigns) > 0 {
		return nil, engine.Unsupported("assigning a variable from queryinsights")
	}
	return statement, err
}

func hasInto(statement *tsql.SelectStatement) (found bool) {
	tsql.Inspect(statement, func(n tsql.Node) bool {
		if s, ok := n.(*tsql.Select); ok && s.Into != nil {
			found = true
		}
		return !found
	})
	return found
}
