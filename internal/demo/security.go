package demo

import (
	"cmp"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// principalKind is a login, a user or a role of either, as statements name them.
type principalKind struct {
	server, role bool
	permission   string // to create, alter and drop one
}

var principalKinds = map[string]principalKind{
	"LOGIN":       {server: true, permission: "ALTER ANY LOGIN"},
	"SERVER ROLE": {server: true, role: true, permission: "CONTROL SERVER"},
	"USER":        {permission: "ALTER ANY USER"},
	"ROLE":        {role: true, permission: "ALTER ANY ROLE"},
}

func (s *session) realm(server bool) *realm {
	if server {
		return &s.world.server
	}
	return &s.db().realm
}

func (s *session) editRealm(server bool) *realm {
	if server {
		return s.editServer()
	}
	return &s.editDatabase(s.database).realm
}

func (s *session) manages(kind principalKind) bool {
	if kind.server {
		return s.rights().onServer(kind.permission)
	}
	return s.rights().onDatabase(kind.permission)
}

func (s *session) definePrincipal(st *tsql.Principal) error {
	kind, known := principalKinds[st.Kind]
	if !known || st.From != "" {
		return engine.Unsupported("principals other than SQL logins, their users and roles")
	}
	p := s.realm(kind.server).principalNamed(st.Name)
	switch {
	case !s.manages(kind):
		return errNotAllowed()
	case st.Verb == "ALTER" && (p == nil || p.role != kind.role || p.fixed && !s.rights().sysadmin):
		return errCannot("alter", fold(st.Kind), st.Name)
	case st.Verb == "ALTER":
		return s.configure(s.editRealm(kind.server).editPrincipal(p), kind, st.Options)
	case p != nil:
		return errPrincipalExists(kind, st.Name)
	}
	p = &principal{id: s.store.nextID(), name: st.Name, role: kind.role}
	switch st.Kind {
	case "LOGIN":
		p.defaultDatabase = "master"
	case "USER":
		if err := s.attachLogin(p, st); err != nil {
			return err
		}
	}
	realm := s.editRealm(kind.server)
	realm.principals = appended(realm.principals, p)
	if st.Kind == "USER" {
		realm.setGrant(wholeDatabase, grant{grantee: p.id, permission: "CONNECT"})
	}
	return s.configure(p, kind, st.Options)
}

func errPrincipalExists(kind principalKind, name string) error {
	if kind.server {
		return engine.Errorf(15025, "The server principal '%s' already exists.", name)
	}
	return engine.Errorf(15023, "User, group, or role '%s' already exists in the current database.", name)
}

func (s *session) attachLogin(user *principal, st *tsql.Principal) error {
	user.defaultSchema = "dbo"
	if st.WithoutLogin {
		return nil
	}
	name := cmp.Or(st.Login, st.Name)
	login := s.world.server.principalNamed(name)
	if login == nil || login.role {
		return engine.Errorf(15007, "'%s' is not a valid login or you do not have permission.", name)
	}
	if first(s.db().principals, func(p *principal) bool { return p.login == login.id }) != nil {
		return engine.Errorf(15063, "The login already has an account under a different user name.")
	}
	user.login = login.id
	return nil
}

func (s *session) configure(p *principal, kind principalKind, options []*tsql.Option) error {
	isLogin := kind.server && !kind.role
	for _, option := range options {
		switch name, value := option.Name, option.Text(); {
		case name == "NAME" && s.realm(kind.server).principalNamed(value) != nil:
			return errPrincipalExists(kind, value)
		case name == "NAME":
			p.name = value
		case name == "DEFAULT_SCHEMA" && !kind.server:
			p.defaultSchema = value
		case name == "PASSWORD" && isLogin:
			p.password = value
		case name == "DEFAULT_DATABASE" && isLogin:
			p.defaultDatabase = value
		case name == "DEFAULT_LANGUAGE" && isLogin:
			p.language = value
		case (name == "ENABLE" || name == "DISABLE") && isLogin:
			p.disabled = name == "DISABLE"
		case name == "CHECK_POLICY" || name == "CHECK_EXPIRATION":
		default:
			return engine.Unsupported("the option " + name + " here")
		}
	}
	return nil
}

func (s *session) dropPrincipal(word, name string) error {
	kind := principalKinds[word]
	realm := s.realm(kind.server)
	p := realm.principalNamed(name)
	switch {
	case p == nil || p.role != kind.role:
		return errAbsent
	case p.fixed || !s.manages(kind):
		return errCannot("drop", fold(word), name)
	case first(realm.principals, func(member *principal) bool { return slices.Contains(member.memberOf, p.id) }) != nil:
		return engine.Errorf(15144, "The role has members. It must be empty before it can be dropped.")
	case !kind.server && first(s.db().schemas, func(owned *schema) bool { return owned.owner == p.id }) != nil:
		return engine.Errorf(15138, "The database principal owns a schema in the database, and cannot be dropped.")
	case !kind.server && first(s.world.objectsOf(s.database), func(o *object) bool { return o.module != nil && o.module.executeAs == p.id }) != nil:
		return engine.Errorf(15136, "The database principal is set as the execution context of a module and cannot be dropped.")
	}
	s.editRealm(kind.server).dropPrincipal(p)
	return nil
}

func (s *session) changeMembership(st *tsql.RoleMember) error {
	realm, r := s.realm(st.Server), s.rights()
	role, member := realm.principalNamed(st.Role), realm.principalNamed(st.Member)
	switch {
	case role == nil || !role.role || sameName(role.name, "public"),
		st.Server && !r.sysadmin,
		!st.Server && !r.is(dbOwnerID) && (role.fixed || !r.onDatabase("ALTER ANY ROLE")):
		return errCannot("alter", "role", st.Role)
	case member == nil || member.fixed:
		return errCannot("add or drop", "principal", st.Member)
	}
	member = s.editRealm(st.Server).editPrincipal(member)
	member.memberOf = filtered(member.memberOf, func(id int) bool { return id != role.id })
	if st.Add {
		member.memberOf = append(member.memberOf, role.id)
	}
	return nil
}

// securable finds what a GRANT or HAS_PERMS_BY_NAME names, and the rights that apply there. These are nil if there is no such thing.
func (s *session) securable(class string, name tsql.ObjectName) (securable, *rights) {
	r := s.rights()
	switch class {
	case "SERVER":
		return wholeServer, r
	case "OBJECT":
		if o := s.scope().lookup(name); o != nil {
			return securable{classObject, o.id}, s.rightsOver(o)
		}
	case "DATABASE":
		if db := s.world.databaseNamed(cmp.Or(name.Object, r.db.name)); db != nil {
			return wholeDatabase, s.rightsIn(db)
		}
	case "SCHEMA":
		if found := r.db.schemaNamed(name.Object); found != nil {
			return securable{classSchema, found.id}, r
		}
	case "USER", "ROLE":
		if p := r.db.principalNamed(name.Object); p != nil {
			return securable{classUser, p.id}, r
		}
	case "LOGIN":
		if p := s.world.server.principalNamed(name.Object); p != nil {
			return securable{classLogin, p.id}, r
		}
	}
	return securable{}, nil
}

func (s *session) grant(st *tsql.Grant) error {
	for _, permission := range st.Permissions {
		class := st.Class
		if class == "" {
			class = "DATABASE"
			if slices.Contains(knownPermissions[classServer], permission.Name) {
				class = "SERVER"
			}
		}
		on, r := s.securable(class, st.On)
		switch {
		case r == nil || !r.mayGrant(on, permission.Name):
			return errCannot("find", fold(class), st.On.Object)
		case !slices.Contains(knownPermissions[on.class], permission.Name):
			return engine.Unsupported("the permission " + permission.Name + " on a " + fold(class))
		case on.class >= classServer && s.database != masterID:
			return engine.Errorf(4621, "Permissions at the server scope can only be granted when the current database is master")
		case r.db.id != s.database:
			return engine.Errorf(4610, "You can only grant or revoke permissions on objects in the current database.")
		}
		if err := s.grantOn(on, permission, st); err != nil {
			return err
		}
	}
	return nil
}

func (r *rights) mayGrant(on securable, permission string) bool {
	if on.class >= classServer {
		return r.onServer("CONTROL SERVER")
	}
	return r.on(on, "CONTROL") || slices.ContainsFunc(r.db.grants.get(on), func(g grant) bool {
		return g.grantable && g.column == 0 && g.permission == permission && slices.Contains(r.ids, g.grantee)
	})
}

func (s *session) grantOn(on securable, permission *tsql.Permission, st *tsql.Grant) error {
	columns := []int{0}
	if len(permission.Columns) > 0 && on.class == classObject {
		var err error
		if columns, err = s.world.object(on.id).columnIDs(permission.Columns); err != nil {
			return err
		}
	}
	realm := s.editRealm(on.class >= classServer)
	for _, name := range st.Principals {
		grantee := realm.principalNamed(name)
		if grantee == nil {
			return errCannot("find", "user or login", name)
		}
		for _, column := range columns {
			g := grant{grantee: grantee.id, permission: permission.Name, column: column, deny: st.Verb == "DENY", grantable: st.GrantOption}
			if st.Verb == "REVOKE" {
				realm.withdraw(on, g)
			} else {
				realm.setGrant(on, g)
			}
		}
	}
	return nil
}

// withdraw is REVOKE. If g is grantable, only the right to pass it on is taken.
func (r *realm) withdraw(on securable, g grant) {
	withdrawn := filtered(r.grants.get(on), g.supersedes)
	r.revoke(on, g.supersedes)
	for _, kept := range withdrawn {
		kept.grantable = false
		if g.grantable {
			r.setGrant(on, kept)
		}
	}
}
