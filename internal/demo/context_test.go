package demo

import (
	"testing"
	"time"
)

const setTenant = "EXEC sp_set_session_context N'tenant', "

func TestSecurityPolicies(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	sa.do("CREATE SCHEMA sec", "CREATE TABLE dbo.shared (note int, tenant int); INSERT dbo.shared VALUES (3, 1)",
		`CREATE FUNCTION sec.fn(@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok
			WHERE @id = CAST(SESSION_CONTEXT(N'tenant') AS int)
			OR EXISTS (SELECT 1 FROM dbo.shared WHERE note = @id AND tenant = CAST(SESSION_CONTEXT(N'tenant') AS int))`,
		"CREATE SECURITY POLICY sec.p ADD FILTER PREDICATE sec.fn(id) ON dbo.notes", "CREATE VIEW v AS SELECT id FROM notes",
		"GRANT SELECT, UPDATE ON notes TO ann; GRANT SELECT ON v TO ann")
	sa.want("SELECT COUNT(*) FROM notes", "0")
	ann.want(setTenant+"1; SELECT id FROM v ORDER BY id", "1;3")
	ann.want(setTenant+"2; UPDATE notes SET body = 'x'; SELECT a.id, b.id FROM notes a LEFT JOIN notes b ON b.id = a.id + 1", "2,NULL")
	sa.want(`SELECT p.is_enabled, p.is_schema_bound, OBJECT_NAME(target_object_id), predicate_type, predicate_definition
		FROM sys.security_policies p JOIN sys.security_predicates f ON f.object_id = p.object_id`, "true,true,notes,0,([sec].[fn]([id]))")
	ann.want("SELECT COUNT(*) FROM sys.security_predicates", "0")
	sa.fails("DROP FUNCTION sec.fn", 3729)
	sa.fails("CREATE SECURITY POLICY sec.q ADD FILTER PREDICATE sec.fn(id) ON dbo.notes", 33264)
	ann.fails("ALTER SECURITY POLICY sec.p WITH (STATE = OFF)", 33268)
	sa.do("ALTER SECURITY POLICY sec.p WITH (STATE = OFF)")
	ann.want("SELECT body FROM notes ORDER BY id", "Note 1;x;Note 3")

	sa.do("DROP SECURITY POLICY sec.p", "CREATE SECURITY POLICY sec.p ADD FILTER PREDICATE sec.fn(id) ON dbo.notes WITH (SCHEMABINDING = OFF)")
	ann.fails("SELECT id FROM notes", 229)
	sa.do("GRANT SELECT ON sec.fn TO ann")
	ann.want("SELECT id FROM notes", "2")
	sa.do("ALTER SECURITY POLICY sec.p DROP FILTER PREDICATE ON dbo.notes")
	ann.want("SELECT COUNT(*) FROM notes", "3")
}

func TestMasks(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	sa.do(`CREATE TABLE people (id int, mail nvarchar(40) MASKED WITH (FUNCTION = 'email()'), pay int, yearly AS pay * 12,
			phone varchar(9) MASKED WITH (FUNCTION = 'partial(0, "--", 2)'))`,
		"INSERT people VALUES (1, 'ann@example.org', 10, '12345'); ALTER TABLE people ALTER COLUMN pay ADD MASKED WITH (FUNCTION = 'default()')",
		"CREATE VIEW v AS SELECT id, mail AS address FROM people", "CREATE PROCEDURE p WITH EXECUTE AS OWNER AS SELECT pay FROM people",
		"GRANT SELECT, EXECUTE TO ann")
	sa.want("SELECT * FROM people", "1,ann@example.org,10,120,12345")
	ann.want("SELECT * FROM people WHERE pay = 10", "1,aXXX@XXXX.com,0,0,--45")
	ann.want("SELECT address, UPPER(address), id + 1 FROM v; SELECT SUM(pay) FROM people; EXEC p", "aXXX@XXXX.com,xxxx,2|0|10")
	ann.want("SELECT 5 UNION ALL SELECT pay FROM people; SELECT pay INTO #t FROM people; SELECT pay FROM #t", "0;0|0")
	sa.want("SELECT name, masking_function FROM sys.masked_columns WHERE column_id = 3", "pay,default()")
	sa.do("GRANT UNMASK ON people (pay) TO ann")
	ann.want("SELECT yearly, phone FROM people", "120,--45")
	sa.do("GRANT UNMASK TO ann")
	ann.want("SELECT phone FROM people", "12345")
	sa.do("REVOKE UNMASK FROM ann; ALTER TABLE people ALTER COLUMN mail DROP MASKED")
	ann.want("SELECT mail, phone FROM people", "ann@example.org,--45")
}

func TestContextEndsWithAReset(t *testing.T) {
	db := pool(t, start(t, 0).DSN())
	db.SetMaxOpenConns(1)
	const read = "SELECT SQL_VARIANT_PROPERTY(SESSION_CONTEXT(N'tenant'), 'BaseType'), SESSION_CONTEXT(N'tenant'), DATALENGTH(CONTEXT_INFO())"
	for range 2 {
		conn, err := db.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		c := tester{t, conn}
		c.want(read, "NULL,NULL,NULL")
		c.do(setTenant + "7; EXEC ('SET CONTEXT_INFO 0x01')")
		c.want(read, "int,7,128")
		c.do(setTenant + "N'a', 1")
		c.want(read, "nvarchar,a,128")
		c.fails(setTenant+"8", 15664)
		conn.Close()
	}
}

func TestModulesExecuteAs(t *testing.T) {
	srv := start(t, 0)
	sa := connect(t, srv)
	ann := sa.newAnn(srv)
	sa.do("CREATE USER bob WITHOUT LOGIN; CREATE ROLE staff; ALTER ROLE staff ADD MEMBER ann; GRANT EXECUTE TO ann",
		"CREATE PROCEDURE p WITH EXECUTE AS 'bob' AS SELECT USER_NAME(), IS_MEMBER('staff'), IS_ROLEMEMBER('staff', 'ann'), ORIGINAL_LOGIN()",
		"CREATE FUNCTION f() RETURNS sysname WITH EXECUTE AS SELF AS BEGIN RETURN USER_NAME() END")
	ann.want("EXEC p; SELECT dbo.f(), USER_NAME()", "bob,0,1,ann|dbo,ann")
	ann.want("SELECT name FROM sys.user_token ORDER BY name; SELECT name FROM sys.login_token ORDER BY name", "ann;public;staff|ann;public")
	sa.want("SELECT USER_NAME(execute_as_principal_id) FROM sys.sql_modules ORDER BY 1", "bob;dbo")
	sa.fails("DROP USER bob", 15136)
}

func TestInnerTemporaryTableHidesTheCallers(t *testing.T) {
	connect(t, start(t, 0)).want(`SELECT 1 AS a INTO #t; EXEC ('SELECT 2 AS a INTO #t; SELECT a FROM #t');
		SELECT a FROM #t WHERE OBJECT_ID('tempdb..[#t]') IS NOT NULL`, "2|1")
}

func TestCursors(t *testing.T) {
	c := connect(t, start(t, 0))
	const walk = ` FOR SELECT id FROM notes; DECLARE @id int, @sum int = 0; OPEN c; FETCH NEXT FROM c INTO @id;
		WHILE @@FETCH_STATUS = 0 BEGIN SET @sum += @id; FETCH c INTO @id END; SELECT @sum, @@CURSOR_ROWS; CLOSE c`
	c.want("DECLARE c CURSOR LOCAL"+walk, "6,3")
	c.want("DECLARE c CURSOR"+walk, "6,3")
	c.fails("DECLARE c CURSOR FOR SELECT 1", 16915)
	c.want("DEALLOCATE c; SELECT @@FETCH_STATUS", "-1")
}

func TestClockCanBeSet(t *testing.T) {
	srv := start(t, 0)
	srv.SetClock(time.Date(2030, time.May, 4, 12, 0, 0, 0, time.Local))
	connect(t, srv).want("SELECT FORMATMESSAGE('%s %d', {fn UCASE('q')}, {fn QUARTER({fn CURDATE()})}), YEAR(GETUTCDATE())", "Q 2,2030")
}
