package extended

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// maskedBed has a masked column, several ways to it, and two users who may read all of them.
func maskedBed(t *testing.T) (bed *testbed.Bed, ann, bob *testbed.Session) {
	bed = newBed(t, nil)
	bed.Need(t, testbed.Masks)
	ann, bob = bed.Session(t, reader(t, bed.Backend, "ann")), bed.Session(t, reader(t, bed.Backend, "bob"))
	bed.Exec(t, `CREATE TABLE dbo.staff (id int PRIMARY KEY, pay int MASKED WITH (FUNCTION = 'default()'), yearly AS pay * 12,
			mail varchar(40) MASKED WITH (FUNCTION = 'email()'), luck int MASKED WITH (FUNCTION = 'random(1, 1000000)'));
		INSERT INTO dbo.staff VALUES (1, 70, 'kim@example.org', 5); CREATE SYNONYM dbo.people FOR dbo.staff; CREATE ROLE payroll`,
		"CREATE VIEW dbo.renamed (id, wage) AS SELECT id, pay FROM dbo.staff",
		"CREATE VIEW dbo.starred AS SELECT * FROM dbo.renamed",
		"CREATE FUNCTION dbo.pay_of (@id int) RETURNS int AS BEGIN RETURN (SELECT pay FROM dbo.staff WHERE id = @id) END",
		"CREATE PROCEDURE dbo.pays AS SELECT pay FROM dbo.staff",
		"GRANT SELECT, EXECUTE TO ann, bob")
	return bed, ann, bob
}

const pay = "SELECT pay FROM dbo.staff"

func TestMaskHoldsOnEveryWayToItsColumn(t *testing.T) {
	bed, ann, bob := maskedBed(t)
	bed.Exec(t, "ALTER TABLE dbo.staff ALTER COLUMN luck DROP MASKED; GRANT UNMASK TO ann")
	for _, query := range []string{
		pay, "SELECT [PAY] FROM dbo.staff", "SELECT [pay ] FROM dbo.staff", "SELECT * FROM dbo.staff", "SELECT s.* FROM dbo.staff s", "SELECT yearly FROM dbo.staff",
		"SELECT SUM(pay) FROM dbo.people", "SELECT wage FROM dbo.renamed", "SELECT * FROM dbo.starred", "SELECT dbo.pay_of(id) FROM dbo.staff", "EXEC dbo.pays",
		"SELECT b FROM (SELECT * FROM dbo.staff) AS s (a, b, c, d, e)", "WITH w (a, b) AS (SELECT * FROM dbo.renamed) SELECT b FROM w",
		"SELECT id FROM dbo.staff UNION ALL SELECT pay FROM dbo.staff", "DECLARE @v int = (SELECT pay FROM dbo.staff); SELECT @v",
	} {
		if clear, masked := ann.Warm(query), bob.Warm(query); clear.Same(masked) {
			t.Errorf("%s is not masked: %v", query, masked)
		}
	}
}

func TestMaskOutOfReachChangesNothing(t *testing.T) {
	bed, ann, bob := maskedBed(t)
	bed.Exec(t, "GRANT UNMASK TO ann")
	for _, query := range []string{"SELECT id FROM dbo.staff", "SELECT COUNT(*) FROM dbo.staff"} {
		ann.Warm(query)
		bob.Hit(query)
	}
}

func TestUnmaskTakesEffectAtOnce(t *testing.T) {
	bed, ann, bob := maskedBed(t)
	for _, change := range [][2]string{
		{"GRANT UNMASK TO ann", "70"}, {"REVOKE UNMASK FROM ann", "0"},
		{"GRANT UNMASK ON dbo.staff (mail) TO ann", "0"}, {"GRANT UNMASK ON dbo.staff (pay) TO ann", "70"}, {"REVOKE UNMASK ON dbo.staff (pay) FROM ann", "0"},
		{"GRANT UNMASK ON SCHEMA::dbo TO payroll; ALTER ROLE payroll ADD MEMBER ann", "70"}, {"DENY UNMASK ON dbo.staff (pay) TO ann", "0"},
		{"REVOKE UNMASK ON dbo.staff (pay) FROM ann", "70"}, {"ALTER ROLE payroll DROP MEMBER ann", "0"},
		{"ALTER ROLE db_owner ADD MEMBER ann", "70"}, {"ALTER ROLE db_owner DROP MEMBER ann", "0"},
	} {
		bed.Exec(t, change[0])
		for _, query := range []string{pay, "SELECT wage FROM dbo.renamed"} {
			equal(t, "ann's answer after "+change[0], settles(ann, query).Value(), change[1])
			equal(t, "bob's answer after "+change[0], settles(bob, query).Value(), "0")
		}
	}
}

func TestMaskChangesTakeEffectAtOnce(t *testing.T) {
	const mail = "SELECT mail FROM dbo.staff"
	bed, ann, _ := maskedBed(t)
	equal(t, "the address", ann.Warm(mail).Value(), "kXXX@XXXX.com")
	for _, change := range [][2]string{
		{`ADD MASKED WITH (FUNCTION = 'partial(0, "*", 3)')`, "*org"}, {"DROP MASKED", "kim@example.org"}, {"ADD MASKED WITH (FUNCTION = 'default()')", "xxxx"},
	} {
		bed.Exec(t, "ALTER TABLE dbo.staff ALTER COLUMN mail "+change[0])
		equal(t, "the address after "+change[0], ann.Warm(mail).Value(), change[1])
	}
	for range 3 {
		equal(t, "a hit on a random mask", ann.Query("SELECT luck FROM dbo.staff").Hit, false)
	}
}
