package policies_test

import (
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func within(bound string) string { return total + " /* tdscache:max-staleness=" + bound + " */" }

func TestACommentAsksForItsOwnBound(t *testing.T) {
	s := newSite(t, tolerantDashboards)
	reader, dashboard := s.Session(t), s.Session(t, app("dashboard"))
	s.tolerates(t, reader, within("1h"))
	s.tolerates(t, reader, "-- TDSCACHE: Max-Staleness = 10 m\r\nSELECT SUM(amount) AS total FROM dbo.sales WHERE id < @p1", 5)
	s.insists(t, reader, "SELECT SUM(amount) AS total FROM dbo.sales WHERE id < @p1", 5)
	s.insists(t, dashboard, within("0"))
	s.insists(t, reader, "SELECT SUM(amount) AS total, '/* tdscache:max-staleness=1h */' AS text FROM dbo.sales")

	t.Run("it shares the plain query's entry", func(t *testing.T) {
		s.renew(t, reader, total)
		reader.For(t).Hit(within("1h"))
	})
	t.Run("a write through the proxy ends it at once", func(t *testing.T) {
		s.renew(t, reader, within("1h"))
		dashboard.Exec(raise)
		reader.For(t).Miss(within("1h"))
	})
	t.Run("it runs out", func(t *testing.T) { s.outlasts(t, reader, within("20ms")) })
	t.Run("it cannot be read", func(t *testing.T) {
		reader := reader.For(t)
		reader.Miss(within("10"))
		reader.Miss(within("10"))
		mentions(t, reader.Recorded(testbed.NotApplicable).Reason, "needs a duration")
	})
}

// outlasts expects the new answer 20 ms after a write.
func (s *site) outlasts(t *testing.T, reader *testbed.Session, query string) {
	t.Helper()
	s.renew(t, reader, query)
	reader.Direct.Exec(raise)
	time.Sleep(20 * time.Millisecond)
	reader.For(t).Miss(query)
}

func TestTheOperatorCapsAComment(t *testing.T) {
	s := newSite(t, tolerantDashboards+"  - application: analyst\n    max-comment-staleness: unlimited\n  - application: hasty\n    max-comment-staleness: 20ms\n",
		"--max-comment-staleness=0")
	s.insists(t, s.Session(t), within("1h"))
	s.tolerates(t, s.Session(t, app("analyst")), within("1h"))
	s.outlasts(t, s.Session(t, app("hasty")), within("1h"))
	dashboard := s.Session(t, app("dashboard"))
	s.tolerates(t, dashboard, within("2h")) // The cap takes nothing from the policy's own bound.
	s.insists(t, dashboard, within("0"))
}
