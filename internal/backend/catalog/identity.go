package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Principal is a login or a contained user. It is zero if the backend did not tell.
type Principal struct {
	Name string // as the backend spells it
	SID  string // as a binary literal
}

// identitySQL ends with an empty result, which leaves @@ROWCOUNT as a login does.
const identitySQL = `SELECT ORIGINAL_LOGIN(), SUSER_SID(), @@SPID; SELECT 0 WHERE 1 = 0`

// Identity asks a session that has just logged in for its principal, and for its SPID, which
// Babelfish leaves out of its packets.
func Identity(ctx context.Context, q Querier) (who Principal, spid int, err error) {
	return readIdentity(ask(ctx, q, identitySQL))
}

// IdentityInUse is Identity for a session whose settings may have changed. It must not be impersonating.
func IdentityInUse(ctx context.Context, q Querier, platform Platform) (who Principal, spid int, err error) {
	return readIdentity(ask(ctx, q, "EXEC sp_executesql "+tsql.QuoteString(platform.dialect().scope+identitySQL)))
}

func readIdentity(r *reply) (who Principal, spid int, err error) {
	who, spid = Principal{r.one().text(), r.optional().String}, r.int()
	for range r.rows() {
		r.fail("a row where none was expected")
	}
	return who, spid, r.end()
}

// A Claim is what the LOGIN7 of a SQL login names. The database is empty if it names none.
type Claim struct{ User, Database string }

const (
	// The functions, unlike sys.server_principals, need no permission.
	serverLoginSQL = `SELECT SUSER_NAME(SUSER_ID({user})), SUSER_SID({user}), {contained}`
	containedSQL   = `(SELECT containment FROM sys.databases WHERE name = {database})`

	// A user that is hidden from the monitor must not pass for an absent one.
	databaseUserSQL = `SELECT COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), 0);
SELECT name, sid FROM sys.database_principals WHERE name = {user} AND authentication_type IN ({types})`
	passwordUsers = "2"
	// Azure hides its logins outside master, but a login's user has its SID, and mostly its name.
	passwordAndLoginUsers = "1, 2"
)

// Principals returns whom the backend would now let in under each claim. A database whose own users
// have passwords decides before the server does, and is entered only if mayEnter allows it.
func (m *Monitor) Principals(ctx context.Context, claims []Claim, mayEnter func(database string) bool) ([]Principal, error) {
	platform, err := m.Platform(ctx)
	if err != nil {
		return nil, err
	}
	logins, types := make([]serverLogin, len(claims)), passwordAndLoginUsers
	if !platform.Traits().hidesLogins {
		types = passwordUsers
		logins, err = with(ctx, m.Database("").facts, func(c *conn) ([]serverLogin, error) { return serverLogins(ctx, c, platform.Traits(), claims) })
		if err != nil {
			return nil, err
		}
	}
	principals := make([]Principal, len(claims))
	for i, claim := range claims {
		if logins[i].decides {
			principals[i] = logins[i].Principal
		} else if claim.Database != "" && mayEnter(claim.Database) {
			// A database that cannot be asked leaves only its own claims unanswered.
			principals[i], _ = with(ctx, m.Database(claim.Database).facts, func(c *conn) (Principal, error) {
				return databaseUser(ctx, c, claim.User, types, logins[i].Principal)
			})
		}
	}
	return principals, nil
}

type serverLogin struct {
	Principal
	decides bool // the claim's database can have no user of that name with a password
}

func serverLogins(ctx context.Context, q Querier, traits *Traits, claims []Claim) ([]serverLogin, error) {
	statements := make([]string, len(claims))
	for i, claim := range claims {
		contained := "0"
		if !traits.noContainedUsers && claim.Database != "" {
			contained = expand(containedSQL, "{database}", tsql.QuoteString(claim.Database))
		}
		statements[i] = expand(serverLoginSQL, "{user}", tsql.QuoteString(claim.User), "{contained}", contained)
	}
	r := ask(ctx, q, strings.Join(statements, ";\n"))
	logins := make([]serverLogin, len(claims))
	for i, claim := range claims {
		logins[i] = serverLogin{readPrincipal(r.one()), r.int64Or(1) == 0}
		if traits.trimsLoginNames && !strings.EqualFold(logins[i].Name, claim.User) {
			logins[i].Principal = Principal{}
		}
	}
	return logins, r.end()
}

// databaseUser returns the database's user of that name, or the server's login if there is surely none.
func databaseUser(ctx context.Context, q Querier, user, types string, login Principal) (who Principal, err error) {
	r := ask(ctx, q, expand(databaseUserSQL, "{user}", tsql.QuoteString(user), "{types}", types))
	if r.one().bool() {
		who = login
	}
	for range r.rows() {
		who = readPrincipal(r)
	}
	if err := r.end(); err != nil {
		return Principal{}, err
	}
	return who, nil
}

// readPrincipal reads a row of the monitor's, which holds binary values as they are.
func readPrincipal(r *reply) Principal {
	name, sid := r.optional().String, r.optional().String
	if name == "" || sid == "" {
		return Principal{}
	}
	return Principal{name, fmt.Sprintf("0x%X", sid)}
}
