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
