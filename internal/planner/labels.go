package planner

import "github.com/tdscache/tdscache/eligibility"

// CheckLabels judges a reply that carries sensitivity labels. MS-TDS 2.2.7.5 has them depend only on
// the login's features, which are in the key, and on the columns. So they can be replayed wherever a
// new label would be noticed: in the definitions, or as any other write to the database.
func (f *Fill) CheckLabels() eligibility.Verdict {
	for d := range f.plan.dependencies {
		if !d.objects.Code.LabelsSeen && !d.objects.Versions.DatabaseWide {
			return eligibility.Verdict{Rule: eligibility.SensitivityLabel}
		}
	}
	return cacheable
}
