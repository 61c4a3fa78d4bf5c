package demo

import "slices"

// Principal ids that SQL Server fixes.
const (
	saID           = 1
	serverPublicID = 2
	sysadminID     = 3

	publicID = 0
	dboID    = 1
	guestID  = 2

	dbOwnerID        = 16384
	dbDDLAdminID     = 16387
	dbReaderID       = 16390
	dbWriterID       = 16391
	dbDeniedReaderID = 16392
	dbDeniedWriterID = 16393
)

// principal is a login, a user, or a role of either.
type principal struct {
	id       int
	name     string
	role     bool
	fixed    bool // came with the server or the database
	memberOf []int

	password, defaultDatabase, language string // of a login
	disabled                            bool

	login         int // of a user; 0 without one
	defaultSchema string
}

// The classes of securable, as sys.database_permissions and sys.server_permissions number them.
const (
	classDatabase = 0
	classObject   = 1
	classSchema   = 3
	classUser     = 4
	classServer   = 100
	classLogin    = 101
)

type securable struct{ class, id int }

var (
	wholeServer   = securable{class: classServer}
	wholeDatabase = securable{class: classDatabase}
)

type grant struct {
	grantee    int
	permission string
	column     int // 0 for the whole securable
	deny       bool
	grantable  bool
}

// realm is the principals and grants of the server or of one database.
type realm struct {
	principals []*principal
	grants     cowMap[securable, []grant]
}

func newServerRealm() realm {
	r := realm{principals: []*principal{
		{id: saID, name: adminLogin, fixed: true, password: adminPassword, defaultDatabase: "master", memberOf: []int{sysadminID}},
		{id: serverPublicID, name: "public", role: true, fixed: true},
		{id: sysadminID, name: "sysadmin", role: true, fixed: true},
	}}
	r.setGrant(wholeServer, grant{grantee: serverPublicID, permission: "VIEW ANY DATABASE"})
	r.setGrant(wholeServer, grant{grantee: serverPublicID, permission: "CONNECT SQL"})
	return r
}

func newDatabaseRealm(owner int, admitsGuests bool) realm {
	r := realm{principals: []*principal{
		{id: publicID, name: "public", role: true, fixed: true},
		{id: dboID, name: "dbo", fixed: true, login: owner, defaultSchema: "dbo", memberOf: []int{dbOwnerID}},
		{id: guestID, name: "guest", fixed: true, defaultSchema: "guest"},
		{id: informationSchemaID, name: "INFORMATION_SCHEMA", fixed: true},
		{id: sysSchemaID, name: "sys", fixed: true},
		{id: dbOwnerID, name: "db_owner", role: true, fixed: true},
		{id: dbDDLAdminID, name: "db_ddladmin", role: true, fixed: true},
		{id: dbReaderID, name: "db_datareader", role: true, fixed: true},
		{id: dbWriterID, name: "db_datawriter", role: true, fixed: true},
		{id: dbDeniedReaderID, name: "db_denydatareader", role: true, fixed: true},
		{id: dbDeniedWriterID, name: "db_denydatawriter", role: true, fixed: true},
	}}
	if admitsGuests {
		r.setGrant(wholeDatabase, grant{grantee: guestID, permission: "CONNECT"})
	}
	return r
}

// fixedRoleGrants are the database-wide rights of the fixed roles, which no catalog view lists.
var fixedRoleGrants = []grant{
	{grantee: dbOwnerID, permission: "CONTROL"},
	{grantee: dbDDLAdminID, permission: "ALTER ANY SCHEMA"},
	{grantee: dbDDLAdminID, permission: "CREATE TABLE"},
	{grantee: dbDDLAdminID, permission: "CREATE VIEW"},
	{grantee: dbDDLAdminID, permission: "CREATE PROCEDURE"},
	{grantee: dbDDLAdminID, permission: "CREATE FUNCTION"},
	{grantee: dbDDLAdminID, permission: "CREATE SYNONYM"},
	{grantee: dbReaderID, permission: "SELECT"},
	{grantee: dbWriterID, permission: "INSERT"},
	{grantee: dbWriterID, permission: "UPDATE"},
	{grantee: dbWriterID, permission: "DELETE"},
	{grantee: dbDeniedReaderID, permission: "SELECT", deny: true},
	{grantee: dbDeniedWriterID, permission: "INSERT", deny: true},
	{grantee: dbDeniedWriterID, permission: "UPDATE", deny: true},
	{grantee: dbDeniedWriterID, permission: "DELETE", deny: true},
}

func (r *realm) principal(id int) *principal {
	return first(r.principals, func(p *principal) bool { return p.id == id })
}

func (r *realm) principalNamed(name string) *principal {
	return first(r.principals, func(p *principal) bool { return sameName(p.name, name) })
}

// editPrincipal replaces a principal with a copy that the caller may change.
func (r *realm) editPrincipal(old *principal) *principal {
	next := *old
	r.principals = replaced(r.principals, old, &next)
	return &next
}

func (r *realm) dropPrincipal(dropped *principal) {
	r.principals = filtered(r.principals, func(p *principal) bool { return p != dropped })
	before := r.grants
	for on := range before.all() {
		r.revoke(on, func(g grant) bool { return g.grantee == dropped.id })
	}
}

// withRoles returns the given principals and every role that they belong to, directly or not.
func (r *realm) withRoles(ids ...int) []int {
	for i := 0; i < len(ids); i++ {
		for _, role := range r.principal(ids[i]).memberOf {
			if !slices.Contains(ids, role) {
				ids = append(ids, role)
			}
		}
	}
	return ids
}

// setGrant records a GRANT or a DENY in the place of any earlier one.
func (r *realm) setGrant(on securable, g grant) {
	r.revoke(on, g.supersedes)
	r.grants.set(on, appended(r.grants.get(on), g))
}

// supersedes holds for the same right, and from a whole object for each of its columns.
func (g grant) supersedes(old grant) bool {
	return g.grantee == old.grantee && g.permission == old.permission && (g.column == 0 || g.column == old.column)
}

func (r *realm) revoke(on securable, match func(grant) bool) {
	if grants := r.grants.get(on); slices.ContainsFunc(grants, match) {
		r.grants.set(on, filtered(grants, func(g grant) bool { return !match(g) }))
	}
}
