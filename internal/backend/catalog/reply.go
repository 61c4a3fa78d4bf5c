package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"strconv"
)

// A reply reads a batch's result sets in order, and each row's values in order. It keeps the
// first error and gives zero values after it, so callers check once, with end.
type reply struct {
	sets [][]Row
	row  Row
	err  error
}

func ask(ctx context.Context, q Querier, batch string) *reply {
	sets, err := q.Query(ctx, batch)
	return &reply{sets: sets, err: err}
}

func (r *reply) fail(problem string) {
	if r.err == nil {
		r.err = fmt.Errorf("unexpected answer from the backend's catalog: %s", problem)
	}
}

// more reports whether another result set follows.
func (r *reply) more() bool { return r.err == nil && len(r.sets) > 0 }

func (r *reply) nextSet() []Row {
	if !r.more() {
		r.fail("a result set is missing")
		return nil
	}
	set := r.sets[0]
	r.sets = r.sets[1:]
	return set
}

// rows moves to each row of the next result set.
func (r *reply) rows() iter.Seq[Row] {
	set := r.nextSet()
	return func(yield func(Row) bool) {
		for _, r.row = range set {
			if r.err != nil || !yield(r.row) {
				return
			}
		}
	}
}

// one moves to the only row of the next result set.
func (r *reply) one() *reply {
	if set := r.nextSet(); len(set) == 1 {
		r.row = set[0]
	} else {
		r.fail(strconv.Itoa(len(set)) + " rows instead of one")
	}
	return r
}

func (r *reply) optional() sql.NullString {
	if len(r.row) == 0 {
		r.fail("a column is missing")
	}
	if r.err != nil {
		return sql.NullString{}
	}
	value := r.row[0]
	r.row = r.row[1:]
	return value
}

func (r *reply) text() string {
	value := r.optional()
	if !value.Valid {
		r.fail("a value is NULL")
	}
	return value.String
}

func (r *reply) parse(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		r.fail("a value is not a number")
	}
	return n
}

func (r *reply) int64() int64 { return r.parse(r.text()) }
func (r *reply) int() int     { return int(r.int64()) }
func (r *reply) bool() bool   { return r.int64() != 0 }

func (r *reply) int64Or(null int64) int64 {
	if value := r.optional(); value.Valid {
		return r.parse(value.String)
	}
	return null
}

// index reads a position in a list of the given length.
func (r *reply) index(length int) int {
	i := r.int()
	if i < 0 || i >= length {
		r.fail("a row answers no question")
		return 0
	}
	return i
}

// end returns the first error, counting an unread result set as one.
func (r *reply) end() error {
	if r.more() {
		r.fail("there are too many result sets")
	}
	return r.err
}
