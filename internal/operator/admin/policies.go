package admin

import (
	"fmt"
	"strings"
)

// looserPolicies names the policies that allow more staleness in a database than its own settings do.
func (c checker) looserPolicies(database string) string {
	var text strings.Builder
	for _, policy := range c.Settings.Policies {
		if policy.NoCache || policy.Adjust == nil || !policy.AppliesIn(database) {
			continue
		}
		caching := c.own
		if policy.Adjust(&caching); caching.MaxStaleness > c.own.MaxStaleness {
			fmt.Fprintf(&text, "; under the policy %q, at most %v stale", policy.Name, caching.MaxStaleness)
		}
	}
	return text.String()
}
