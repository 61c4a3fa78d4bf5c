package tds

// The kinds of header in ALL_HEADERS (2.2.5.3).
const (
	headerNotification = 1
	headerTransaction  = 2
)

// Request is a batch, an RPC or a transaction manager request, split in two.
// Headers followed by Body is the message's payload.
type Request struct {
	Headers      []byte // ALL_HEADERS and, in a batch, the enclave package
	Body         []byte // for DecodeText, ParseRPC or ParseTransactionRequest
	Transaction  uint64 // the descriptor, or 0
	Notification bool   // it subscribes to query notifications
	Enclave      bool   // a batch with an enclave package; for an RPC see Call.Enclave
}

// SplitRequest splits the payload of a message of type t, without allocating.
// A message's first packet is enough for all but the rest of Body.
func SplitRequest(t PacketType, payload []byte, d Dialect) (Request, error) {
	var r Request
	c := cursor{rest: payload}
	if !d.Version.Legacy() {
		headers := cursor{rest: c.take(int(c.u32()) - 4)}
		for len(headers.rest) > 0 {
			header := cursor{rest: headers.take(int(headers.u32()) - 4)}
			switch header.u16() {
			case headerNotification:
				r.Notification = true
			case headerTransaction:
				r.Transaction = header.u64()
			}
			if header.err != nil {
				c.fail(header.err)
			}
		}
	}
	if t == PacketBatch && d.hasEnclave() {
		// The specification says 32 bits; SqlClient and JDBC send 16.
		r.Enclave = len(c.bytes(2)) > 0
	}
	r.Headers, r.Body = c.since(payload), c.rest
	return r, c.finish("ALL_HEADERS")
}

// AppendHeaders appends what precedes the body in a message of type t.
func AppendHeaders(dst []byte, t PacketType, d Dialect, transaction uint64) []byte {
	const headerSize, outstandingRequests = 4 + 2 + 8 + 4, 1
	if !d.Version.Legacy() {
		dst = le.AppendUint32(le.AppendUint32(dst, 4+headerSize), headerSize)
		dst = le.AppendUint64(le.AppendUint16(dst, headerTransaction), transaction)
		dst = le.AppendUint32(dst, outstandingRequests)
	}
	if t == PacketBatch && d.hasEnclave() {
		dst = le.AppendUint16(dst, 0)
	}
	return dst
}

// AppendBatch appends the whole payload of a batch (2.2.6.7).
func AppendBatch(dst []byte, d Dialect, transaction uint64, text string) []byte {
	return AppendText(AppendHeaders(dst, PacketBatch, d, transaction), text)
}
