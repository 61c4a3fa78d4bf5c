package tsql

// The bits of @@OPTIONS.
const (
	ImplicitTransactionsBit = 2 << iota
	CursorCloseOnCommitBit
	ANSIWarningsBit
	ANSIPaddingBit
	ANSINullsBit
	ArithAbortBit
	ArithIgnoreBit
	QuotedIdentifierBit
	NoCountBit
	ANSINullDefaultOnBit
	ANSINullDefaultOffBit
	ConcatNullYieldsNullBit
	NumericRoundAbortBit
	XactAbortBit
)

var runTimeOptions = newWordSet("ROWCOUNT TEXTSIZE NOCOUNT IMPLICIT_TRANSACTIONS LOCK_TIMEOUT XACT_ABORT DEADLOCK_PRIORITY CONTEXT_INFO")

// ActsAtRunTime reports whether a SET option acts when a statement runs, so that it
// cannot change the meaning of one that was compiled before.
func ActsAtRunTime(option string) bool {
	return runTimeOptions[option] || option == "TRANSACTION ISOLATION LEVEL"
}
