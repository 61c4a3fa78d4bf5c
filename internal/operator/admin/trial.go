package admin

import (
	"context"
	"errors"

	mssql "github.com/microsoft/go-mssqldb"
)

type action func(context.Context) error

// A change is one way to make a cached result wrong.
type change struct {
	name string
	// prepare runs before the reading under which a fill would be stored, and apply after it.
	prepare, apply action
	undo           action // runs after the second reading
	// optional says that a platform, or a source, may refuse it.
	optional bool
	judge    func(before, after reading) (Outcome, string)
}

const switchTrial = "SWITCH"

func (s *scratch) changes() []change {
	table := s.table.String()
	update := s.write("UPDATE " + table + " SET n = n + 1")
	return []change{
		{name: "INSERT", apply: s.write("INSERT INTO " + table + " (id, n) VALUES (2, 0)"), judge: moved},
		{name: "UPDATE", apply: update, judge: moved},
		{name: "DELETE", apply: s.write("DELETE FROM " + table + " WHERE id = 2"), judge: moved},
		{name: "commit after a fill", prepare: steps(s.exec("BEGIN TRANSACTION"), update), apply: s.exec("COMMIT"), judge: heldBackOrMoved},
		{name: "write left open", apply: steps(s.exec("BEGIN TRANSACTION"), update), undo: s.exec("ROLLBACK"), judge: movedIfEarly},
		{name: "rollback during a fill", apply: steps(s.exec("BEGIN TRANSACTION"), update, s.exec("ROLLBACK")), judge: movedIfEarly},
		{name: "TRUNCATE", apply: s.write("TRUNCATE TABLE " + table), judge: moved},
		{name: "bulk load", apply: steps(s.bulkLoad, s.announce), optional: true, judge: moved},
		{
			name: switchTrial, prepare: s.write("INSERT INTO " + table + " (id, n) VALUES (9, 0)"),
			apply: s.write("ALTER TABLE " + table + " SWITCH TO " + s.spare.String()), optional: true, judge: moved,
		},
		{name: "ALTER TABLE", apply: s.exec("ALTER TABLE " + table + " ADD added int NULL"), judge: moved},
		{
			name: "REVOKE", prepare: s.exec("GRANT SELECT ON " + table + " TO public"),
			apply: s.exec("REVOKE SELECT ON " + table + " FROM public"), optional: true, judge: rightsMoved,
		},
	}
}

func steps(actions ...action) action {
	return func(ctx context.Context) error {
		for _, act := range actions {
			if act == nil {
				continue
			}
			if err := act(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// lockTimeout is the server's error for a reading that gave up behind a writer.
const lockTimeout = 1222

func (s *scratch) try(ctx context.Context, c change) (Trial, error) {
	var before reading
	var unreadable error
	err := steps(c.prepare, func(ctx context.Context) error {
		before, unreadable = s.readOrBlock(ctx)
		return nil
	}, c.apply)(ctx)
	if refusal, ok := errors.AsType[mssql.Error](err); ok && c.optional {
		return Trial{Change: c.name, Outcome: NotRun, Detail: refusal.Message}, nil
	}
	if err = errors.Join(err, unreadable); err != nil {
		return Trial{}, err
	}
	after, err := s.readOrBlock(ctx)
	outcome, detail := c.judge(before, after)
	return Trial{Change: c.name, Outcome: outcome, Detail: detail}, errors.Join(err, steps(c.undo)(ctx))
}

// readOrBlock takes a reading that gave up behind a writer for a busy one.
func (s *scratch) readOrBlock(ctx context.Context) (reading, error) {
	r, err := s.read(ctx)
	if blocked, ok := errors.AsType[mssql.Error](err); ok && blocked.Number == lockTimeout {
		r.busy, err = true, nil
	}
	return r, err
}

func moved(before, after reading) (Outcome, string) {
	if before.token == after.token {
		return Missed, "the token did not move"
	}
	return Noticed, ""
}

func heldBackOrMoved(before, after reading) (Outcome, string) {
	if before.busy {
		return Noticed, "the open write kept the fill from being stored"
	}
	return moved(before, after)
}

func movedIfEarly(before, after reading) (Outcome, string) {
	if !after.early {
		return NotNeeded, "this source is used only for reads of committed rows"
	}
	return moved(before, after)
}

func rightsMoved(before, after reading) (Outcome, string) {
	if after.rights == "" {
		return NotNeeded, "without a log token, rights are asked again in each user's session"
	}
	return moved(reading{token: before.rights}, reading{token: after.rights})
}
