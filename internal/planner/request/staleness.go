package request

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Staleness is what a comment such as /* tdscache:max-staleness=10m */ asks for.
type Staleness struct {
	Given bool
	Bound time.Duration
	// Unreadable says that a comment asks for something that is no duration.
	Unreadable bool
}

var (
	mentionsStaleness = regexp.MustCompile(`(?i)tdscache\s*:\s*max[-_ ]?staleness`)
	asksStaleness     = regexp.MustCompile(mentionsStaleness.String() + `\s*[=:]?\s*['"]?((?:[0-9.]+\s*[a-zµ]*)*)`)
)

// stalenessOf takes the least of several bounds.
func stalenessOf(sql string) (s Staleness) {
	if !strings.Contains(sql, ":") || !mentionsStaleness.MatchString(sql) {
		return s
	}
	for _, comment := range tsql.Comments(sql) {
		for _, match := range asksStaleness.FindAllStringSubmatch(comment, -1) {
			bound, err := ParseDuration(match[1])
			s.Unreadable = s.Unreadable || err != nil
			if !s.Given || bound < s.Bound {
				s.Given, s.Bound = true, bound
			}
		}
	}
	return s
}

// ParseDuration reads a duration that is not negative, in any case, and also in whole days.
func ParseDuration(text string) (time.Duration, error) {
	typed, unit := strings.ToLower(strings.Join(strings.Fields(text), "")), time.Duration(1)
	if days, ok := strings.CutSuffix(typed, "d"); ok {
		typed, unit = days+"h", 24
	}
	parsed, err := time.ParseDuration(typed)
	if err != nil || parsed < 0 || parsed*unit/unit != parsed {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 10s, 24h or 30d", text)
	}
	return parsed * unit, nil
}
