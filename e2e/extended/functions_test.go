package extended

import (
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestDeterministicFunctionsAndEscapes(t *testing.T) {
	bed := newBed(t, nil)
	s := bed.Session(t)
	values := []string{"FORMATMESSAGE('%s has %d', region, id)", "PARSENAME('a.b.' + region, 2)"}
	if bed.Platform != testbed.Babelfish {
		values = append(values, "{d '2024-01-02'}", "{fn UCASE(region)}", "{fn CONCAT(region, 'x')}")
	}
	for _, value := range values {
		s.Warm("SELECT " + value + " FROM dbo.stores ORDER BY id")
	}
}

func TestEscapesThatReadTheClockOrTheUser(t *testing.T) {
	bed := clockBed(t)
	ann, admin := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.contracts")), bed.Session(t)
	for day := 5; day <= 6; day++ {
		for _, value := range []string{"{fn NOW()}", "{fn CURDATE()}", "{fn USER()}", "{fn DAYOFMONTH({fn NOW()})}", "{fn HOUR(GETDATE())}"} {
			query := "SELECT " + value + ", COUNT(*) FROM dbo.contracts"
			bed.Warehouse.StopClock(mayDay(day, 9*time.Hour))
			admin.Miss(query)
			bed.Warehouse.StopClock(mayDay(day, 10*time.Hour))
			ann.Same(query)
			bed.Exec(t, "UPDATE dbo.contracts SET id = id")
		}
	}
}

func TestLabelLeavesTheKey(t *testing.T) {
	labelled := func(label string) string { return testbed.Total + " OPTION (LABEL = '" + label + "')" }
	bed := newBed(t, nil)
	s := bed.Session(t)
	if s.Direct.Run(labelled("any")).Err != nil {
		t.Skipf("%s has no labels", bed.Platform)
	}
	s.Warm(labelled("visual 1"))
	s.Hit(labelled("visual 2"))
	s.Warm("SELECT 'LABEL = ''a''' FROM dbo.stores OPTION (LABEL = 'a')")
	s.Warm("SELECT 'LABEL = ''b''' FROM dbo.stores OPTION (LABEL = 'b')")
}
