package insights

import (
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

// Outcome is Fabric's result_cache_hit.
type Outcome uint8

// The outcomes, with Fabric's numbers.
const (
	NotApplicable Outcome = iota
	Created
	Hit
	outcomeCount
)

func (o Outcome) String() string {
	return [...]string{"not_applicable", "created", "hit"}[o]
}

// Status is how a request or a session ended.
type Status uint8

// A request ends as Succeeded, Failed or Canceled; a session as Succeeded, Failed or Killed.
const (
	Succeeded Status = iota
	Failed
	Canceled
	Killed
	statusCount
)

func (s Status) String() string {
	return [...]string{"Succeeded", "Failed", "Canceled", "Killed"}[s]
}

// Observation is what observe mode found out about a request that it relayed.
type Observation uint8

// The observations.
const (
	NotObserved    Observation = iota // not in observe mode, or it would have missed
	WouldHaveHit                      // and the stored answer equalled the live one
	AnswerDiffered                    // it would have hit, with an answer unlike the live one
	observationCount
)

// Request is one finished request.
type Request struct {
	Statement *Statement // never nil
	Database  string
	Submitted time.Time
	Elapsed   time.Duration
	// Saved is the backend time that a hit saved, or that an observed hit would have saved.
	Saved time.Duration
	// Age is how long before a hit its entry was filled.
	Age  time.Duration
	Rows int64
	// Policy names the one that applied, if any.
	Policy string
	// Verdict says why a 0 was a 0 and why a 1 was not a 2. It is ignored on a hit.
	Verdict eligibility.Verdict
	// Tables are those that the verdict concerns, such as the ones that changed. The slice is
	// read after Record returns, so it must never be modified.
	Tables  []string
	Error   int32 // the number of the error that the request ended in, or 0
	Status  Status
	Outcome Outcome
	// DatabaseWide is set when a database-wide token, and no table's own version, caused the miss.
	DatabaseWide bool
	Observed     Observation
	// Refresh is set when the proxy itself ran the query, to renew an entry.
	Refresh bool
}
