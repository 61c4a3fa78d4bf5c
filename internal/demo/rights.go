package demo

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// identity is who a session acts as. EXECUTE AS USER sets database and user, and confines it to that database.
type identity struct {
	login, database, user int
	final                 bool // WITH NO REVERT
}

// rights answers what one identity may do in one database of one world.
type rights struct {
	world     *world
	db        *database
	user      *principal // nil if the identity cannot enter the database
	serverIDs []int      // the login and its roles
	ids       []int      // the user and its roles
	sysadmin  bool
}

func newRights(w *world, db *database, who identity) *rights {
	r := &rights{world: w, db: db}
	if who.database == 0 && w.server.principal(who.login) != nil {
		r.serverIDs = w.server.withRoles(who.login, serverPublicID)
		r.sysadmin = slices.Contains(r.serverIDs, sysadminID)
	}
	switch {
	case who.database == db.id:
		r.user = db.principal(who.user)
	case r.onServer("CONTROL SERVER"):
		r.user = db.principal(dboID)
	case r.serverIDs != nil:
		r.user = first(db.principals, func(p *principal) bool { return p.login == who.login })
	}
	if r.user == nil {
		r.user = db.principal(guestID)
	}
	r.ids = db.withRoles(r.user.id, publicID)
	if !r.onDatabase("CONNECT") {
		r.user, r.ids = nil, nil
	}
	return r
}

// verdict gathers the grants that bear on one question. Any DENY outweighs every GRANT.
type verdict struct{ granted, denied bool }

func (v *verdict) weigh(grants []grant, ids []int, column int, permissions ...string) {
	for _, g := range grants {
		if g.column == column && slices.Contains(ids, g.grantee) && slices.Contains(permissions, g.permission) {
			v.denied = v.denied || g.deny
			v.granted = v.granted || !g.deny
		}
	}
}

func (v *verdict) allows() bool { return v.granted && !v.denied }

// serverCover names the server permission that implies a database permission.
var serverCover = map[string]string{
	"VIEW DEFINITION":     "VIEW ANY DEFINITION",
	"VIEW DATABASE STATE": "VIEW SERVER STATE",
	"ALTER":               "ALTER ANY DATABASE",
}

func (r *rights) weighServer(v *verdict, permission string) {
	v.weigh(r.world.server.grants.get(wholeServer), r.serverIDs, 0, permission, "CONTROL SERVER")
}

func (r *rights) weighDatabase(v *verdict, permission string) {
	covering := permission
	if strings.HasPrefix(permission, "CREATE ") || strings.HasPrefix(permission, "ALTER ANY ") {
		covering = "ALTER"
	}
	v.weigh(r.db.grants.get(wholeDatabase), r.ids, 0, permission, covering, "CONTROL")
	v.weigh(fixedRoleGrants, r.ids, 0, permission, "CONTROL")
	r.weighServer(v, serverCover[permission])
}

func (r *rights) weighSchema(v *verdict, id int, permission string) {
	v.weigh(r.db.grants.get(securable{classSchema, id}), r.ids, 0, permission, "CONTROL")
	if permission == "ALTER" {
		permission = "ALTER ANY SCHEMA"
	}
	r.weighDatabase(v, permission)
}

// is reports whether the user is that principal, one of its members, or dbo, who is never checked.
func (r *rights) is(id int) bool {
	return r.user != nil && (r.user.id == dboID || slices.Contains(r.ids, id))
}

func (r *rights) onServer(permission string) bool {
	var v verdict
	r.weighServer(&v, permission)
	return r.sysadmin || v.allows()
}

func (r *rights) onDatabase(permission string) bool {
	var v verdict
	r.weighDatabase(&v, permission)
	return r.is(dboID) || v.allows()
}

func (r *rights) onSchema(id int, permission string) bool {
	var v verdict
	r.weighSchema(&v, id, permission)
	return r.is(r.db.schema(id).owner) || v.allows()
}

func (r *rights) onUser(id int, permission string) bool {
	var v verdict
	v.weigh(r.db.grants.get(securable{classUser, id}), r.ids, 0, permission, "CONTROL")
	r.weighDatabase(&v, "CONTROL")
	return r.is(id) || v.allows()
}

func (r *rights) onLogin(id int, permission string) bool {
	var v verdict
	v.weigh(r.world.server.grants.get(securable{classLogin, id}), r.serverIDs, 0, permission, "CONTROL")
	r.weighServer(&v, "CONTROL SERVER")
	return r.sysadmin || slices.Contains(r.serverIDs, id) || v.allows()
}

func (r *rights) weighObject(o *object, column int, permission string) verdict {
	if o.temporary() || r.is(r.world.owner(o)) {
		return verdict{granted: true}
	}
	grants := r.db.grants.get(securable{classObject, o.id})
	var v verdict
	if column != 0 {
		v.weigh(grants, r.ids, column, permission)
	}
	if !v.granted { // SQL Server's quirk: a GRANT on a column outweighs a DENY on its table
		v.weigh(grants, r.ids, 0, permission, "CONTROL")
	}
	if o.system == nil {
		r.weighSchema(&v, o.schema, permission)
	} else if permission == "SELECT" {
		v.granted = v.granted || !o.system.restricted || r.is(dbOwnerID)
	}
	return v
}

// onObject answers for one column, or with column 0 for the object as a whole.
func (r *rights) onObject(o *object, column int, permission string) bool {
	v := r.weighObject(o, column, permission)
	return v.allows()
}

func (r *rights) onAnyColumn(o *object, permission string) bool {
	return r.onObject(o, 0, permission) ||
		slices.ContainsFunc(o.columns, func(c *column) bool { return r.onObject(o, c.id, permission) })
}

// sees reports whether catalog views show the object: any permission on it does, unless VIEW DEFINITION is denied.
func (r *rights) sees(o *object) bool {
	if v := r.weighObject(o, 0, "VIEW DEFINITION"); v.granted || v.denied {
		return v.allows()
	}
	return o.system != nil || slices.ContainsFunc([]string{"SELECT", "EXECUTE", "UPDATE", "INSERT", "DELETE", "ALTER", "REFERENCES"},
		func(permission string) bool { return r.onAnyColumn(o, permission) })
}

func (r *rights) seesDefinition(o *object) bool {
	return r.onObject(o, 0, "VIEW DEFINITION") || r.onObject(o, 0, "ALTER")
}

// require returns SQL Server's error unless the permission is held on the object.
func (r *rights) require(o *object, permission string) error {
	if r.onObject(o, 0, permission) {
		return nil
	}
	return classed(14, engine.Errorf(229, "The %s permission was denied on the object '%s', database '%s', schema '%s'.",
		permission, o.name, r.db.name, r.db.schema(o.schema).name))
}

// requireColumns is require for some columns. A query that names none, such as COUNT(*), needs them all.
func (r *rights) requireColumns(o *object, columns []*column, permission string) error {
	if len(columns) == 0 {
		columns = o.columns
	}
	if len(columns) == 0 || !r.onAnyColumn(o, permission) {
		return r.require(o, permission)
	}
	for _, c := range columns {
		if !r.onObject(o, c.id, permission) {
			return classed(14, engine.Errorf(230, "The %s permission was denied on the column '%s' of the object '%s', database '%s', schema '%s'.",
				permission, c.name, o.name, r.db.name, r.db.schema(o.schema).name))
		}
	}
	return nil
}

func (r *rights) requireDatabase(permission string) error {
	if r.onDatabase(permission) {
		return nil
	}
	return classed(14, engine.Errorf(262, "%s permission denied in database '%s'.", permission, r.db.name))
}

func (r *rights) requireServerState() error {
	if r.onServer("VIEW SERVER STATE") {
		return nil
	}
	return classed(14, engine.Errorf(300, "VIEW SERVER STATE permission was denied on object 'server', database 'master'."))
}

// defaultSchema is where the user's one-part names are looked for first. It may be nil.
func (r *rights) defaultSchema() *schema {
	if r.user == nil {
		return nil
	}
	return r.db.schemaNamed(r.user.defaultSchema)
}

// knownPermissions lists, for each class, what may be granted and asked about.
var knownPermissions = map[int][]string{
	classObject: objectPermissions,
	classSchema: objectPermissions,
	classUser:   {"IMPERSONATE", "ALTER", "CONTROL", "VIEW DEFINITION"},
	classLogin:  {"IMPERSONATE", "ALTER", "CONTROL", "VIEW DEFINITION"},
	classDatabase: {
		"SELECT", "INSERT", "UPDATE", "DELETE", "EXECUTE", "REFERENCES", "ALTER", "CONTROL", "VIEW DEFINITION", "TAKE OWNERSHIP",
		"CONNECT", "VIEW DATABASE STATE", "SHOWPLAN", "UNMASK", "CREATE TABLE", "CREATE VIEW", "CREATE PROCEDURE", "CREATE FUNCTION",
		"CREATE SYNONYM", "CREATE SCHEMA", "CREATE ROLE", "ALTER ANY SCHEMA", "ALTER ANY USER", "ALTER ANY ROLE", alterPolicies,
	},
	classServer: {
		"CONNECT SQL", "CONTROL SERVER", "VIEW SERVER STATE", "VIEW ANY DEFINITION", "VIEW ANY DATABASE",
		"ALTER ANY LOGIN", "ALTER ANY DATABASE", "CREATE ANY DATABASE",
	},
}

var objectPermissions = []string{
	"SELECT", "INSERT", "UPDATE", "DELETE", "EXECUTE", "REFERENCES", "ALTER", "CONTROL", "VIEW DEFINITION", "TAKE OWNERSHIP", "VIEW CHANGE TRACKING", "UNMASK",
}

// on answers for any securable.
func (r *rights) on(s securable, permission string) bool {
	switch s.class {
	case classServer:
		return r.onServer(permission)
	case classLogin:
		return r.onLogin(s.id, permission)
	case classUser:
		return r.onUser(s.id, permission)
	case classSchema:
		return r.onSchema(s.id, permission)
	case classObject:
		return r.onObject(r.world.object(s.id), 0, permission)
	}
	return r.onDatabase(permission)
}
