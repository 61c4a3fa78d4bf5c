package demo

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// transaction is a session's T-SQL transaction. SQLite's own begins only at the first write,
// so that each earlier statement reads the newest committed rows.
type transaction struct {
	depth      int // @@TRANCOUNT
	descriptor uint64
	name       string
	doomed     bool
	savepoints []savepoint
	writes
}

// writes is the part of a transaction that holds the store's turn. In autocommit it lasts one statement.
type writes struct {
	writing     bool
	world       *world
	tempsBefore map[string]*object
	undo        []func() // for what SQLite's rollback does not reach
	tracked     map[*history]bool
	changed     map[string]*tableChange // by stored name, while a statement changes rows
}

type savepoint struct {
	name   string
	stored string // SQLite's name for it; empty if nothing had been written yet
	world  *world
	temps  map[string]*object
	undo   int
}

type tableChange struct {
	table *object
	db    *database
	rows  int64
}

func (s *session) transact(st *tsql.Transaction) error {
	name := st.Name
	if strings.HasPrefix(name, "@") {
		v, err := s.frame.variable(name)
		if err != nil {
			return err
		}
		name = v.String()
	}
	switch {
	case st.Distributed:
		return engine.Unsupported("distributed transactions")
	case st.Kind == "BEGIN":
		s.beginImplicitly()
		s.begin(name)
		return nil
	case st.Kind == "COMMIT":
		return s.commit()
	case st.Kind == "SAVE":
		return s.save(name)
	}
	return s.rollbackTo(name)
}

func (s *session) begin(name string) {
	if s.tx.depth++; s.tx.depth == 1 {
		s.tx.name, s.tx.descriptor = name, uint64(s.store.nextID())
		s.reply.envChange(tds.EnvChange{Type: tds.EnvBeginTransaction, Transaction: s.tx.descriptor})
	}
}

func (s *session) beginImplicitly() {
	if s.tx.depth == 0 && s.settings.on(tsql.ImplicitTransactionsBit) {
		s.begin("")
	}
}

func errDoomed() error {
	return engine.Errorf(3930, "The current transaction cannot be committed and cannot support operations that write to the log file. Roll back the transaction.")
}

func (s *session) commit() error {
	switch {
	case s.tx.depth == 0:
		return engine.Errorf(3902, "The COMMIT TRANSACTION request has no corresponding BEGIN TRANSACTION.")
	case s.tx.doomed:
		return errDoomed()
	case s.tx.depth > 1:
		s.tx.depth--
		return nil
	}
	if err := s.publishWrites(); err != nil {
		return errors.Join(err, s.rollback())
	}
	s.end(tds.EnvCommitTransaction)
	return nil
}

func (s *session) end(how tds.EnvType) {
	if s.tx.depth > 0 {
		s.reply.envChange(tds.EnvChange{Type: how, Transaction: s.tx.descriptor})
	}
	s.tx = transaction{}
}

// rollback undoes the whole transaction, if there is one.
func (s *session) rollback() error {
	err := s.abandonWrites()
	s.end(tds.EnvRollbackTransaction)
	return err
}

func (s *session) save(name string) error {
	if s.tx.depth == 0 {
		return engine.Errorf(628, "Cannot issue SAVE TRANSACTION when there is no active transaction.")
	}
	point := savepoint{}
	if s.tx.writing {
		var err error
		if point, err = s.mark("saved" + strconv.Itoa(len(s.tx.savepoints))); err != nil {
			return err
		}
	}
	point.name = name
	s.tx.savepoints = append(s.tx.savepoints, point)
	return nil
}

// rollbackTo is ROLLBACK, with the name of a savepoint, of the transaction, or of neither.
func (s *session) rollbackTo(name string) error {
	if s.tx.depth == 0 {
		return engine.Errorf(3903, "The ROLLBACK TRANSACTION request has no corresponding BEGIN TRANSACTION.")
	}
	for i, point := range slices.Backward(s.tx.savepoints) {
		if point.name == name {
			s.tx.savepoints = s.tx.savepoints[:i+1]
			return s.returnTo(point)
		}
	}
	if name != "" && name != s.tx.name {
		return engine.Errorf(6401, "Cannot roll back %s. No transaction or savepoint of that name was found.", name)
	}
	return s.rollback()
}

// control runs one of SQLite's transaction statements, which a cancel must not skip.
func (s *session) control(sql string) error {
	_, err := s.sqlite.Exec(context.Background(), sql)
	return err
}

func (s *session) mark(stored string) (savepoint, error) {
	return savepoint{stored: stored, world: s.tx.world, temps: s.temps, undo: len(s.tx.undo)}, s.control("SAVEPOINT " + stored)
}

func (s *session) returnTo(point savepoint) error {
	if point.stored == "" {
		return s.abandonWrites()
	}
	s.undoAfter(point.undo)
	s.tx.world = point.world
	s.setTemps(point.temps)
	return s.control("ROLLBACK TO " + point.stored)
}

func (s *session) undoAfter(count int) {
	for _, undo := range slices.Backward(s.tx.undo[count:]) {
		undo()
	}
	s.tx.undo = s.tx.undo[:count]
}

func (s *session) startWriting() error {
	timeout := time.Duration(s.settings.lockTimeout) * time.Millisecond
	if err := s.store.takeTurn(s.ctx, timeout, s.spid); err != nil {
		return err
	}
	s.tx.writes = writes{writing: true, world: s.store.committed(), tempsBefore: s.temps, tracked: map[*history]bool{}}
	if err := errors.Join(s.control("BEGIN IMMEDIATE"), s.refresh()); err != nil {
		return errors.Join(err, s.abandonWrites())
	}
	return nil
}

func (s *session) publishWrites() error {
	if !s.tx.writing {
		return nil
	}
	if err := s.store.commit(s.sqlite, s.tx.world, s.tx.tracked); err != nil {
		return errors.Join(err, s.abandonWrites())
	}
	s.tx.writes = writes{}
	s.store.endTurn()
	return nil
}

func (s *session) abandonWrites() (err error) {
	if !s.tx.writing {
		return nil
	}
	if s.sqlite.InTransaction() {
		err = s.control("ROLLBACK")
	}
	s.undoAfter(0)
	s.store.logOutcome(s.tx.world, false)
	s.setTemps(s.tx.tempsBefore)
	s.tx.writes = writes{}
	s.store.endTurn()
	return err
}

// write does one statement's work, wholly or not at all. Work that is not lasting stays within the session's
// temporary tables, and takes no turn.
func (s *session) write(lasting bool, work func() error) error {
	if _, err := s.conn(); err != nil {
		return err
	}
	if lasting && s.tx.doomed {
		return errDoomed()
	}
	if !lasting || s.tx.writing {
		return s.atomically(work)
	}
	if err := s.startWriting(); err != nil {
		return err
	}
	if s.tx.depth > 0 {
		return s.atomically(work)
	}
	if err := work(); err != nil {
		return errors.Join(err, s.abandonWrites())
	}
	return s.publishWrites()
}

// lasts reports whether a write to a table needs the turn. One to a temporary table does only so that ROLLBACK can undo it.
func (s *session) lasts(name string) bool {
	return !strings.HasPrefix(name, "@") && (!strings.HasPrefix(name, "#") || s.tx.depth > 0)
}

func (s *session) atomically(work func() error) error {
	point, err := s.mark("statement")
	if err != nil {
		return err
	}
	switch err = work(); {
	case err == nil:
		return s.control("RELEASE statement")
	case s.sqlite.InTransaction():
		return errors.Join(err, s.returnTo(point), s.control("RELEASE statement"))
	case s.tx.writing: // SQLite answers a cancelled write by rolling back the whole transaction
		return errors.Join(err, s.rollback())
	}
	s.setTemps(point.temps)
	return err
}

// define runs a statement that changes the catalog. It edits s.world, which is a draft meanwhile.
func (s *session) define(change func() error) error {
	s.beginImplicitly()
	return s.redefine(change)
}

func (s *session) redefine(change func() error) error {
	return s.write(true, func() error {
		draft := *s.tx.world
		s.see(&draft)
		if err := change(); err != nil {
			return err
		}
		finished := draft // a world of its own, so that nothing worked out from the draft is kept
		s.tx.world = &finished
		return nil
	})
}

// defineTable is define for a table that may be temporary.
func (s *session) defineTable(name tsql.ObjectName, change func() error) error {
	if s.beginImplicitly(); s.lasts(name.Object) {
		return s.define(change)
	}
	return s.write(false, change)
}

// changeRows runs a statement that writes to table, and keeps the log and the counters. A write to a
// temporary table shows in the log and the locks only inside a transaction, where it holds the turn.
func (s *session) changeRows(table *object, verb string, run func() error) error {
	if table.isVariable() {
		return run()
	}
	if s.tx.writing {
		s.store.running(verb)
		defer s.store.running("")
		s.store.lock(table, writeLock)
	}
	table.counters.statements.Add(1)
	table.counters.lastStatement.Store(time.Now().UnixNano())
	s.tx.changed = map[string]*tableChange{}
	defer func() { s.tx.changed = nil }()
	return run()
}

// noteChange is told by SQLite of every row that is about to be written, also by a cascade.
func (s *session) noteChange(row engine.Change) {
	if s.tx.changed == nil {
		return
	}
	change, seen := s.tx.changed[row.Table]
	if !seen {
		change = s.firstChange(row.Table)
		s.tx.changed[strings.Clone(row.Table)] = change
	}
	if change == nil {
		return
	}
	if s.tx.writing {
		s.store.log(change.db)
	}
	change.rows += int64(row.Rows)
	change.table.counters.count(row.Rows)
	if change.table.tracking != nil {
		change.table.counters.trackedChanges.Add(1)
	}
}

// firstChange returns nil for a table that is not a user's.
func (s *session) firstChange(stored string) *tableChange {
	id, _ := strconv.Atoi(strings.TrimPrefix(stored, "t"))
	table := s.objectByID(id)
	if table == nil {
		return nil
	}
	change := &tableChange{table: table, db: s.world.database(table.database)}
	if !s.tx.writing {
		return change
	}
	s.store.lock(table, writeLock)
	s.tx.undo = append(s.tx.undo, func() { table.counters.rows.Add(-change.rows) })
	if table.tracking != nil {
		s.tx.tracked[change.db.history] = true
	}
	return change
}

// objectByID also finds the session's temporary tables.
func (s *session) objectByID(id int) *object {
	for _, o := range s.temps {
		if o.id == id {
			return o
		}
	}
	return s.world.objects.get(id)
}
