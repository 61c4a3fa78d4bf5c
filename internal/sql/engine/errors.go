package engine

import "fmt"

// Error is a failure as SQL Server would report it.
type Error struct {
	Number  int
	Class   int
	Line    int // within the batch, from 1
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error of class 16.
func Errorf(number int, format string, args ...any) *Error {
	return &Error{Number: number, Class: 16, Message: fmt.Sprintf(format, args...)}
}

// NumberUnsupported is the number of Unsupported's errors: Azure SQL's for a feature that it lacks.
const NumberUnsupported = 40517

// Unsupported is the error for valid T-SQL that cannot be run here.
func Unsupported(construct string) *Error {
	return Errorf(NumberUnsupported, "not supported: %s", construct)
}

func (e *Error) withClass(class int) *Error {
	e.Class = class
	return e
}

func errOverflow(t Type) error {
	return Errorf(8115, "Arithmetic overflow error converting expression to data type %s.", t.Name())
}

func errDivideByZero() error { return Errorf(8134, "Divide by zero error encountered.") }

func errOperand(t Type, operator string) *Error {
	return Errorf(8117, "Operand data type %s is invalid for %s operator.", t.Name(), operator)
}

// maxValueBytes bounds a string, a binary value and a row.
const maxValueBytes = 64 << 20

func errTooLong() error {
	return Errorf(7119, "A value or row is longer than the %d bytes allowed here.", maxValueBytes)
}
