package proxy

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/tds"
)

// edit rewrites a request whose text has our hint, or reads is_result_set_caching_on.
func (ch *channel) edit(j *job) error {
	if !slices.ContainsFunc(j.calls, call.needsEdit) {
		return nil
	}
	p := prober{ch: ch, j: j}
	body, err := p.editedBody()
	if err != nil { // the backend's own error for the unedited text will do
		return p.fatal
	}
	j.raw = tds.AppendMessage(nil, tds.Header{Type: j.kind}, int(ch.packetSize.Load()), j.split.Headers, body)
	return nil
}

func (c call) needsEdit() bool {
	// The backend prepared the edited text, which is good unless it lists the databases.
	if c.Kind == request.Execute {
		return len(c.text.Steps) == 1 && c.text.Steps[0].NeedsDatabases()
	}
	return len(c.text.Steps) > 0 && (c.Kind == request.Prepare || !c.text.Own())
}

func (p *prober) editedBody() ([]byte, error) {
	j, dialect := p.j, p.ch.login.Dialect
	if j.kind == tds.PacketBatch {
		text, err := p.stepText(&j.calls[0].text.Steps[0])
		return tds.AppendText(nil, text), err
	}
	calls, err := tds.ParseRPC(j.split.Body, dialect)
	if err != nil {
		return nil, err
	}
	for i, c := range j.calls {
		if !c.needsEdit() {
			continue
		}
		text := placeholder
		if !c.text.Own() {
			if text, err = p.stepText(&c.text.Steps[0]); err != nil {
				return nil, err
			}
		}
		layout, _ := request.LayoutOf(calls[i].ID)
		if c.Kind == request.Execute {
			leading := []tds.Param{textParam("", text), textParam("", c.text.Declarations)}
			calls[i] = tds.Call{ID: tds.ProcExecuteSQL, Flags: calls[i].Flags, Params: append(leading, calls[i].Params[layout.Values:]...)}
		} else {
			calls[i].Params[layout.Text] = textParam(calls[i].Params[layout.Text].Name, text)
		}
	}
	return tds.AppendRPC(nil, dialect, calls...)
}

// placeholder is prepared in place of one of our commands, so that the handle is a real one.
const placeholder = "DECLARE @tdscache int"

func textParam(name, text string) tds.Param {
	return tds.Param{Name: name, Type: tds.MustType("ntext"), Value: tds.Text(text)}
}

func (p *prober) stepText(step *commands.Step) (string, error) {
	if !step.NeedsDatabases() {
		return step.SQL(commands.Databases{}), nil
	}
	c := p.ch.connection
	if c.sysDatabases == nil {
		reply, err := p.decode(batchOf("SELECT * FROM sys.databases WHERE 1 = 0"))
		if err != nil {
			return "", err
		}
		if len(reply.Results) != 1 || len(reply.Results[0].Columns) == 0 || reply.Results[0].Columns[0].Name != "name" {
			return "", errors.New("the columns of sys.databases cannot be read in this session's mode")
		}
		for _, column := range reply.Results[0].Columns {
			c.sysDatabases = append(c.sysDatabases, column.Name)
		}
	}
	return step.SQL(commands.Databases{Enabled: c.server.settings.Enabled(), Columns: c.sysDatabases}), nil
}
