package tsql

import (
	"slices"
	"strings"
)

// Effect is what a batch may do, erring towards too much.
type Effect struct {
	// Writes are the lasting tables, views, synonyms or inline functions written,
	// as named, without repeats. Their spans are zero.
	Writes []ObjectName
	// BabelfishWrites are further names that only Babelfish takes for written tables.
	BabelfishWrites []ObjectName
	// Opaque says that anything at all may be written.
	Opaque bool
	// Procedures are the users' procedures that are called, if nothing else makes the batch opaque.
	// Their bodies then tell what it writes.
	Procedures []ObjectName
	// BeginsTransaction says that there is a BEGIN TRANSACTION.
	BeginsTransaction bool
	// ChangesSession says that settings, identity, database, transaction, locks
	// or temporary objects may change. Plain reads and plain DML leave it false.
	ChangesSession bool
	// ReadOnly says that the batch writes nothing and leaves the session as it was.
	ReadOnly bool
	// Sets are the SET options that may outlast the batch, in order. Those in
	// dynamic SQL or a procedure end with it, and are left out.
	Sets []SetEffect
	// UsesLastStatus says that @@ROWCOUNT, ROWCOUNT_BIG or @@ERROR is mentioned.
	UsesLastStatus bool
	// Prepares says that sp_prepare, sp_prepexec or their kin are called; Unprepares, sp_unprepare.
	Prepares, Unprepares bool
	// StatementType is such as SELECT, INSERT or CREATE TABLE. It is that of the
	// first statement that is neither DECLARE, SET nor USE, or else of the first.
	StatementType string
	// Label is the first OPTION (LABEL = ..).
	Label string
}

// SetEffect is one SET of a session option.
type SetEffect struct {
	Name string // as Setting.Name
	// Value is ON, OFF, a number, "READ COMMITTED", US_ENGLISH... in upper case, if Known.
	Value string
	Known bool
	// Unconditional says that the SET runs whenever the batch runs without an error.
	Unconditional bool
}

// Effects returns what a batch may write and set.
func Effects(batch *Batch) Effect {
	effect, _ := Analyze(batch)
	return effect
}

// Analyze returns a batch's Effect and its Usage, in one pass over the tree.
func Analyze(batch *Batch) (Effect, Usage) {
	a := analysis{options: batch.options, usage: newUsageWalk(batch)}
	Inspect(batch, a.visit)
	a.Sets, a.StatementType = setEffects(batch), statementType(batch)
	return a.result(), a.usage.result()
}

// BodyEffects returns what a call may write, given the procedure's definition. It is opaque for any other text.
func BodyEffects(definition *Batch) Effect {
	if len(definition.Statements) == 1 {
		if procedure, ok := definition.Statements[0].(*CreateProcedure); ok {
			return Effects(&Batch{Statements: procedure.Body, options: definition.options})
		}
	}
	return Effect{Opaque: true, ChangesSession: true}
}

type analysis struct {
	Effect
	options          Options
	usage            usageWalk
	written          map[ObjectName]bool
	rebindsNames     bool
	advancesSequence bool
	dynamicDepth     int
}

func (a *analysis) result() Effect {
	// After a USE or a change of user, the names written may mean other tables.
	a.Opaque = a.Opaque || a.rebindsNames && len(a.Writes)+len(a.BabelfishWrites)+len(a.Procedures) > 0
	if a.Opaque {
		a.Procedures = nil
	}
	a.Opaque = a.Opaque || len(a.Procedures) > 0
	a.ChangesSession = a.ChangesSession || a.Opaque
	a.ReadOnly = !a.ChangesSession && len(a.Writes)+len(a.BabelfishWrites) == 0 && !a.advancesSequence && !a.Unprepares
	return a.Effect
}

// remoteRowsets hand text to another server, which may be this one and may write.
var remoteRowsets = newWordSet("OPENQUERY OPENROWSET OPENDATASOURCE")

var lastStatus = newWordSet("@@ROWCOUNT @@ERROR ROWCOUNT_BIG")

func (a *analysis) visit(node Node) bool {
	a.usage.visit(node)
	switch n := node.(type) {
	case Statement:
		return a.statement(n)
	case *Select:
		if n.Into != nil {
			a.define(n.Into.Name)
		}
	case *Output:
		if n.Into != nil {
			a.writeTable(n.Into)
		}
	case *TableFunction:
		readsFile := len(n.Options) > 0
		a.Opaque = a.Opaque || remoteRowsets[n.BuiltIn] && !readsFile
	case *NextValue:
		a.advancesSequence = true
	case *SystemVariable:
		a.UsesLastStatus = a.UsesLastStatus || lastStatus[n.Name]
	case *Call:
		a.UsesLastStatus = a.UsesLastStatus || lastStatus[n.BuiltIn]
	case *OptionClause:
		if label := FindOption(n.Hints, "LABEL"); label != nil && a.Label == "" {
			a.Label = label.Text()
		}
	}
	return true
}

var harmlessDBCC = newWordSet(`USEROPTIONS TRACESTATUS SQLPERF INPUTBUFFER OPENTRAN SHOW_STATISTICS
	FREEPROCCACHE DROPCLEANBUFFERS DROPRESULTSETCACHE SHOWRESULTCACHESPACEUSED`)

// statement records one statement, and reports whether what is beneath it runs now.
func (a *analysis) statement(statement Statement) bool {
	switch s := statement.(type) {
	case *SelectStatement, *Declare, *SetVariable, *If, *While, *LoopControl, *Block, *TryCatch,
		*Return, *Print, *Throw, *RaisError, *WaitFor:
	case *Insert:
		a.writeThrough(s.Target, s.With, nil)
	case *Update:
		a.writeThrough(s.Target, s.With, s.From)
	case *Delete:
		a.writeThrough(s.Target, s.With, s.From)
	case *Merge:
		a.writeThrough(s.Target, s.With, nil)
	case *Truncate:
		a.write(s.Table)
	case *BulkLoad:
		a.write(s.Table)
		// The rows of INSERT BULK come in the next request.
		a.ChangesSession = a.ChangesSession || s.Kind == "INSERT BULK"
	case *SetOption, *Checkpoint, *DeclareCursor, *CursorCommand:
		a.ChangesSession = true
	case *Transaction:
		a.ChangesSession, a.BeginsTransaction = true, a.BeginsTransaction || s.Kind == "BEGIN"
	case *Use, *ExecuteAs, *Revert:
		a.ChangesSession, a.rebindsNames = true, true
	case *DBCC:
		a.ChangesSession, a.Opaque = true, a.Opaque || !harmlessDBCC[s.Command]
	case *Exec:
		a.exec(s)
	case *CreateProcedure:
		a.define(s.Name)
		return false
	case *CreateView, *CreateFunction, *CreateTrigger:
		a.Opaque = true
		return false
	default:
		a.define(definedObjects(s)...)
	}
	return true
}

// definedObjects returns what a statement defines, if that could be temporary.
func definedObjects(statement Statement) []ObjectName {
	switch s := statement.(type) {
	case *CreateTable:
		return []ObjectName{s.Name}
	case *CreateIndex:
		return []ObjectName{s.Table}
	case *AlterIndex:
		return []ObjectName{s.Table}
	case *AlterTable:
		if s.Action != "SWITCH" {
			return []ObjectName{s.Name}
		}
	case *Drop:
		if s.Kind == "TABLE" || s.Kind == "PROCEDURE" {
			return s.Names
		}
		return s.Tables
	}
	return nil
}

// define records DDL, which is opaque unless it is known to touch only temporary objects.
func (a *analysis) define(names ...ObjectName) {
	lasting := len(names) == 0 || slices.ContainsFunc(names, func(n ObjectName) bool { return !n.IsTemp() })
	a.ChangesSession, a.Opaque = true, a.Opaque || lasting
}

func (a *analysis) writeTable(t *Table) {
	if t.IsVariable {
		a.ChangesSession = true
		return
	}
	a.write(t.Name)
}

func (a *analysis) write(name ObjectName) {
	name.Span = Span{}
	switch {
	case name.IsTemp():
		a.ChangesSession = true
	case name.Server != "": // a linked server may be this one under another name
		a.Opaque = true
	case !a.written[name]:
		if a.written == nil {
			a.written = map[ObjectName]bool{}
		}
		a.written[name] = true
		a.Writes = append(a.Writes, name)
	}
}

func setEffects(batch *Batch) []SetEffect {
	var sets []SetEffect
	sure := map[Statement]bool{}
	markSure := func(statements []Statement) {
		for _, s := range statements {
			sure[s] = true
		}
	}
	markSure(batch.Statements)
	mayHaveReturned := false
	Inspect(batch, func(node Node) bool {
		switch s := node.(type) {
		case *Batch, *If, *While, *TryCatch:
			return true
		case *Block:
			if sure[s] {
				markSure(s.Statements)
			}
			return true
		case *Return:
			mayHaveReturned = true
		case *SetOption:
			for _, setting := range s.Settings {
				sets = append(sets, setEffect(setting, sure[s] && !mayHaveReturned))
			}
		}
		return false
	})
	if slices.ContainsFunc(sets, stopsExecution) {
		for i := range sets {
			sets[i].Unconditional = sets[i].Unconditional && stopsExecution(sets[i])
		}
	}
	return sets
}

func stopsExecution(s SetEffect) bool {
	return (s.Name == "NOEXEC" || s.Name == "PARSEONLY") && s.Value == "ON"
}

func setEffect(setting *Setting, unconditional bool) SetEffect {
	value := (&Option{Value: setting.Value}).Text()
	return SetEffect{Name: setting.Name, Value: strings.ToUpper(value), Known: value != "", Unconditional: unconditional}
}
