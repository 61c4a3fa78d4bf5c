package proxy

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// undescribed ends a text so that Babelfish's sp_prepare does not describe its result, which
// it does for a lone statement and cannot do for a sum of decimals. It adds nothing to a reply.
const undescribed = "\n;RETURN;RETURN"

// withHandle turns the reply of sp_execute into that of sp_prepexec. A handle
// belongs to one session, so the backend prepares the statement without running it.
func (s *userSession) withHandle(reply []byte, own bool) ([]byte, error) {
	ch, c, dialect := s.ch, &s.j.Calls[0], s.ch.login.Dialect
	calls, err := tds.ParseRPC(s.j.split.Body, dialect)
	if err != nil {
		return nil, err
	}
	if c.Handle > 0 { // sp_prepexec replaces the statement of a live handle
		if _, err := s.call(tds.Call{ID: tds.ProcUnprepare, Params: []tds.Param{{Type: tds.MustType("int"), Value: tds.Int(int64(c.Handle))}}}); endsJob(err) {
			return nil, err
		}
		ch.state.Unprepare(c.Handle)
	}
	layout, _ := request.LayoutOf(tds.ProcPrepExec)
	params := slices.Clone(calls[0].Params[:layout.Values])
	params[0].Value, params[0].Raw = tds.Null(), nil
	params[0].Type = tds.MustType("int")
	if text := &params[layout.Text]; own {
		*text = textParam(text.Name, placeholder)
	} else if ch.server.planner.Traits().PrepareDescribes {
		*text = textParam(text.Name, text.Value.Text()+undescribed)
	}
	prepared, err := s.call(tds.Call{ID: tds.ProcPrepare, Params: params})
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(prepared.Tokens, func(t tds.Token) bool { return t.Type == tds.TokenReturnValue })
	if at < 0 {
		return nil, errors.New("sp_prepare returned no handle")
	}
	ch.state.Prepare(int32(prepared.ReturnValues[0].Value.Int()), c.Text)
	last := len(reply) - ch.doneSize()
	return slices.Concat(reply[:last], prepared.Tokens[at].Raw, reply[last:]), nil
}

func (s *userSession) call(call tds.Call) (tds.Reply, error) {
	body, err := tds.AppendRPC(nil, s.ch.login.Dialect, call)
	if err != nil {
		return tds.Reply{}, err
	}
	return s.run(ownRequest{tds.PacketRPC, body})
}
