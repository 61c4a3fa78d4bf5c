package catalog

import (
	"database/sql"
	"testing"
)

// The first two texts are as Babelfish 4.2.0 prints them to a T-SQL session.
func TestPostgreSQLPoliciesAreReadOrRefused(t *testing.T) {
	for _, test := range []struct {
		text, tree, calls, dependencies string
		predicates, settings            []string
	}{
		{text: `((a)::text = current_setting('app.tenant'::text COLLATE "default", true))`, calls: "current_setting", predicates: []string{"1"}, settings: []string{"app.tenant"}},
		{
			text: `((session_context(('k'::"varchar")::nvarchar))::text = a OR (is_member(('boss'::"varchar")::sysname) = 1))`, calls: "is_member session_context",
			predicates: []string{"1", "IS_MEMBER(role)", "SESSION_CONTEXT(N'k')"},
		},
		{text: "(a = CURRENT_USER)", tree: "{SQLVALUEFUNCTION :op 10 :type 19}", dependencies: "20001", predicates: []string{"1"}},
		{text: "(a < now())", calls: "now", predicates: []string{"1", "GETDATE()"}},

		{text: "(a < CURRENT_DATE)", tree: "{SQLVALUEFUNCTION :op 0 :type 1082}"},
		{text: "(a < ('today'::text)::date)"},
		{text: "(random() < a)", calls: "random"},
		{text: "(a IN (SELECT rolname FROM pg_roles))", tree: ":relid 12000 "},
		{text: "(a === b)", dependencies: "0"},
		{text: "(a = current_setting(b))", calls: "current_setting"},
		{text: "(a = current_setting(('app.'::text || b)))", calls: "current_setting"},
		{text: `(a = session_context(('tenant'::"varchar")::nvarchar(2)))`, calls: "session_context"},
	} {
		n := &node{}
		var row Row
		for _, value := range []string{test.text, test.tree, test.calls, test.dependencies} {
			row = append(row, sql.NullString{String: value, Valid: true})
		}
		n.readPostgreSQLPolicy(&reply{row: row})
		equal(t, test.text, n.forRules().Predicates, test.predicates)
		equal(t, test.text+": settings", n.settings, test.settings)
	}
}
