package scope

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// A proof that could not be finished is tried again after a pause, which doubles each time.
const firstProofPause, longestProofPause = time.Second, 10 * time.Minute

// readCounters answers for the tables of the kinds whose counters have passed a proof on this
// server. Under --changes counters, every kind that can be proven counts as proven.
func (d *versionReads) readCounters(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) (map[int64]sourced, error) {
	tokens := r.Tokens()
	switch {
	case !d.catalog.HasCounters():
		return forAll(tables, sourced{refusal: "this platform has no counters"}), nil
	case !tokens.NeedsGate: // the monitor may not read the server's state, or this is tempdb
		return forAll(tables, sourced{refusal: tokens.Unavailable}), nil
	}
	var proof proofResult
	if d.options.Source != invalidation.Counters {
		proof = d.proof.result(ctx, d.Database, tokens.Incarnation)
	}
	var recorded []catalog.TableKind
	if len(proof.failures) > 0 {
		recorded = recordedKinds(d.options.DataDir, proof.build)
	}
	if len(proof.failures) == len(catalog.ProvableKinds) && len(recorded) == 0 {
		return forAll(tables, sourced{refusal: notProven("any", proof.failures[catalog.Clustered])}), nil
	}
	counted, err := d.counterVersions(ctx, tables)
	answers := make(map[int64]sourced, len(counted))
	for id, table := range counted {
		failure := proof.failures[table.Kind]
		switch {
		case table.Kind == catalog.WithText:
			answers[id] = sourced{refusal: "UPDATETEXT can change its text, ntext or image column unseen by Change Tracking and the counters"}
		case !slices.Contains(catalog.ProvableKinds, table.Kind):
			answers[id] = sourced{refusal: "the counters cannot be proven for its kind of index"}
		case failure == nil, table.UsageKept && slices.Contains(recorded, table.Kind):
			answers[id] = sourced{version: table.Version}
		default:
			answers[id] = sourced{refusal: notProven("a "+string(table.Kind), failure)}
		}
	}
	return answers, err
}

func notProven(kind string, failure error) string {
	return fmt.Sprintf("the counters are not proven for %s table (%v); tdscache check --prove can stand in", kind, failure)
}

// counterProof runs the proof on temporary tables in the background, once for each incarnation of the database.
type counterProof struct {
	mu          sync.Mutex
	incarnation string
	latest      proofResult
	firstDone   chan struct{}
	waitUntil   time.Time // for the first attempt
	running     bool
	pause       time.Duration
	retryAt     time.Time // zero once the result is conclusive
}

// proofResult is immutable.
type proofResult struct {
	// failures has an entry for each kind of table that is not proven.
	failures map[catalog.TableKind]error
	build    string
}

var errProofRunning = errors.New("the proof has not finished")

func failedProof(cause error) proofResult {
	failed := proofResult{failures: map[catalog.TableKind]error{}}
	for _, kind := range catalog.ProvableKinds {
		failed.failures[kind] = cause
	}
	return failed
}

// result waits a little for the first attempt. Otherwise a proxy that has just started would follow
// its first tables by the log, and so could use none of the entries on its disk or in its fleet.
func (p *counterProof) result(ctx context.Context, d *Database, incarnation string) proofResult {
	firstDone, waitUntil := p.startIfDue(d, incarnation)
	select {
	case <-firstDone:
	case <-time.After(time.Until(waitUntil)):
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.incarnation != incarnation {
		return failedProof(errProofRunning)
	}
	return p.latest
}

func (p *counterProof) startIfDue(d *Database, incarnation string) (firstDone <-chan struct{}, waitUntil time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.running:
	case p.incarnation != incarnation:
		done := make(chan struct{})
		p.incarnation, p.latest, p.pause, p.running = incarnation, failedProof(errProofRunning), firstProofPause, true
		p.firstDone, p.waitUntil = done, time.Now().Add(d.options.ProofWait)
		go func() {
			defer close(done)
			p.record(d.proveCounters())
		}()
	case !p.retryAt.IsZero() && time.Now().After(p.retryAt):
		p.running = true
		go func() { p.record(d.proveCounters()) }()
	}
	return p.firstDone, p.waitUntil
}

func (p *counterProof) record(result proofResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running, p.retryAt = false, time.Time{}
	for kind, failure := range result.failures {
		switch {
		case catalog.ProofIsConclusive(failure):
		case p.latest.failures[kind] == nil: // an earlier attempt has proven it
			delete(result.failures, kind)
		default:
			p.retryAt = time.Now().Add(p.pause)
		}
	}
	p.latest, p.pause = result, min(2*p.pause, longestProofPause)
}

func (d *Database) proveCounters() (result proofResult) {
	defer func() {
		if cause := recover(); cause != nil {
			result = failedProof(fmt.Errorf("internal error: %v", cause))
		}
	}()
	ctx, cancel := context.WithTimeout(d.ctx, readTimeout)
	defer cancel()
	build, err := d.catalog.Build(ctx)
	if err != nil {
		return failedProof(err)
	}
	result = proofResult{failures: map[catalog.TableKind]error{}, build: build}
	for _, kind := range catalog.ProvableKinds {
		if err := d.catalog.ProveCounters(ctx, kind, catalog.TemporaryProofTable); err != nil {
			result.failures[kind] = err
			d.options.Logger.Debug("the counters are not proven", "kind", string(kind), "error", err)
		}
	}
	return result
}
