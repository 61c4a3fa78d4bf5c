package demo

import (
	"slices"
	"strconv"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

const (
	permissionColumns = "class tinyint, class_desc name, major_id int, minor_id int, grantee_principal_id int, permission_name name, state char1, state_desc name"
	tokenColumns      = "principal_id int, sid sid, name name, type name, usage name"
	memberColumns     = "role_principal_id int, member_principal_id int"
)

var securityViews = []systemView{
	{name: "database_permissions", columns: permissionColumns, rows: func(q *scan) { permissionRows(q, &q.db.realm, q.seesUser) }},
	{name: "server_permissions", columns: permissionColumns, rows: func(q *scan) { permissionRows(q, &q.world.server, q.seesLogin) }},
	{name: "database_role_members", columns: memberColumns, rows: func(q *scan) { memberRows(q, &q.db.realm, q.seesUser) }},
	{name: "server_role_members", columns: memberColumns, rows: func(q *scan) { memberRows(q, &q.world.server, q.seesLogin) }},
	{name: "user_token", columns: tokenColumns, rows: func(q *scan) {
		for _, id := range q.ids {
			p := q.db.principal(id)
			q.row(number(id), p.userSID(), text(p.name), either(p.role, "ROLE", "SQL USER"), text("GRANT OR DENY"))
		}
	}},
	{name: "login_token", columns: tokenColumns, rows: func(q *scan) {
		for _, id := range q.serverIDs {
			p := q.world.server.principal(id)
			q.row(number(id), loginSID(id), text(p.name), either(p.role, "SERVER ROLE", "SQL LOGIN"), text("GRANT OR DENY"))
		}
	}},
	{
		name:    "database_principals",
		columns: "name name, principal_id int, type char1, type_desc name, default_schema_name name, sid sid, is_fixed_role bit",
		rows: func(q *scan) {
			for _, p := range filtered(q.db.principals, q.seesUser) {
				q.row(text(p.name), number(p.id), either(p.role, "R", "S"), either(p.role, "DATABASE_ROLE", "SQL_USER"),
					optional(p.defaultSchema), p.userSID(), truth(p.role && p.fixed && p.id != publicID))
			}
		},
	},
	{
		name:    "server_principals",
		columns: "name name, principal_id int, sid sid, type char1, type_desc name, is_disabled bit, default_database_name name",
		rows: func(q *scan) {
			for _, p := range filtered(q.world.server.principals, q.seesLogin) {
				q.row(text(p.name), number(p.id), loginSID(p.id), either(p.role, "R", "S"), either(p.role, "SERVER_ROLE", "SQL_LOGIN"),
					truth(p.disabled), optional(p.defaultDatabase))
			}
		},
	},
}

// userSID is the SID of a user's login, or else one of the user's or the role's own.
func (p *principal) userSID() engine.Datum {
	if p.login != 0 {
		return loginSID(p.login)
	}
	return engine.Blob([]byte("user " + strconv.Itoa(p.id)))
}

func (r *rights) seesUser(p *principal) bool {
	return p.fixed || slices.Contains(r.ids, p.id) || r.onDatabase("VIEW DEFINITION")
}

func (r *rights) seesLogin(p *principal) bool {
	return p.fixed || slices.Contains(r.serverIDs, p.id) || r.onServer("VIEW ANY DEFINITION")
}

var classDescriptions = map[int]string{
	classDatabase: "DATABASE", classObject: "OBJECT_OR_COLUMN", classSchema: "SCHEMA",
	classUser: "DATABASE_PRINCIPAL", classServer: "SERVER", classLogin: "SERVER_PRINCIPAL",
}

func permissionRows(q *scan, r *realm, sees func(*principal) bool) {
	for on, grants := range r.grants.all() {
		for _, g := range grants {
			if sees(r.principal(g.grantee)) {
				state, description := g.state()
				q.row(number(on.class), text(classDescriptions[on.class]), number(on.id), number(g.column), number(g.grantee),
					text(g.permission), state, description)
			}
		}
	}
}

func (g grant) state() (code, description engine.Datum) {
	switch {
	case g.deny:
		return text("D"), text("DENY")
	case g.grantable:
		return text("W"), text("GRANT_WITH_GRANT_OPTION")
	}
	return text("G"), text("GRANT")
}

func memberRows(q *scan, r *realm, sees func(*principal) bool) {
	for _, p := range filtered(r.principals, sees) {
		for _, role := range p.memberOf {
			q.row(number(role), number(p.id))
		}
	}
}
