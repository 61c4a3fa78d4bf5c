package extended

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// request is what a driver sends for one call of its user's.
type request struct {
	text string
	send func(*tdstest.Client) tdstest.Reply
}

func batch(text string) request {
	return request{text, func(c *tdstest.Client) tdstest.Reply { return c.Batch(text) }}
}

func rpc(text string, call tds.Call) request {
	return request{text, func(c *tdstest.Client) tdstest.Reply { return c.RPC(call) }}
}

func executeSQL(text string, params ...tds.Param) request {
	return rpc(text, tdstest.ExecuteSQL(text, params...))
}

func procedure(name string, params ...tds.Param) request {
	return rpc(name, tds.Call{Name: name, Params: params})
}

// byPosition drops the values' names, as JDBC and ODBC do.
func byPosition(text string, params []tds.Param) tds.Call {
	call := tdstest.ExecuteSQL(text, params...)
	for i := range call.Params {
		call.Params[i].Name = ""
	}
	return call
}

// prepared runs a statement with sp_prepexec, then with sp_execute so many more
// times, and frees it. Its reply is the last run's, without the handle.
func prepared(reruns int, text string, params ...tds.Param) request {
	inline := byPosition(text, params).Params
	declarations, values := tdstest.Param("", tds.Text("")), inline[min(2, len(inline)):]
	if len(params) > 0 {
		declarations = inline[1]
	}
	prepare := tds.Call{ID: tds.ProcPrepExec, Params: slices.Concat([]tds.Param{output(""), declarations, inline[0]}, values)}
	return request{"(prepared) " + text, func(c *tdstest.Client) tdstest.Reply {
		reply := c.RPC(prepare)
		if len(reply.ReturnValues) == 0 {
			return reply
		}
		handle := []tds.Param{tdstest.Param("", reply.ReturnValues[0].Value)}
		reply.ReturnValues[0].Value = tds.Null()
		for range reruns {
			reply = c.RPC(tds.Call{ID: tds.ProcExecute, Params: slices.Concat(handle, values)})
		}
		freed := c.RPC(tds.Call{ID: tds.ProcUnprepare, Params: handle})
		reply.Messages = append(reply.Messages, freed.Messages...)
		return reply
	}}
}

const resetMark = "(reset) "

// pooled makes a request the first after a checkout.
func pooled(r request) request {
	return request{resetMark + r.text, func(c *tdstest.Client) tdstest.Reply { return r.send(c.Reset()) }}
}

func transact(text string, r tds.TransactionRequest) request {
	return request{text, func(c *tdstest.Client) tdstest.Reply { return c.Transact(r) }}
}

func integer(name string, n int) tds.Param { return tdstest.Param(name, tds.Int(int64(n))) }

func nvarchar(name, s string) tds.Param {
	return tds.Param{Name: name, Type: tds.MustType("nvarchar", 4000), Value: tds.Text(s)}
}

// newYear is a parameter of a date or time type.
func newYear(name, sqlType string, year int) tds.Param {
	return tds.Param{Name: name, Type: tds.MustType(sqlType), Value: tds.Time(time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC))}
}

func output(name string) tds.Param {
	return tds.Param{Name: name, Status: tds.ParamOutput, Type: tds.MustType("int")}
}
