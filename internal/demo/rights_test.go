package demo

import (
	"fmt"
	"strings"
	"testing"
)

func TestObjectAndColumnPermissions(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	ann.fails("SELECT id FROM notes", 229)
	ann.want("SELECT OBJECT_ID('notes'), COUNT(*) FROM sys.tables", "NULL,0")

	sa.do("GRANT SELECT (id) ON notes TO ann")
	ann.want("SELECT MAX(id) FROM notes", "3")
	ann.fails("SELECT id FROM notes WHERE body = ''", 230)
	ann.fails("SELECT COUNT(*) FROM notes", 230)
	ann.want(`SELECT HAS_PERMS_BY_NAME('notes', 'OBJECT', 'SELECT'), name, HAS_PERMS_BY_NAME('[dbo].[notes]', 'OBJECT', 'SELECT', name, 'COLUMN')
		FROM sys.columns WHERE object_id = OBJECT_ID('notes')`, "0,id,1;0,body,0")

	sa.do("REVOKE SELECT ON notes FROM ann; CREATE ROLE readers; GRANT SELECT ON SCHEMA::dbo TO readers; ALTER ROLE readers ADD MEMBER ann")
	ann.want("SELECT COUNT(*), IS_MEMBER('readers') FROM notes", "3,1")
	for _, refused := range []string{"DELETE notes", "UPDATE notes SET body = ''", "INSERT notes VALUES (9, '')"} {
		ann.fails(refused, 229)
	}
	sa.do("DENY SELECT (body) ON notes TO ann")
	ann.fails("SELECT * FROM notes", 230)
	sa.do("DENY SELECT ON notes TO public")
	ann.fails("SELECT id FROM notes", 229)
	sa.do("ALTER ROLE readers DROP MEMBER ann")
	ann.fails("SELECT id FROM stores", 229)
}

func TestOwnershipChains(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	sa.do("CREATE USER bob WITHOUT LOGIN", "CREATE SCHEMA bobs AUTHORIZATION bob", "CREATE VIEW dbo.v AS SELECT id FROM dbo.notes",
		"CREATE VIEW bobs.v AS SELECT id FROM dbo.notes", "CREATE SYNONYM s FOR dbo.notes", "CREATE PROCEDURE direct AS SELECT MAX(id) FROM notes",
		"CREATE PROCEDURE dynamic AS EXEC ('SELECT id FROM notes')")
	ann.fails("EXEC direct", 229)
	ann.fails("SELECT id FROM s", 229)
	sa.do("GRANT SELECT ON dbo.v TO ann; GRANT SELECT ON bobs.v TO ann; GRANT SELECT ON s TO ann; GRANT EXECUTE TO ann")
	ann.want("SELECT MAX(id) FROM dbo.v; SELECT MAX(id) FROM s; EXEC direct", "3|3|3")
	ann.fails("SELECT id FROM bobs.v", 229)
	ann.fails("EXEC dynamic", 229)
	ann.want("SELECT definition FROM sys.sql_modules WHERE object_id = OBJECT_ID('dbo.v')", "NULL")
	sa.do("GRANT VIEW DEFINITION TO ann")
	ann.want("SELECT OBJECT_DEFINITION(OBJECT_ID('dbo.v'))", "CREATE VIEW dbo.v AS SELECT id FROM dbo.notes")
	sa.do("DENY VIEW DEFINITION ON dbo.v TO ann")
	ann.want("SELECT OBJECT_ID('dbo.v')", "NULL")
}

func TestAdministrationTakesRights(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	sa.do("CREATE DATABASE other")
	for batch, number := range map[string]int32{
		"CREATE TABLE t (a int)": 262, "DROP TABLE notes": 3701, "TRUNCATE TABLE notes": 4701, "ALTER TABLE notes ADD a int": 4902,
		"GRANT SELECT ON notes TO ann": 15151, "ALTER ROLE db_owner ADD MEMBER ann": 15151, "ALTER SERVER ROLE sysadmin ADD MEMBER ann": 15151,
		"CREATE LOGIN x WITH PASSWORD = 'x'": 15247, "EXECUTE AS USER = 'dbo'": 15517, "EXECUTE AS LOGIN = 'sa'": 15406, "USE other": 916,
		"ALTER DATABASE demo SET CHANGE_TRACKING = OFF": 5011, "DROP DATABASE other": 3701, "SELECT * FROM sys.sql_expression_dependencies": 229,
		"SELECT * FROM sys.dm_db_log_stats(1)": 300, "SELECT * FROM CHANGETABLE(CHANGES notes, 0) AS c": 229,
	} {
		ann.fails(batch, number)
	}
	ann.want("SELECT login_name FROM sys.dm_exec_sessions", "ann")
	sa.fails("GRANT VIEW SERVER STATE TO ann", 4621)
	sa.do("GRANT SELECT ON sys.sql_expression_dependencies TO ann; USE master; GRANT VIEW SERVER STATE TO ann")
	ann.want("SELECT COUNT(*) FROM sys.dm_exec_sessions; SELECT COUNT(*) FROM sys.sql_expression_dependencies", "2|0")
	sa.do("ALTER SERVER ROLE sysadmin ADD MEMBER ann")
	ann.want("USE other; SELECT USER_NAME(), SUSER_SNAME()", "dbo,ann")
}

func TestImpersonation(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	sa.newAnn(srv)
	sa.want("SELECT COUNT(*) FROM notes", "3")
	sa.want("EXECUTE AS USER = 'ann'; SELECT USER_NAME(), SUSER_SNAME(), ORIGINAL_LOGIN()", "ann,ann,sa")
	sa.fails("SELECT COUNT(*) FROM notes", 229)
	sa.want("REVERT; SELECT COUNT(*), USER FROM notes", "3,dbo")
	sa.want("EXECUTE AS USER = 'ann' WITH NO REVERT; SELECT USER_NAME()", "ann")
	sa.fails("REVERT", 15196)
}

func TestRefusedLogins(t *testing.T) {
	srv := start(t, 0)
	connect(t, srv).do("CREATE LOGIN stranger WITH PASSWORD = 'x'; CREATE LOGIN barred WITH PASSWORD = 'x'; ALTER LOGIN barred DISABLE")
	for dsn, want := range map[string]int32{dsnAs(srv, "sa", "wrong"): 18456, dsnAs(srv, "nobody", "x"): 18456, dsnAs(srv, "stranger", "x"): 4060, dsnAs(srv, "barred", "x"): 18470} {
		if err := pool(t, dsn).PingContext(t.Context()); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("(%d)", want)) {
			t.Errorf("%s: %v, want error %d", dsn, err, want)
		}
	}
}
