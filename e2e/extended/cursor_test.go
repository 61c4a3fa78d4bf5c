package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestCursorIsForwardedAndOnlyItsWritesCount(t *testing.T) {
	walk := func(step string) string {
		return `DECLARE @id int, @sum int = 0; DECLARE c CURSOR LOCAL FAST_FORWARD FOR SELECT id FROM dbo.stores; OPEN c; FETCH NEXT FROM c INTO @id;
			WHILE @@FETCH_STATUS = 0 BEGIN ` + step + `; FETCH NEXT FROM c INTO @id END; CLOSE c; DEALLOCATE c; SELECT @sum AS walked`
	}
	// Under this source, a request that may have written anything voids every entry.
	bed := newBed(t, []string{"CREATE PROCEDURE dbo.walk AS " + walk("SET @sum += @id")}, testbed.Traffic.Flag())
	s := bed.Session(t)
	s.Warm(testbed.Total)
	for _, text := range []string{walk("SET @sum += @id"), "EXEC dbo.walk"} {
		s.Uncached(eligibility.ChangesSession, text)
		equal(t, "a status that is still 0", s.Same("SELECT @@FETCH_STATUS").Value() == "0", false)
		if bed.Platform == testbed.Babelfish { // there, a function in any query that is not accepted may have written
			s.Same(testbed.Total)
		}
		s.Hit(testbed.Total)
	}
	s.Exec(walk("UPDATE dbo.sales SET amount = amount + 1 WHERE id = @id"))
	equal(t, "total", s.Warm(testbed.Total).Value(), "2103.00")
}
