// Package eligibility decides whether the result of a T-SQL request may be
// cached, and names the reason when it may not. It does no I/O.
//
// Analyze a request's text once and NewClosure its objects once; both results
// are immutable. Then ask a Policy's stages in order, as the facts arrive:
// Statement, Value for each text parameter, Session, Objects and Result.
package eligibility

import "time"

// RuleSet chooses how much is cached.
type RuleSet uint8

const (
	// Fabric applies the rules that Microsoft Fabric documents.
	Fabric RuleSet = iota
	// Extended accepts everything that can be proven repeatable.
	Extended
)

// Policy is a rule set and its limits. A limit of zero is no limit.
type Policy struct {
	Rules          RuleSet
	MinTableRows   int64
	MaxResultRows  int64 // under Fabric only
	MaxResultBytes int64
	MinDuration    time.Duration // under Extended only
	AllowAudited   bool
	// ExcludedTables holds names as "table" or "schema.table", in any case, with or without brackets.
	ExcludedTables []string
	// Babelfish says that the backend is one: its sessions start with DATEFORMAT
	// ymd, and it reads strings such as 'now' as the clock.
	Babelfish bool
}

// Statement judges the text alone, for a session in the given database.
func (p *Policy) Statement(s *Statement, database string) Verdict { return Verdict{} }

// Value judges the value of a text parameter. Only Babelfish has a rule for it.
func (p *Policy) Value(text string) Verdict { return Verdict{} }

// Session judges the session, and whether the statement's SETs would change it.
func (p *Policy) Session(s *Statement, session Session) Verdict { return Verdict{} }

// Objects judges everything that the statement reaches.
func (p *Policy) Objects(s *Statement, c *Closure) Verdict { return Verdict{} }

// Result judges a finished reply.
func (p *Policy) Result(c *Closure, r Result) Verdict { return Verdict{} }

// Size judges a reply that is still arriving, so that a fill can be dropped early.
func (p *Policy) Size(rows, bytes int64) Verdict { return Verdict{} }

// Explain returns every rule that fails. The session and the closure may be nil.
func (p *Policy) Explain(s *Statement, database string, session *Session, c *Closure) []Verdict {
	return nil
}
