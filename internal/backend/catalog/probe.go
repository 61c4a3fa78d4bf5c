package catalog

import (
	"context"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// An Answer is what a user's session says of itself and of some names.
type Answer struct {
	// RowCount is the value of @@ROWCOUNT that the probe found, and has replaced.
	RowCount int64
	Session  *SessionFacts
	// Access answers the names in order.
	Access []Access
}

// SessionFacts are a session's identity and settings.
type SessionFacts struct {
	Options, TranCount                   int
	Database, Login, OriginalLogin, User string
	Impersonated                         bool // by EXECUTE AS or an application role
	Language, DateFormat                 string
	DateFirst, Isolation                 int
	TextSize                             int64
	Replica                              bool // the database is read-only
	Server                               string
	// Extra holds the platform's other settings that change results.
	Extra string
	// Unwritten says that the open transaction has written nothing. Only Babelfish can tell.
	Unwritten bool
}

// Access is what a name means in a session, and whether its user may use it.
type Access struct {
	// ID is zero if the name does not resolve to a visible object of the current database.
	ID int64
	// Allowed means SELECT on the object and every column, or EXECUTE on a scalar function or procedure.
	Allowed bool
	// Partial means SELECT on every column but DeniedColumns.
	Partial       bool
	DeniedColumns []string
}

// scoped wraps statements so that they open no implicit transaction and ignore SET ROWCOUNT.
func (d *dialect) scoped(statements string) string {
	return "EXEC sp_executesql " + tsql.QuoteString(d.scope+d.pack(statements))
}

// Probe asks a user's session, in one batch, what quoted names resolve to and whether they may
// be used, and optionally for its facts. It changes nothing in the session but @@ROWCOUNT and @@ERROR.
func Probe(ctx context.Context, q Querier, platform Platform, names []string, withSession bool) (Answer, error) {
	d := platform.dialect()
	var statements []string
	if withSession {
		statements = append(statements, d.session)
	}
	if len(names) > 0 {
		statements = append(statements, expand(d.access, "{names}", numbered(names, "id", d.resolve)))
	}
	if statements == nil {
		return Answer{}, nil
	}
	batch := d.scoped(strings.Join(statements, ";\n"))
	r := d.ask(ctx, q, "SELECT @@ROWCOUNT, "+d.settings+";\n"+batch).one()
	answer := Answer{RowCount: r.int64()}
	facts := &SessionFacts{Options: r.int(), TranCount: r.int(), Language: r.text(), DateFirst: r.int(), TextSize: r.int64(), Extra: r.text()}
	if withSession {
		answer.Session = facts
	}
	facts.Unwritten = d.traits.tellsUnwritten && r.bool()
	if withSession {
		facts.read(r.one())
	}
	if len(names) > 0 {
		answer.Access = readAccess(r, len(names))
	}
	if err := r.end(); err != nil {
		return Answer{}, err
	}
	return answer, nil
}

// resolve returns an expression for a name's object id. Ids are unique only within a database,
// so a name that leads elsewhere has none.
func (d *dialect) resolve(text string) string {
	name, err := tsql.ParseName(text)
	if err != nil || name.Server != "" || name.IsTemp() {
		return "CAST(NULL AS int)"
	}
	id := d.objectID(name)
	if name.Database == "" {
		return id
	}
	return "CASE WHEN DB_ID(" + tsql.QuoteString(name.Database) + ") = DB_ID() THEN " + id + " END"
}

func objectID(name tsql.ObjectName) string {
	return "OBJECT_ID(" + tsql.QuoteString(name.String()) + ")"
}

func (s *SessionFacts) read(r *reply) {
	s.Database, s.Login, s.OriginalLogin, s.User = r.text(), r.optional().String, r.text(), r.text()
	applicationRole := r.bool()
	s.Impersonated = applicationRole || !strings.EqualFold(s.Login, s.OriginalLogin)
	updateability := r.text()
	s.Replica, s.Server = updateability != readWrite, serverAs(r.text(), updateability)
	s.DateFormat, s.Isolation = r.text(), r.int()
	for len(r.row) > 0 && r.err == nil {
		s.Extra += " " + r.text()
	}
}

func readAccess(r *reply, names int) []Access {
	access, columns := make([]Access, names), make([]int, names)
	answered := 0
	for range r.rows() {
		i := r.index(names)
		access[i].ID, access[i].Allowed, columns[i] = r.int64Or(0), r.bool(), r.int()
		answered++
	}
	if answered != names {
		r.fail("a name was not answered")
	}
	for range r.rows() {
		a := &access[r.index(names)]
		a.DeniedColumns = append(a.DeniedColumns, r.text())
	}
	for i := range access {
		a := &access[i]
		denied := len(a.DeniedColumns)
		a.Allowed = a.Allowed && a.ID != 0 && denied == 0
		a.Partial = denied > 0 && denied < columns[i]
		if !a.Partial {
			a.DeniedColumns = nil
		}
	}
	return access
}
