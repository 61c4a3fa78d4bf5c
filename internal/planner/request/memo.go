// Package request finds out what a client's request is, once for each distinct
// request: a bounded memo answers by a digest of the request's bytes, so a
// frequent query is not parsed again.
package request

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/tds"
)

const (
	// MaxAnalyzed is the largest request that is looked into, in bytes on the wire.
	MaxAnalyzed = 4 << 20
	// TransactionType is the statement type of a transaction manager request.
	TransactionType = "TRANSACTION"

	// SmallAnalysis is about the memory that the memo takes for a query of one line.
	SmallAnalysis = 950
	// analysisOverhead is about what an analysis holds beside its text.
	analysisOverhead = 704
	// treeFactor is how many times its text a syntax tree can take.
	treeFactor = 48
)

// Memo is safe for concurrent use. What it returns is shared, and must not be changed.
type Memo struct {
	// KeepsSources lets a prepared statement be sent again without its handle. Set it before the first use.
	KeepsSources bool

	history  *insights.Store
	analyzed atomic.Uint32
	requests bounded.Map[*Request]
	texts    bounded.Map[*Text]

	// Unread stands for a request that is too large or malformed, and UnknownHandle for
	// a prepared statement whose text was not seen. Either could do anything.
	Unread, UnknownHandle *Text
	// Withdrawn stands for a request that the client took back while sending it, which never runs.
	Withdrawn   *Text
	transaction *Request
}

// requestKey mixes into a digest of the body all else that decides how it is read.
func requestKey(kind tds.PacketType, body []byte, dialect tds.Dialect) bounded.Key {
	key := sha256.Sum256(body)
	for i, b := range [...]byte{byte(kind), byte(dialect.Version >> 24), dialect.ColumnEncryption} {
		key[i] ^= b
	}
	return key
}

// NewMemo returns a memo of about maxBytes.
func NewMemo(history *insights.Store, maxBytes int64) *Memo {
	requests, texts := shares(maxBytes)
	m := &Memo{
		history:  history,
		requests: bounded.New(requests, (*Request).weight, nil),
		texts:    bounded.New(texts, (*Text).weight, nil),
	}
	unread := unknownEffect
	unread.UsesLastStatus = true
	// It may have set an option that no probe can read, which only a reset then undoes.
	unread.Sets = []tsql.SetEffect{{Name: "whatever an earlier request set, which was too large or malformed to analyze"}}
	m.Unread = m.described("(a request that was not analyzed)", unread)
	m.UnknownHandle = m.described("sp_execute", unknownEffect)
	m.Withdrawn = m.described("(a request that was withdrawn)", tsql.Effect{ChangesSession: true, StatementType: "UNKNOWN"})
	m.transaction = single(Call{Kind: Other, Unsupported: "transaction request",
		Text: m.described("(transaction manager request)", tsql.Effect{ChangesSession: true, StatementType: TransactionType})})
	return m
}

// Resize changes the bound.
func (m *Memo) Resize(maxBytes int64) {
	requests, texts := shares(maxBytes)
	m.requests.Resize(requests)
	m.texts.Resize(texts)
}

// shares adds an eighth for the statements that carry parameters, most of which the requests have counted too.
func shares(maxBytes int64) (requests, texts int64) { return maxBytes, maxBytes / 8 }

func (r *Request) weight() (weight uint32) {
	for _, call := range r.Calls {
		weight += call.Text.weight()
	}
	return weight
}

func (t *Text) weight() uint32 {
	if t == nil {
		return analysisOverhead / 4
	}
	if t.isDigested() {
		kept := t.quoted.size()
		if t.unquoted != t.quoted {
			kept += t.unquoted.size()
		}
		return uint32(kept + insights.MaxCommandBytes + len(t.Declarations) + len(t.Source) + analysisOverhead)
	}
	if slices.ContainsFunc(t.Steps, func(s commands.Step) bool { return s.Query != nil }) {
		return uint32(treeFactor*t.size + analysisOverhead)
	}
	return uint32(2*t.size + analysisOverhead)
}

// Lookup analyzes the body of a batch, an RPC or a transaction manager request.
func (m *Memo) Lookup(kind tds.PacketType, body []byte, dialect tds.Dialect) *Request {
	if kind == tds.PacketTransaction {
		return m.transaction
	}
	key := requestKey(kind, body, dialect)
	r := m.requests.Get(key)
	if r == nil {
		if kind == tds.PacketRPC {
			r = m.readRPC(body, dialect)
		} else {
			r = m.readBatch(body)
		}
		r.Calls[0].Serial = uint8(m.analyzed.Add(1))
		m.requests.Set(key, r)
	} else if t := r.Calls[0].Text; t != nil && t.isDigested() && !r.reweighed.Load() {
		r.reweighed.Store(true)
		m.requests.Set(key, r)
	}
	return r
}

// Text analyzes a statement that many requests may carry, each with its own values.
func (m *Memo) Text(sql, declarations string) *Text {
	key := sha256.Sum256(append(appendPart(nil, []byte(sql)), declarations...))
	t := m.texts.Get(key)
	if t == nil {
		t = m.analyze(sql, declarations)
		if m.KeepsSources {
			t.Source = sql
		}
		m.texts.Set(key, t)
	} else if t.isDigested() {
		m.texts.Set(key, t) // at its lighter weight
	}
	return t
}

// appendPart prefixes the length, so that ("ab", "c") and ("a", "bc") differ.
func appendPart(dst, part []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}
