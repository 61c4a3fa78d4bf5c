package demo

import "testing"

func TestColumnsAndKeys(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("CREATE TABLE t (id int IDENTITY(10, 5) CONSTRAINT pk PRIMARY KEY, name varchar(9) NOT NULL DEFAULT 'none', code int UNIQUE)",
		"INSERT t (code) VALUES (1)", "SET IDENTITY_INSERT t ON; INSERT t (id, code) VALUES (50, 2); SET IDENTITY_INSERT t OFF")
	c.want("INSERT t (code) VALUES (3); SELECT SCOPE_IDENTITY(); SELECT id, name FROM t", "55|10,none;50,none;55,none")
	c.fails("INSERT t (code) VALUES (1)", 2627)
	c.fails("INSERT t (name, code) VALUES (NULL, 9)", 515)
	c.fails("CREATE UNIQUE INDEX u ON t (name)", 1505)
	c.fails("ALTER TABLE t ADD needed int NOT NULL", 4901)
	c.fails("ALTER TABLE t DROP COLUMN code", 5074)
	c.do("ALTER TABLE t ADD a int NOT NULL DEFAULT 4, b date", "CREATE INDEX i ON t (name)", "DROP INDEX i ON t", "ALTER TABLE t DROP COLUMN name",
		"ALTER TABLE t ALTER COLUMN a decimal(5, 1)", "EXEC sp_rename 'dbo.t.b', 'c', 'COLUMN'", "ALTER TABLE t DROP CONSTRAINT pk")
	c.want("SELECT TOP 1 * FROM t", "10,1,4.0,NULL")
	c.want("SELECT COLUMN_NAME, DATA_TYPE FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 't'", "id,int;code,int;a,decimal;c,date")
	c.want("TRUNCATE TABLE t; INSERT t (code) VALUES (1); SELECT id FROM t", "10")
	c.want("SELECT id, body INTO copy FROM notes; SELECT @@ROWCOUNT; SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('copy')", "3|3")
	c.fails("CREATE TABLE T (a int)", 2714)
	c.do("DROP TABLE t; DROP TABLE IF EXISTS t")
	c.fails("DROP TABLE t", 3701)
}

func TestForeignKeys(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do(`CREATE TABLE parent (id int PRIMARY KEY)
		CREATE TABLE child (id int PRIMARY KEY, p int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE)
		CREATE TABLE grandchild (c int, CONSTRAINT fk FOREIGN KEY (c) REFERENCES child (id) ON DELETE SET NULL)
		INSERT parent VALUES (1), (2); INSERT child VALUES (10, 1), (20, 2); INSERT grandchild VALUES (10), (20)`)
	c.fails("INSERT child VALUES (30, 3)", 547)
	c.fails("UPDATE child SET id = 11 WHERE id = 10", 547)
	c.fails("DROP TABLE parent", 3726)
	c.fails("TRUNCATE TABLE child", 4712)
	c.want("UPDATE parent SET id = 3 WHERE id = 2; DELETE parent WHERE id = 1; SELECT @@ROWCOUNT; SELECT * FROM child; SELECT * FROM grandchild", "1|20,3|NULL;20")
	c.want("SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('child')", "1")
	c.want("SELECT OBJECT_NAME(parent_object_id), delete_referential_action FROM sys.foreign_keys", "child,1;grandchild,2")
	c.do("ALTER TABLE grandchild DROP CONSTRAINT fk", "INSERT grandchild VALUES (99)")
	c.fails("ALTER TABLE grandchild ADD FOREIGN KEY (c) REFERENCES child", 547)
	c.do("DROP TABLE child; DELETE parent; DROP TABLE parent")
}

func TestNamesAndDependencies(t *testing.T) {
	srv := start(t, 0)
	c := connect(t, srv)
	c.do("CREATE SCHEMA hr", "CREATE TABLE hr.notes (id int); INSERT hr.notes VALUES (77)", "CREATE VIEW hr.v (n) AS SELECT id FROM notes",
		"CREATE SYNONYM s FOR hr.v")
	c.want("SELECT n FROM s", "77")
	c.want("SELECT OBJECT_SCHEMA_NAME(referenced_id), referenced_entity_name FROM sys.sql_expression_dependencies WHERE referencing_id = OBJECT_ID('hr.v')", "hr,notes")
	c.want("SELECT base_object_name, OBJECTPROPERTYEX(object_id, 'BaseType') FROM sys.synonyms", "[hr].[v],V ")
	c.do("ALTER VIEW hr.v AS SELECT MAX(id) AS n FROM dbo.notes")
	c.want("SELECT n FROM s", "3")

	ann := c.newAnn(srv)
	c.do("ALTER ROLE db_datareader ADD MEMBER ann; ALTER USER ann WITH DEFAULT_SCHEMA = hr")
	ann.want("SELECT MAX(id), SCHEMA_NAME() FROM notes", "77,hr")
	c.do("EXEC sp_rename 'hr.notes', 'old'")
	ann.want("SELECT MAX(id), SCHEMA_NAME() FROM notes", "3,hr")
	c.do("ALTER SCHEMA dbo TRANSFER hr.old")
	c.want("SELECT id FROM dbo.old", "77")
	c.fails("DROP SCHEMA hr", 3729)
	c.do("DROP VIEW hr.v; DROP SCHEMA hr")
	c.fails("SELECT n FROM s", 5313)
}

func TestAViewKeepsTheColumnsOfItsStar(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("CREATE VIEW v AS WITH firsts AS (SELECT * FROM notes WHERE id = 1) SELECT * FROM firsts", "ALTER TABLE notes ADD extra int")
	c.want("SELECT * FROM v", "1,Note 1")
	c.fails("EXEC sp_rename 'notes', '#notes'", 40517)
}

func TestDatabases(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("CREATE DATABASE [other-db]", "CREATE TABLE [other-db].dbo.notes (id int); INSERT [other-db]..notes VALUES (9)")
	c.want("USE [other-db]; SELECT MAX(id), DB_NAME() FROM notes; SELECT MAX(id) FROM demo.dbo.notes; SELECT COUNT(*) FROM demo.sys.tables", "9,other-db|3|6")
	c.fails("DROP DATABASE [other-db]", 3702)
	c.do("USE master; DROP DATABASE [other-db]")
	c.want("SELECT name FROM sys.databases", "master;tempdb;demo")
	c.fails("USE [other-db]", 911)
	c.fails("ALTER DATABASE demo SET RESULT_SET_CACHING ON", 102)
	c.fails("SELECT is_result_set_caching_on FROM sys.databases", 207)
}

func TestEverySystemViewFillsItsColumns(t *testing.T) {
	c := connect(t, start(t, 1))
	c.do("CREATE TABLE t (id int REFERENCES notes, m int MASKED WITH (FUNCTION = 'default()'), c AS id + 1)",
		"CREATE FUNCTION f(@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok", "CREATE SECURITY POLICY sp ADD FILTER PREDICATE dbo.f(id) ON t",
		"CREATE VIEW v AS SELECT id FROM t", "CREATE SYNONYM s FOR v", "CREATE PROCEDURE p AS RETURN",
		"GRANT SELECT ON v TO public", "BEGIN TRAN; UPDATE notes SET body = ''")
	for _, o := range systemObjects.all {
		from := map[int]string{sysSchemaID: "sys.", informationSchemaID: "INFORMATION_SCHEMA."}[o.schema] + o.name +
			map[int]string{1: "(DB_ID())", 4: "(DB_ID(), NULL, NULL, NULL)"}[o.system.parameters]
		if rows, err := c.try(t.Context(), "SELECT * FROM "+from); err != nil || (rows == "") != (o.system.rows == nil) {
			t.Errorf("%s: rows %q, error %v", from, rows, err)
		}
	}
}
