package policies_test

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
)

const (
	turnOn  = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON"
	turnOff = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF"
)

func (s *site) shownAsOn() string {
	return s.operator.Value("SELECT CAST(is_result_set_caching_on AS int) FROM sys.databases WHERE name = DB_NAME()")
}

func TestTheFileTurnsCachingOn(t *testing.T) {
	const section = "databases:\n  $DB:\n    cache: true\n"
	s := newSiteWithoutCaching(t, section)
	reader := s.Session(t)
	s.insists(t, reader, total)
	for _, config := range []string{section, "policies:\n  - database: TDSCACHE_*\n    cache: true\n"} {
		s.reload(t, config)
		mentions(t, s.operator.Run(turnOff).ServerError().Message, `"cache: true"`, s.Database)
		s.insists(t, reader, total)
		expect(t, "sys.databases", s.shownAsOn(), "1")

		s.reload(t, "policies:\n  - database: other\n    cache: true\n  - login: '*'\n    cache: true\n")
		reader.Uncached(eligibility.DatabaseOff, total)
		expect(t, "sys.databases", s.shownAsOn(), "0")
	}
}

func TestTheFileTurnsCachingOff(t *testing.T) {
	s := newSite(t, "")
	reader, dashboard := s.Session(t), s.Session(t, app("dashboard"))
	reader.Warm(total)
	for _, config := range []string{tolerantDashboards + "databases:\n  $DB:\n    cache: false\n", "policies:\n  - database: $DB\n    cache: false\n"} {
		s.reload(t, config)
		mentions(t, s.operator.Run(turnOn).ServerError().Message, `"cache: false"`, s.Database)
		dashboard.Uncached(eligibility.DatabaseOff, total)
		expect(t, "sys.databases", s.shownAsOn(), "0")

		s.reload(t, "")
		reader.Warm(total) // ALTER DATABASE's setting is back, and the entry is gone.
	}

	s.reload(t, tolerantDashboards+"  - database: $DB\n    cache: false\n")
	s.tolerates(t, dashboard, total)
	reader.Uncached(eligibility.Excluded, total)
}
