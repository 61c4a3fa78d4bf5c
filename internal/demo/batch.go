package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// frame is one running batch, procedure or function.
type frame struct {
	outer     *frame // nil for a batch sent as such
	depth     int
	text      string
	module    *object
	variables map[string]*engine.Value
	tables    map[string]*object
	cursors   map[string]*cursor
	lastID    int // temporary tables with a higher id were made in this frame

	isCall       bool         // the root of an RPC, whose DONEPROC reports any failure
	inStatement  bool         // a function's, which keeps to the catalog of the statement that calls it
	trying       bool         // an error goes to a CATCH, here or further out
	caught       *tds.Message // inside a CATCH
	capture      *capture     // takes the result sets, inside INSERT .. EXEC
	result       engine.Value // of RETURN
	lastIdentity engine.Datum
}

func newFrame(text string) *frame {
	return &frame{text: text, variables: map[string]*engine.Value{}}
}

func (f *frame) variable(name string) (*engine.Value, error) {
	if v := f.variables[fold(name)]; v != nil {
		return v, nil
	}
	return nil, errUndeclared(name)
}

// jump is an error that only moves control: whatever caused it has been dealt with.
type jump string

func (j jump) Error() string { return string(j) }

const (
	jumpBreak    jump = "BREAK"
	jumpContinue jump = "CONTINUE"
	jumpReturn   jump = "RETURN"
	jumpAbort    jump = "the batch is aborted"
	jumpClose    jump = "the connection is closed"
)

// thrown is an error on its way to a CATCH.
type thrown struct{ message tds.Message }

func (t *thrown) Error() string { return t.message.Text }

func (s *session) parse(text string) (*tsql.Batch, error) {
	return s.server.memo.parse(text, tsql.Options{QuotedIdentifierOff: !s.settings.on(tsql.QuotedIdentifierBit)})
}

// runBatch runs the text of a batch request.
func (s *session) runBatch(text string) error {
	batch, err := s.parse(text)
	if err != nil {
		return s.fail(err, nil)
	}
	s.frame.text = text
	return s.runFrame(batch.Statements)
}

// runFrame runs the statements of the current frame, and ends its table variables.
func (s *session) runFrame(statements []tsql.Statement) error {
	err := s.declareAll(statements)
	if err == nil {
		err = s.runAll(statements)
	}
	if errors.Is(err, jumpReturn) {
		err = nil
	}
	for _, o := range s.frame.tables {
		err = errors.Join(err, s.sqlite.Script(context.Background(), o.dropTableSQL()))
	}
	return err
}

func (s *session) runAll(statements []tsql.Statement) error {
	for _, st := range statements {
		if err := s.run(st); err != nil {
			return err
		}
	}
	return nil
}

// run runs one statement and reports its failure. It returns an error only if control must leave the statement's place.
func (s *session) run(st tsql.Statement) error {
	err := s.ctx.Err()
	if err == nil {
		err = s.refresh()
	}
	if _, isSet := st.(*tsql.SetOption); err == nil && (isSet || !s.settings.on(optionNoExec)) {
		err = s.execute(st)
	}
	return s.fail(err, st)
}

// movesControl reports whether an error is past reporting.
func (s *session) movesControl(err error) bool {
	_, jumping := errors.AsType[jump](err)
	_, throwing := errors.AsType[*thrown](err)
	return jumping || throwing || s.ctx.Err() != nil
}

// fail deals with a statement's error as SQL Server does: it goes to a CATCH, or it is reported and
// ends the statement, the procedure or the whole batch.
func (s *session) fail(err error, at tsql.Node) error {
	if err == nil || s.movesControl(err) {
		return err
	}
	m := s.located(asMessage(err), at)
	_, isRaisError := at.(*tsql.RaisError)
	_, isThrow := at.(*tsql.Throw)
	rollsBack := !isRaisError && (endsBatch(m) || s.settings.on(tsql.XactAbortBit))
	s.lastError, s.rowCount = m.Number, 0
	if s.frame.trying && m.Class < fatalClass {
		s.tx.doomed = s.tx.doomed || rollsBack && s.tx.depth > 0
		return &thrown{m}
	}
	s.reply.message(m)
	var outcome error
	switch {
	case m.Class >= fatalClass:
		outcome = jumpClose
	case rollsBack:
		outcome = errors.Join(jumpAbort, s.rollback())
	case isThrow:
		outcome = jumpAbort
	case s.frame.isCall || endsScope(m) && !isRaisError:
		outcome = jumpReturn
	}
	if !s.frame.isCall {
		s.reply.done(tds.Done{Type: s.doneType(), Status: tds.DoneError})
	}
	return outcome
}

func (s *session) located(m tds.Message, at tsql.Node) tds.Message {
	if m.Line == 0 && at != nil {
		m.Line = uint32(tsql.Line(s.frame.text, at.Bounds().Start))
	}
	if s.frame.module != nil && m.Procedure == "" {
		m.Procedure = s.frame.module.name
	}
	m.Line = max(m.Line, 1)
	return m
}

func (s *session) doneType() tds.TokenType {
	if s.frame.outer != nil {
		return tds.TokenDoneInProc
	}
	return tds.TokenDone
}

// succeeded sets @@ROWCOUNT and @@ERROR.
func (s *session) succeeded(rows int64) { s.rowCount, s.lastError = rows, 0 }

// counted ends a statement that has a row count. Inside a procedure NOCOUNT drops the token, unless it ends a result set.
func (s *session) counted(command uint16, rows int64, sentRows bool) {
	s.succeeded(rows)
	done := tds.Done{Type: s.doneType(), Status: tds.DoneCount, Command: command, Count: uint64(rows)}
	quiet := s.settings.on(tsql.NoCountBit)
	if quiet {
		done.Status = 0
	}
	if s.frame.capture == nil && (!quiet || sentRows || s.frame.outer == nil) {
		s.reply.done(done)
	}
}

func (s *session) execute(st tsql.Statement) error {
	switch st := st.(type) {
	case *tsql.SelectStatement:
		return s.query(st)
	case *tsql.Insert:
		if st.Exec != nil {
			return s.insertExec(st)
		}
		return s.modify(st, statementCompiler(st))
	case *tsql.Update, *tsql.Delete, *tsql.Merge:
		return s.modify(st, statementCompiler(st))
	case *tsql.Exec:
		return s.exec(st)
	case *tsql.Declare:
		return s.initialize(st)
	case *tsql.SetVariable:
		return s.assign(st, st.Name, st.Op, st.Value)
	case *tsql.Block:
		return s.runAll(st.Statements)
	case *tsql.If:
		return s.branch(st)
	case *tsql.While:
		return s.loop(st)
	case *tsql.LoopControl:
		if st.Break {
			return jumpBreak
		}
		return jumpContinue
	case *tsql.TryCatch:
		return s.try(st)
	case *tsql.Return:
		return s.leave(st)
	}
	if err := s.command(st); err != nil {
		return err
	}
	if s.succeeded(0); s.frame.outer == nil {
		s.reply.done(tds.Done{})
	}
	return nil
}

// command runs a statement that has neither rows nor a count.
func (s *session) command(st tsql.Statement) error {
	switch st := st.(type) {
	case *tsql.SetOption:
		return s.setOptions(st)
	case *tsql.Use:
		return s.use(st)
	case *tsql.Transaction:
		return s.transact(st)
	case *tsql.Print:
		return s.print(st)
	case *tsql.RaisError:
		return s.raiseError(st)
	case *tsql.Throw:
		return s.throw(st)
	case *tsql.WaitFor:
		return s.wait(st)
	case *tsql.ExecuteAs:
		return s.impersonate(st)
	case *tsql.Revert:
		return s.revert()
	case *tsql.DeclareCursor:
		return s.declareCursor(st)
	case *tsql.CursorCommand:
		return s.useCursor(st)
	case *tsql.BulkLoad:
		return s.expectBulk(st)
	}
	if s.settings.on(optionFormatOnly) {
		return nil
	}
	return s.definition(st)
}

// definition runs a statement that changes the catalog.
func (s *session) definition(st tsql.Statement) error {
	switch st := st.(type) {
	case *tsql.CreateTable:
		return s.defineTable(st.Name, func() error { return s.createTable(st) })
	case *tsql.AlterTable:
		return s.defineTable(st.Name, func() error { return s.alterTable(st) })
	case *tsql.Truncate:
		return s.defineTable(st.Table, func() error { return s.truncate(st) })
	case *tsql.CreateIndex:
		return s.defineTable(st.Table, func() error { return s.createIndex(st) })
	case *tsql.Drop:
		return s.drop(st)
	case *tsql.CreateView:
		return s.define(func() error { return s.createView(st) })
	case *tsql.CreateFunction:
		return s.define(func() error { return s.createFunction(st) })
	case *tsql.CreateProcedure:
		return s.define(func() error { return s.createProcedure(st) })
	case *tsql.CreateSynonym:
		return s.define(func() error { return s.createSynonym(st) })
	case *tsql.SecurityPolicy:
		return s.define(func() error { return s.definePolicy(st) })
	case *tsql.CreateSchema:
		return s.define(func() error { return s.createSchema(st) })
	case *tsql.AlterSchema:
		return s.define(func() error { return s.transfer(st) })
	case *tsql.CreateDatabase:
		return s.defineDatabase("CREATE", func() error { return s.createDatabase(st) })
	case *tsql.AlterDatabase:
		return s.defineDatabase("ALTER", func() error { return s.alterDatabase(st) })
	case *tsql.Principal:
		return s.define(func() error { return s.definePrincipal(st) })
	case *tsql.RoleMember:
		return s.define(func() error { return s.changeMembership(st) })
	case *tsql.Grant:
		return s.define(func() error { return s.grant(st) })
	}
	return engine.Unsupported("the statement " + strings.TrimPrefix(fmt.Sprintf("%T", st), "*tsql."))
}
