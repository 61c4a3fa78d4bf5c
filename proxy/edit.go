package proxy

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/tds"
)

// edit rewrites a request whose text has our hint, or reads is_result_set_caching_on.
func (ch *channel) edit(j *job) error {
	if !slices.ContainsFunc(j.Calls, needsEdit) {
		return nil
	}
	body, err := ch.session.editedBody()
	if endsJob(err) {
		return err
	}
	// After any other failure the text stays as it is, and the backend's own error for it will do.
	if err == nil {
		j.raw = tds.AppendMessage(nil, tds.Header{Type: j.kind}, int(ch.packetSize.Load()), j.split.Headers, body)
	}
	return nil
}

func needsEdit(c planner.Call) bool {
	// The backend prepared the edited text, which is good unless it lists the databases.
	if c.Kind == request.Execute {
		return len(c.Text.Steps) == 1 && c.Text.Steps[0].NeedsDatabases()
	}
	return len(c.Text.Steps) > 0 && (c.Kind == request.Prepare || !c.Text.Own())
}

func (s *userSession) editedBody() ([]byte, error) {
	j, dialect := s.j, s.ch.login.Dialect
	if j.kind == tds.PacketBatch {
		text, err := s.stepText(&j.Calls[0].Text.Steps[0])
		return tds.AppendText(nil, text), err
	}
	calls, err := tds.ParseRPC(j.split.Body, dialect)
	if err != nil {
		return nil, err
	}
	for i, c := range j.Calls {
		if !needsEdit(c) {
			continue
		}
		text := placeholder
		if !c.Text.Own() {
			if text, err = s.stepText(&c.Text.Steps[0]); err != nil {
				return nil, err
			}
		}
		layout, _ := request.LayoutOf(calls[i].ID)
		if c.Kind == request.Execute {
			leading := []tds.Param{textParam("", text), textParam("", c.Text.Declarations)}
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

func (s *userSession) stepText(step *commands.Step) (string, error) {
	if !step.NeedsDatabases() {
		return step.SQL(commands.Databases{}), nil
	}
	c := s.ch.connection
	if c.sysDatabases == nil {
		reply, err := s.run(batchOf("SELECT * FROM sys.databases WHERE 1 = 0"))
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
	if len(c.server.switches.Enabled()) > 0 {
		c.server.planner.Reconcile("")
	}
	enabled, err := s.enabledDatabases()
	return step.SQL(commands.Databases{Enabled: enabled, Columns: c.sysDatabases}), err
}

// enabledDatabases asks the session for the databases' names if a policy may have switched some, since it can give a pattern.
func (s *userSession) enabledDatabases() (names []string, err error) {
	server := s.ch.server
	if !server.switches.Imposes() {
		return server.switches.Enabled(), nil
	}
	reply, err := s.run(batchOf("SELECT name FROM sys.databases ORDER BY name"))
	for _, result := range reply.Results {
		for _, row := range result.Rows {
			if name := row[0].Text(); server.Caches(name) {
				names = append(names, name)
			}
		}
	}
	return names, err
}
