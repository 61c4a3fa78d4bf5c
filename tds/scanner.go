package tds

import "fmt"

const (
	// maxTokenSize is several times the metadata of the widest result set.
	maxTokenSize = 8 << 20
	// maxReturnValueSize is how much of a RETURNVALUE is kept for the handler.
	maxReturnValueSize = 64 << 10
	// keptBufferSize is the most buffer that a Scanner holds on to between replies.
	keptBufferSize = 4 << 10
)

// Token is one token of a reply, other than a row.
type Token struct {
	Type TokenType
	// Start and End are its offsets in the reply's payload.
	Start, End int64
	// Raw is the whole token, type byte included, lent until the handler
	// returns. Only a RETURNVALUE of more than 64 KB is cut short.
	Raw []byte
}

// Scanner follows the tokens of replies as their bytes go by. It takes input
// split at any byte, and passes over rows of any size without keeping them.
// It is not safe for concurrent use.
type Scanner struct {
	dialect Dialect
	handle  func(Token)

	offset int64 // of the next byte to be fed
	start  int64 // of the token being read
	rows   int64
	err    error

	pending []byte // the start of a token that is not a row
	columns []cell
	usual   rowShape
	values  valueSkipper // the rest of a row or a RETURNVALUE
	output  [1]cell      // the layout of a RETURNVALUE
}

// NewScanner returns a Scanner that calls handle, which may be nil, for each
// token that is not a row. For a login reply, d holds the version that the
// client asked for; LOGINACK and FEATUREEXTACK then update it.
func NewScanner(d Dialect, handle func(Token)) *Scanner {
	return &Scanner{dialect: d, handle: handle}
}

// Reset prepares s for the next reply. It clears an error and keeps the dialect.
func (s *Scanner) Reset() {
	s.offset, s.start, s.rows, s.err = 0, 0, 0, nil
	s.columns, s.pending = s.columns[:0], s.pending[:0]
	s.values.cells = nil
	if cap(s.pending) > keptBufferSize {
		s.pending = nil
	}
}

// UseColumns describes the rows that follow a COLMETADATA token without columns, as in the
// reply to a cursor's fetch. Call it from the handler, for that token.
func (s *Scanner) UseColumns(columns []Column) {
	s.columns, s.usual.size = s.columns[:0], 0
	for _, column := range columns {
		s.columns = append(s.columns, cellOf(column.Type))
	}
}

// Dialect returns the dialect, as changed by any login reply seen.
func (s *Scanner) Dialect() Dialect { return s.dialect }

// Rows returns how many rows of this reply have begun.
func (s *Scanner) Rows() int64 { return s.rows }

// Offset returns how many bytes of this reply have been scanned.
func (s *Scanner) Offset() int64 { return s.offset }

// AtBoundary reports whether the bytes so far are whole, understood tokens.
func (s *Scanner) AtBoundary() bool {
	return s.err == nil && len(s.pending) == 0 && !s.values.active()
}

// Feed scans the next bytes of the reply, without packet headers. Nothing can
// be known after a token that is not understood, so an error stays until Reset.
// Rows whose metadata the server left out are such an error, without [Scanner.UseColumns].
func (s *Scanner) Feed(payload []byte) error {
	for len(payload) > 0 && s.err == nil {
		var n int
		switch t := TokenType(payload[0]); {
		case s.values.active():
			n = s.continueValues(payload)
		case len(s.pending) > 0:
			n = s.continueToken(payload)
		case t == TokenRow || t == TokenNBCRow:
			n = s.beginRows(payload)
		default:
			n = s.beginToken(payload)
		}
		s.offset += int64(n)
		payload = payload[n:]
	}
	return s.err
}

// beginRows passes over the whole rows that start p, or else begins one that is cut.
func (s *Scanner) beginRows(p []byte) int {
	if len(s.columns) == 0 {
		s.err = malformed("a row without column metadata at offset %d", s.offset)
		return 0
	}
	n, rows := skipWholeRows(p, s.columns, &s.usual)
	if rows == 0 {
		s.values.begin(s.columns, TokenType(p[0]) == TokenNBCRow)
		n, rows = 1+s.values.skip(p[1:]), 1
	}
	s.rows += rows
	return n
}

func (s *Scanner) continueValues(p []byte) int {
	n := s.values.skip(p)
	if len(s.pending) > 0 { // a RETURNVALUE
		s.pending = append(s.pending, p[:min(n, max(0, maxReturnValueSize-len(s.pending)))]...)
		if !s.values.active() {
			s.emit(s.pending, s.offset+int64(n))
		}
	}
	return n
}

func (s *Scanner) beginToken(p []byte) int {
	s.start = s.offset
	n, whole := s.measure(p)
	if !whole {
		if s.err == nil {
			s.pending = append(s.pending, p...)
		}
		return len(p)
	}
	s.complete(p[:n:n])
	return n
}

func (s *Scanner) continueToken(p []byte) int {
	// Doubling copies little past the token's end, and measures it few times.
	had := len(s.pending)
	s.pending = append(s.pending, p[:min(len(p), max(had, 64))]...)
	n, whole := s.measure(s.pending)
	if !whole {
		return len(s.pending) - had
	}
	s.complete(s.pending[:n])
	return n - had
}

// complete takes a measured token. Of a RETURNVALUE, that is all but the value.
func (s *Scanner) complete(raw []byte) {
	if TokenType(raw[0]) == TokenReturnValue {
		s.values.begin(s.output[:], false)
		if s.values.skip(nil); s.values.active() {
			s.pending = append(s.pending[:0], raw...)
			return
		}
	}
	s.emit(raw, s.start+int64(len(raw)))
}

func (s *Scanner) emit(raw []byte, end int64) {
	s.pending = s.pending[:0]
	t := TokenType(raw[0])
	switch t {
	case TokenLoginAck:
		var ack LoginAck
		if ack, s.err = parseLoginAck(raw); s.err != nil {
			return
		}
		s.dialect.Version = ack.Version
	case TokenFeatureAck:
		features, _ := parseFeatureAck(raw) // measure has read it
		s.dialect = NewDialect(s.dialect.Version, features)
	}
	if s.handle != nil {
		s.handle(Token{Type: t, Start: s.start, End: end, Raw: raw})
	}
}

// measure returns the length of the token that starts p, if all of it is there.
func (s *Scanner) measure(p []byte) (n int, whole bool) {
	c := cursor{rest: p[:min(len(p), maxTokenSize)], skim: true}
	mark := c.rest
	switch t := TokenType(c.u8()); t {
	case TokenDone, TokenDoneProc, TokenDoneInProc:
		c.take(s.dialect.width(8, 12))
	case TokenReturnStatus:
		c.take(4)
	case TokenInfo, TokenError, TokenLoginAck, TokenOrder, TokenTabName, TokenColInfo, TokenSSPI:
		c.bytes(2)
	case TokenSessionState, TokenFedAuthInfo:
		c.bytes(4)
	case TokenEnvChange:
		if body := c.bytes(2); len(body) == 1 && EnvType(body[0]) == EnvPromoteTransaction {
			c.bytes(4) // the declared length leaves out both values
			c.bytes(1)
		}
	case TokenColMetadata:
		s.columns, s.usual.size = s.columns[:0], 0
		c.repeat(c.columnCount(s.dialect), func() { s.columns = append(s.columns, cellOf(c.column(s.dialect, inReply).Type)) })
	case TokenReturnValue:
		s.output[0] = cellOf(c.returnValueHead(s.dialect).Type)
	case TokenFeatureAck:
		c.features()
	case TokenDataClassification:
		c.skipDataClassification(s.dialect)
	default:
		c.fail(malformed("unknown token 0x%02X", byte(t)))
	}
	switch {
	case c.err == nil:
		return len(c.since(mark)), true
	case c.err != ErrTruncated: //nolint:errorlint // the cursor never wraps it
		s.err = fmt.Errorf("%w at offset %d", c.err, s.start)
	case len(p) >= maxTokenSize:
		s.err = fmt.Errorf("%w: token 0x%02X is over %d bytes", ErrTooLarge, p[0], maxTokenSize)
	}
	return 0, false
}

// skipDataClassification passes over a DATACLASSIFICATION token (2.2.7.5).
func (c *cursor) skipDataClassification(d Dialect) {
	rankSize := 0
	if d.DataClassification >= 2 {
		rankSize = 4
	}
	for range 2 { // labels, then information types, each a name and an id
		c.repeat(2*int(c.u16()), func() { c.text(1) })
	}
	c.take(rankSize)
	c.repeat(int(c.u16()), func() { c.take(int(c.u16()) * (2 + 2 + rankSize)) })
}
