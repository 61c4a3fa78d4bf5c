package demo

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

func classed(class int, e *engine.Error) *engine.Error {
	e.Class = class
	return e
}

// fatalClass is the severity from which an error ends the connection.
const fatalClass = 20

func errNoObject(number int, name tsql.ObjectName) error {
	return engine.Errorf(number, `Cannot find the object "%s" because it does not exist or you do not have permissions.`, tsql.Unquoted(name))
}

func errInvalidObject(name tsql.ObjectName) error {
	return engine.Errorf(208, "Invalid object name '%s'.", tsql.Unquoted(name))
}

func errCannot(verb, kind, name string) error {
	return engine.Errorf(15151, "Cannot %s the %s '%s', because it does not exist or you do not have permission.", verb, kind, name)
}

func errNotAllowed() error {
	return engine.Errorf(15247, "User does not have permission to perform this action.")
}

func errExists(name string) error {
	return engine.Errorf(2714, "There is already an object named '%s' in the database.", name)
}

func errNoDatabase(name string) error {
	return engine.Errorf(911, "Database '%s' does not exist. Make sure that the name is entered correctly.", name)
}

func errUndeclared(name string) error {
	return classed(15, engine.Errorf(137, `Must declare the scalar variable "%s".`, name))
}

// asMessage turns any failure into the ERROR token that reports it.
func asMessage(err error) tds.Message {
	if m, ok := errors.AsType[tds.Message](err); ok {
		return m
	}
	e, ok := errors.AsType[*engine.Error](err)
	if !ok {
		e = engine.Errorf(8624, "The demo warehouse failed: %v", err)
	}
	if syntax, ok := errors.AsType[*tsql.NotUnderstoodError](err); ok {
		e = classed(15, engine.Errorf(102, "Incorrect syntax near %s, or not supported: %s.", syntax.Near, syntax.Construct))
		e.Line = syntax.Line
	}
	return tds.Message{IsError: true, Number: int32(e.Number), State: 1, Class: uint8(e.Class), Text: e.Message, Line: uint32(e.Line)}
}

// stateOfInnerError marks an error in compiling a string, whose own scope never began.
const stateOfInnerError = 2

// endsScope holds for the errors that SQL Server finds when it compiles, which end the batch or procedure that they are in.
func endsScope(m tds.Message) bool {
	return m.State != stateOfInnerError &&
		(m.Class == 15 || slices.Contains([]int32{207, 208, 209, 213, 911, 916, 4104, 8120, engine.NumberUnsupported}, m.Number))
}

// endsBatch holds for the conversion errors, which act as if XACT_ABORT were on.
func endsBatch(m tds.Message) bool {
	return m.Class >= fatalClass || slices.Contains([]int32{217, 241, 245, 8114}, m.Number)
}
