package tds

// TransactionOp is the kind of a transaction manager request.
type TransactionOp uint16

// The transaction manager requests.
const (
	TransactionGetAddress TransactionOp = 0
	TransactionPropagate  TransactionOp = 1
	TransactionBegin      TransactionOp = 5
	TransactionPromote    TransactionOp = 6
	TransactionCommit     TransactionOp = 7
	TransactionRollback   TransactionOp = 8
	TransactionSave       TransactionOp = 9
)

// TransactionRequest is the body of a PacketTransaction message (2.2.6.9).
type TransactionRequest struct {
	Op   TransactionOp
	Name string // of the transaction or the savepoint
	// Chain makes a commit or a rollback begin a new transaction, named NextName.
	Chain    bool
	NextName string
	// Isolation is the level of the transaction begun, and outlives it: 0 for
	// no change, then read uncommitted, read committed, repeatable read,
	// serializable and snapshot.
	Isolation uint8
	Data      []byte // for TransactionGetAddress, TransactionPropagate and any unknown Op
}

// ParseTransactionRequest decodes the Body of a [Request].
func ParseTransactionRequest(body []byte) (TransactionRequest, error) {
	c := cursor{rest: body}
	r := TransactionRequest{Op: TransactionOp(c.u16())}
	switch r.Op {
	case TransactionGetAddress, TransactionPropagate:
		r.Data = c.bytes(2)
	case TransactionBegin:
		r.Isolation, r.Name = c.u8(), c.transactionName()
	case TransactionCommit, TransactionRollback:
		r.Name, r.Chain = c.transactionName(), c.u8()&1 != 0
		if r.Chain {
			r.Isolation, r.NextName = c.u8(), c.transactionName()
		}
	case TransactionSave:
		r.Name = c.transactionName()
	default:
		r.Data = c.rest
	}
	return r, c.finish("a transaction manager request")
}

// Append appends the request, to follow [AppendHeaders].
func (r TransactionRequest) Append(dst []byte) []byte {
	dst = le.AppendUint16(dst, uint16(r.Op))
	switch r.Op {
	case TransactionGetAddress, TransactionPropagate:
		dst = appendBytes(dst, r.Data, 2)
	case TransactionBegin:
		dst = appendTransactionName(append(dst, r.Isolation), r.Name)
	case TransactionCommit, TransactionRollback:
		dst = appendTransactionName(dst, r.Name)
		if !r.Chain {
			return append(dst, 0)
		}
		dst = appendTransactionName(append(dst, 1, r.Isolation), r.NextName)
	case TransactionSave:
		dst = appendTransactionName(dst, r.Name)
	default:
		dst = append(dst, r.Data...)
	}
	return dst
}

// transactionName reads a name that, unlike any other, is counted in bytes.
func (c *cursor) transactionName() string {
	name, _ := DecodeText(c.bytes(1))
	return name
}

func appendTransactionName(dst []byte, name string) []byte {
	start := len(dst)
	dst = appendCountedText(dst, name, 1, 0x7F)
	dst[start] *= 2
	return dst
}
