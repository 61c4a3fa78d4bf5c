// Package eligibility decides whether the result of a T-SQL request may be
// cached, and names the reason when it may not. It does no I/O.
//
// Analyze a request's text once and NewClosure its objects once; both results
// are immutable. Then ask a Policy's stages in order, as the facts arrive:
// Statement, Value for each text parameter, Session, Objects and Result.
package eligibility

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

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
	// FollowsContext says that the cache does all that Context asks for, and follows the names in other
	// databases: see Closure.Elsewhere. Extended then accepts row security, masks, the session's values and more.
	FollowsContext bool
	// Bounded says that a staleness bound applies to the request. Such a cache may then store what reads the clock.
	Bounded bool
}

// waives reports whether a rule does not apply under the policy.
func (p *Policy) waives(rule Rule) bool {
	return rule.FabricOnly() && p.Rules == Extended || rule == ClockWord && !p.Babelfish || rule == Audited && p.AllowAudited
}

// A judgement keeps the first rule that fails and, for Explain, all of them.
type judgement struct {
	policy  *Policy
	first   Verdict
	explain bool
	all     []Verdict
}

func (p *Policy) judge() judgement { return judgement{policy: p, first: accepted} }

// wants reports whether a failure of the rule would be recorded.
func (j *judgement) wants(rule Rule) bool {
	return (j.explain || j.first.Cacheable()) && !j.policy.waives(rule)
}

func (j *judgement) fail(v Verdict) {
	switch {
	case !j.wants(v.Rule):
	case j.explain:
		j.all = append(j.all, v)
	default:
		j.first = v
	}
}

// Statement judges the text alone, for a session in the given database.
func (p *Policy) Statement(s *Statement, database string) Verdict {
	j := p.judge()
	j.statement(s, database)
	return j.first
}

func (j *judgement) statement(s *Statement, database string) {
	later := 0
	for ; later < len(s.found) && s.found[later].Rule < CrossDatabase; later++ {
		j.weigh(s.found[later])
	}
	for _, m := range s.mentions {
		if m.database != "" && !tsql.MayBeSameName(m.database, database) {
			f := finding{Verdict{CrossDatabase, m.database, m.offset}, ifFollowed}
			if m.isProcedure {
				f.waiver = never
			}
			j.weigh(f)
		}
	}
	if j.policy.Babelfish {
		for _, v := range s.foundOnBabelfish {
			j.weigh(v)
		}
	}
	for _, v := range s.found[later:] {
		j.weigh(v)
	}
}

// Value judges the value of a text parameter. Only Babelfish has a rule for it.
func (p *Policy) Value(text string) Verdict {
	if p.Babelfish && hasClockWord(text) {
		return Verdict{Rule: ClockWord, Detail: "a parameter"}
	}
	return accepted
}

// Session judges the session, and whether the statement's SETs would change it.
func (p *Policy) Session(s *Statement, session Session) Verdict {
	j := p.judge()
	j.session(s, &session)
	return j.first
}

// Objects judges everything that the statement reaches.
func (p *Policy) Objects(s *Statement, c *Closure) Verdict {
	j := p.judge()
	j.objects(s, c)
	return j.first
}

func (j *judgement) objects(s *Statement, c *Closure) {
	for _, table := range j.policy.ExcludedTables {
		for _, name := range exclusionOf(table) {
			if object, excluded := c.find(name); excluded {
				j.fail(Verdict{Excluded, table, s.offsetOf(object)})
				break
			}
		}
	}
	for _, f := range c.found {
		if j.wants(f.Rule) && !j.policy.grants(f.waiver) && (j.policy.Babelfish || !f.onlyOnBabelfish) {
			f.Offset = s.offsetOf(f.object)
			j.weigh(f.finding)
		}
	}
	if j.policy.grants(ifFollowed) {
		j.context(s, c)
	}
	if c.largest < j.policy.MinTableRows && j.wants(SmallTables) {
		j.fail(Verdict{Rule: SmallTables, Detail: fmt.Sprintf("the largest has %d of %d", c.largest, j.policy.MinTableRows)})
	}
}

// context judges what only the statement and its objects together can show.
func (j *judgement) context(s *Statement, c *Closure) {
	for _, m := range c.masks {
		if m.random && m.isReached(s, c) {
			j.fail(Verdict{DataMasking, "the random mask of " + m.name, s.offsetOf(m.object)})
		}
	}
	if s.needs.ClearsCorrelationID && j.policy.Context(s, c).readsCorrelationID() {
		j.fail(Verdict{Rule: RuntimeConstant, Detail: "SESSION_CONTEXT of client_correlation_id, which the batch sets"})
	}
	if s.extra == nil {
		return
	}
	for _, test := range s.extra.dateTests {
		if !c.isDate(test.column) {
			j.weigh(test.finding())
		}
	}
}

// replayable are the types whose bytes mean the same to every session.
var replayable = strings.Fields(`
	bit tinyint smallint int bigint real float decimal numeric smallmoney money
	date time smalldatetime datetime datetime2 datetimeoffset char varchar nchar nvarchar
	binary varbinary timestamp uniqueidentifier sql_variant xml json vector udt null`)

// pointerTypes carry pointers into SQL Server's pages. Babelfish has no such
// pointers, and gives the type text to ordinary results, such as CONCAT's.
var pointerTypes = []string{"text", "ntext", "image"}

// Result judges a finished reply.
func (p *Policy) Result(c *Closure, r Result) Verdict {
	if v := p.Size(r.Rows, r.Bytes); !v.Cacheable() {
		return v
	}
	for _, name := range r.Types {
		if safe := slices.Contains(replayable, name) || p.Babelfish && slices.Contains(pointerTypes, name); !safe {
			return Verdict{Rule: UnsupportedType, Detail: name}
		}
	}
	if p.Rules == Extended && c.largest < p.MinTableRows && r.Duration < p.MinDuration {
		return Verdict{Rule: TooCheap, Detail: p.MinDuration.String()}
	}
	return accepted
}

// Size judges a reply that is still arriving, so that a fill can be dropped early.
func (p *Policy) Size(rows, bytes int64) Verdict {
	switch {
	case p.MaxResultBytes > 0 && bytes > p.MaxResultBytes:
		return Verdict{Rule: TooManyBytes, Detail: fmt.Sprintf("%d bytes", p.MaxResultBytes)}
	case p.MaxResultRows > 0 && rows > p.MaxResultRows && !p.waives(TooManyRows):
		return Verdict{Rule: TooManyRows, Detail: fmt.Sprint(p.MaxResultRows)}
	}
	return accepted
}

// Explain returns every rule that fails before the query runs, each for up to 16
// places in a text. The session and the closure may be nil.
func (p *Policy) Explain(s *Statement, database string, session *Session, c *Closure) []Verdict {
	j := judgement{policy: p, explain: true}
	j.statement(s, database)
	if session != nil {
		j.session(s, session)
	}
	if c != nil {
		j.objects(s, c)
	}
	return j.all
}
