package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

const byID = "SELECT id, amount, note FROM dbo.sales WHERE id <= @id ORDER BY id"

func id(n int64) tds.Param { return tdstest.Param("@id", tds.Int(n)) }

func number(n int64) tds.Param { return tdstest.Param("", tds.Int(n)) }

func text(s string) tds.Param { return tdstest.Param("", tds.Text(s)) }

func output(p tds.Param) tds.Param {
	p.Status = tds.ParamOutput
	return p
}

func call(id tds.ProcID, params ...tds.Param) tds.Call { return tds.Call{ID: id, Params: params} }

var newHandle = output(tdstest.Param("", tds.Null()))

func prepare(sql, declarations string) tds.Call {
	return call(tds.ProcPrepare, newHandle, text(declarations), text(sql), number(1))
}

func prepExec(sql, declarations string, values ...tds.Param) tds.Call {
	return call(tds.ProcPrepExec, append([]tds.Param{newHandle, text(declarations), text(sql)}, values...)...)
}

// statement keeps each connection's own handle.
type statement map[*tdstest.Client]int64

func (s statement) prepared(c tds.Call) request {
	return func(client *tdstest.Client) tdstest.Reply {
		reply := client.RPC(c)
		if len(reply.ReturnValues) > 0 {
			s[client] = reply.ReturnValues[0].Value.Int()
		}
		return reply
	}
}

// with makes a call whose first argument is the handle.
func (s statement) with(c tds.Call) request {
	return func(client *tdstest.Client) tdstest.Reply {
		c := c
		c.Params = append([]tds.Param{number(s[client])}, c.Params...)
		return client.RPC(c)
	}
}

func textAs(t tds.TypeInfo) func(tds.Call) tds.Call {
	return func(c tds.Call) tds.Call {
		for i, p := range c.Params {
			if p.Value.Kind() == tds.KindText {
				c.Params[i].Type = t
			}
		}
		return c
	}
}

var spellings = map[string]func(tds.Call) tds.Call{
	"PLP text":    textAs(tds.MustType("nvarchar", tds.Max)),
	"ntext":       textAs(tds.MustType("ntext")),
	"short text":  textAs(tds.MustType("nvarchar", 4000)),
	"by name":     func(c tds.Call) tds.Call { return tds.Call{Name: c.ID.String(), Params: c.Params} },
	"no metadata": func(c tds.Call) tds.Call { return tds.Call{ID: c.ID, Params: c.Params, Flags: tds.CallNoMetadata} },
	"unnamed values": func(c tds.Call) tds.Call {
		for i := range c.Params {
			c.Params[i].Name = ""
		}
		return c
	},
}

func TestEveryFormOfPreparedStatementHits(t *testing.T) {
	s := plainSite(t)
	for name, spell := range spellings {
		t.Run(name, func(t *testing.T) {
			if s.Platform == testbed.Babelfish && (name == "by name" || name == "unnamed values") {
				t.Skip("Babelfish fails these calls on a direct connection too")
			}
			p, sql := s.pair(t, tdstest.Options{}), strings.Replace(byID, "note", "note AS ["+name+"]", 1)
			p.warm(rpc(spell(tdstest.ExecuteSQL(sql, id(1)))))

			first, second := statement{}, statement{}
			p.miss(first.prepared(spell(prepare(sql, "@id int"))))
			p.warm(first.with(spell(call(tds.ProcExecute, id(2)))))

			p.warm(second.prepared(spell(prepExec(sql, "@id int", id(3)))))
			// The handle that came with a hit is a real one.
			p.warm(second.with(spell(call(tds.ProcExecute, id(4)))))

			s.Exec(t, testbed.Raise)
			p.warm(first.with(spell(call(tds.ProcExecute, id(2)))))

			p.miss(first.with(spell(call(tds.ProcUnprepare))))
			expectNoStatement(t, first.with(spell(call(tds.ProcExecute, id(2))))(p.Client))
		})
	}
}

func expectNoStatement(t *testing.T, got tdstest.Reply) {
	t.Helper()
	if got.Err() == nil || isHit(got) {
		t.Errorf("a dead handle gave %s", visible(got))
	}
}

func TestHandlesAreNeverReplayed(t *testing.T) {
	const count = "SELECT COUNT(*) AS n FROM dbo.sales" // Babelfish cannot sp_prepare a sum of decimals
	s := plainSite(t)
	one, other := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	sales, stores := statement{}, statement{}
	// Each session's first handle is likely to be the same number.
	one.miss(sales.prepared(prepExec(count, "")))
	other.miss(stores.prepared(prepExec(testbed.Stores, "")))
	other.hitAfter(rpc(tdstest.ExecuteSQL(count)), sales.prepared(prepExec(count, "")))
	if sales[other.Client] == stores[other.Client] {
		t.Fatal("a hit returned a handle that is in use")
	}
	for range 2 {
		other.same(stores.with(call(tds.ProcExecute)))
		other.same(sales.with(call(tds.ProcExecute)))
		one.same(sales.with(call(tds.ProcExecute)))
	}
}

func TestHandlesDie(t *testing.T) {
	s := newSite(t, testbed.NewEmbedded(t), nil)
	for name, end := range map[string]func(p pair, handle int64){
		"on a reset that hits": func(p pair, _ int64) { p.hitAfter(pooled(total), pooled(total)) },
		"in a text batch":      func(p pair, handle int64) { p.Exec(fmt.Sprint("EXEC sp_unprepare ", handle)) },
		"in batched calls": func(p pair, handle int64) {
			p.RPC(tdstest.ExecuteSQL("SELECT 1"), call(tds.ProcUnprepare, number(handle)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, sales := s.pair(t, tdstest.Options{}), statement{}
			p.same(pooled(sales.prepared(prepare(byID, "@id int"))))
			run := sales.with(call(tds.ProcExecute, id(2)))
			p.hitAfter(run, run)
			end(p, sales[p.Client])
			expectNoStatement(t, run(p.Client))
		})
	}
}

func TestPrepExecReplacesALiveHandle(t *testing.T) {
	p, s := newSite(t, testbed.NewEmbedded(t), nil).pair(t, tdstest.Options{}), statement{}
	p.miss(s.prepared(prepExec(testbed.Stores, "")))
	for _, sql := range []string{testbed.Total, testbed.Stores} { // a miss, and then a hit
		want := p.same(func(c *tdstest.Client) tdstest.Reply {
			again := prepExec(sql, "")
			again.Params[0] = output(number(s[c]))
			return s.prepared(again)(c)
		})
		if got := p.same(s.with(call(tds.ProcExecute))); got.Text() != want.Text() || !isHit(got) || isHit(want) != (sql == testbed.Stores) {
			t.Errorf("%s: got %s, hits %t and %t", sql, got.Text(), isHit(want), isHit(got))
		}
	}
}

func TestPreparedWriteIsSeen(t *testing.T) {
	p, raise := plainSite(t, testbed.Traffic.Flag()).pair(t, tdstest.Options{}), statement{}
	raise.prepared(prepare(testbed.Raise, ""))(p.Client)
	p.warm(total)
	must(t, raise.with(call(tds.ProcExecute))(p.Client).Err())
	p.warm(total)
}

// handing is a server that gives out a new handle for each sp_prepare.
func handing() tdstest.Step {
	var next int64
	return tdstest.Answer(func(r tdstest.Request) (reply []byte) {
		for _, c := range r.Calls {
			if c.ID == tds.ProcPrepare {
				next++
				reply, _ = tds.ReturnValue{Type: tds.MustType("int"), Value: tds.Int(next)}.Append(reply, tds.Dialect{})
			}
		}
		return tds.Done{Type: tds.TokenDoneProc}.Append(reply, tds.Dialect{})
	})
}

func TestHandleLimit(t *testing.T) {
	_, addr := relayTo(t, nil, handing())
	c, one := tdstest.Dial(t, addr, tdstest.Options{}), prepare("SELECT 1", "")
	// Sending ahead spares 65,536 round trips.
	for range session.MaxHandles / 256 {
		for range 256 {
			must(t, c.SendRPC(0, one))
		}
		for range 256 {
			must(t, c.Read().Err())
		}
	}
	for _, calls := range [][]tds.Call{{one}, slices.Repeat([]tds.Call{one}, 2)} {
		if got := c.RPC(calls...); !got.HasMessage("65536 prepared statements, which is the limit") || got.Err() == nil {
			t.Errorf("got %s", visible(got))
		}
	}
	c.RPC(call(tds.ProcUnprepare, number(7)))
	must(t, c.RPC(one).Err())
}

func TestRowCountAfterAPreparedHitIsTheLastResults(t *testing.T) {
	p, s := newSite(t, testbed.NewEmbedded(t), nil, "--rules", "extended").pair(t, tdstest.Options{}), statement{}
	both := s.prepared(prepExec("SELECT id FROM dbo.sales ORDER BY id; "+testbed.Stores, ""))
	if p.miss(both); !isHit(p.same(both)) {
		t.Fatal("no hit")
	}
	p.same(batch("SELECT @@ROWCOUNT"))
}
