package eligibility

import "strings"

// A Verdict is a rule and what tripped it. The zero value is "not understood".
type Verdict struct {
	Rule Rule
	// Detail names the construct, object or setting. It never holds a literal of the query.
	Detail string
	// Offset is the construct's position in the statement's text, in bytes. It is
	// zero when the cause lies elsewhere.
	Offset int
}

var accepted = Verdict{Rule: Cacheable}

// Cacheable reports whether no rule failed.
func (v Verdict) Cacheable() bool { return v.Rule == Cacheable }

// String returns one line, "rule_name: explanation (detail)", and adds what the
// Extended rule set would do with a construct that only Fabric's rules refuse.
func (v Verdict) String() string {
	line := v.Rule.String() + ": " + v.Rule.Explanation()
	if v.Detail != "" {
		line += " (" + strings.Join(strings.Fields(v.Detail), " ") + ")"
	}
	if v.Rule.FabricOnly() {
		line += "; --rules extended " + ruleTable[v.Rule].extended
	}
	return line
}
