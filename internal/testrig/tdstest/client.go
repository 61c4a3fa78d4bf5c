package tdstest

import (
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/tds"
)

// Client is a [Conn] that fails the test when the connection does. An ERROR
// token is not such a failure: see Reply.Err. Use it on the test's goroutine.
type Client struct {
	*Conn
	t      testing.TB
	status tds.Status // for the next request
}

// Dial connects and logs in. The connection closes with the test.
func Dial(t testing.TB, addr string, o Options) *Client {
	t.Helper()
	conn, err := Connect(addr, o)
	return newClient(t, conn, err)
}

func newClient(t testing.TB, conn *Conn, err error) *Client {
	t.Helper()
	if err != nil {
		t.Fatalf("connect: %v", err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{Conn: conn, t: t}
}

// Stream opens a further MARS stream.
func (c *Client) Stream() *Client {
	c.t.Helper()
	conn, err := c.OpenStream()
	return newClient(c.t, conn, err)
}

// Reset puts the reset bit on the next Batch or RPC, as a pool does: c.Reset().Batch(q).
func (c *Client) Reset() *Client {
	c.status = tds.StatusReset
	return c
}

// Batch runs a batch.
func (c *Client) Batch(text string) Reply {
	c.t.Helper()
	return c.answer(c.SendBatch(c.status, text))
}

// Exec runs a batch that must not give an error.
func (c *Client) Exec(text string) Reply {
	c.t.Helper()
	r := c.Batch(text)
	if err := r.Err(); err != nil {
		c.t.Fatalf("%s: %v", text, err)
	}
	return r
}

// RPC runs calls as one message.
func (c *Client) RPC(calls ...tds.Call) Reply {
	c.t.Helper()
	return c.answer(c.SendRPC(c.status, calls...))
}

// Transact runs a transaction manager request.
func (c *Client) Transact(r tds.TransactionRequest) Reply {
	c.t.Helper()
	return c.answer(c.SendTransaction(r))
}

// Cancel sends an attention, and returns the messages up to the one that acknowledges it.
func (c *Client) Cancel() []Reply {
	c.t.Helper()
	replies := []Reply{c.answer(c.SendAttention())}
	for !replies[len(replies)-1].AcknowledgesAttention() {
		replies = append(replies, c.Read())
	}
	return replies
}

// Read reads the next message.
func (c *Client) Read() Reply {
	c.t.Helper()
	r, err := c.Receive()
	if err != nil {
		c.t.Fatalf("receive: %v", err)
	}
	return r
}

func (c *Client) answer(sendErr error) Reply {
	c.t.Helper()
	c.status = 0
	if sendErr != nil {
		c.t.Fatalf("send: %v", sendErr)
	}
	return c.Read()
}

// AcknowledgesAttention reports whether a DONE has the attention bit.
func (r Reply) AcknowledgesAttention() bool {
	return slices.ContainsFunc(r.Dones, func(d tds.Done) bool { return d.Status&tds.DoneAttention != 0 })
}

// HasEnvChange reports whether the reply holds such a change, as of tds.EnvResetAck.
func (r Reply) HasEnvChange(t tds.EnvType) bool {
	return slices.ContainsFunc(r.EnvChanges, func(e tds.EnvChange) bool { return e.Type == t })
}

// HasMessage reports whether an INFO or an ERROR contains the text.
func (r Reply) HasMessage(text string) bool {
	return slices.ContainsFunc(r.Messages, func(m tds.Message) bool { return strings.Contains(m.Text, text) })
}

// Text renders all rows, a line for each, with "|" between values.
func (r Reply) Text() string {
	var lines []string
	for _, result := range r.Results {
		for _, row := range result.Rows {
			cells := make([]string, len(row))
			for i, v := range row {
				cells[i] = v.String()
			}
			lines = append(lines, strings.Join(cells, "|"))
		}
	}
	return strings.Join(lines, "\n")
}

// Param returns an input parameter of a type that suits its value.
func Param(name string, v tds.Value) tds.Param {
	return tds.Param{Name: name, Type: typeFor(v), Value: v}
}

func typeFor(v tds.Value) tds.TypeInfo {
	switch v.Kind() {
	case tds.KindFloat:
		return tds.MustType("float")
	case tds.KindDecimal:
		_, scale := v.Decimal()
		return tds.MustType("decimal", 38, int(scale))
	case tds.KindText:
		return tds.MustType("nvarchar", tds.Max)
	case tds.KindBytes:
		return tds.MustType("varbinary", tds.Max)
	case tds.KindTime:
		return tds.MustType("datetime2")
	case tds.KindGUID:
		return tds.MustType("uniqueidentifier")
	}
	if v.Int() != int64(int32(v.Int())) {
		return tds.MustType("bigint")
	}
	return tds.MustType("int")
}

// ExecuteSQL returns a call of sp_executesql that declares its named parameters.
func ExecuteSQL(text string, params ...tds.Param) tds.Call {
	call := tds.Call{ID: tds.ProcExecuteSQL, Params: []tds.Param{Param("", tds.Text(text))}}
	if len(params) == 0 {
		return call
	}
	declarations := make([]string, len(params))
	for i, p := range params {
		declarations[i] = p.Name + " " + p.Type.String()
		if p.Status&tds.ParamOutput != 0 {
			declarations[i] += " OUTPUT"
		}
	}
	call.Params = append(append(call.Params, Param("", tds.Text(strings.Join(declarations, ",")))), params...)
	return call
}
