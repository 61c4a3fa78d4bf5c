package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

var provable = []invalidation.Source{invalidation.Log, invalidation.ChangeTracking, invalidation.Counters, invalidation.VersionTable}

func (c checker) proveAll(ctx context.Context, reports []DatabaseReport) error {
	if len(c.Databases) == 0 {
		i := slices.IndexFunc(reports, func(r DatabaseReport) bool {
			return strings.EqualFold(r.Name, c.backend.Config.Database) || c.backend.Config.Database == "" && r.Error == ""
		})
		if i < 0 {
			return errors.New("there is no database to prove anything in")
		}
		reports = reports[i : i+1]
	}
	var failures []error
	for i := range reports {
		if err := c.proveDatabase(ctx, &reports[i]); err != nil {
			failures = append(failures, fmt.Errorf("proof in %s: %w", reports[i].Name, err))
		}
	}
	return errors.Join(failures...)
}

func (c checker) proveDatabase(ctx context.Context, report *DatabaseReport) error {
	db := c.monitor.Database(report.Name)
	survey, err := db.Survey(ctx, 0)
	if err != nil {
		return err
	}
	if db.IsLakehouse() {
		return errors.New(catalog.LakehouseAdvice)
	}
	var missed error
	for _, source := range provable {
		proof := Proof{Source: source, Note: c.obstacle(source, survey, report.LogUnavailable)}
		if proof.Note == "" {
			err = c.proveSource(ctx, report.Name, &proof)
		}
		report.Proofs = append(report.Proofs, proof)
		if proof.missed() {
			missed = errors.Join(missed, fmt.Errorf("%w: %s", ErrMissed, source))
		}
		if err != nil {
			break
		}
	}
	return errors.Join(missed, err)
}

// obstacle says why a source cannot be tried. A proof changes no setting of the database.
func (c checker) obstacle(source invalidation.Source, survey catalog.Survey, logUnavailable string) string {
	switch {
	case source == invalidation.VersionTable, source == invalidation.Log && logUnavailable == "":
		return ""
	case source == invalidation.Log:
		return "not tried: there is no log token"
	case !survey.CanTrack:
		return "not tried: " + c.platform.String() + " does not have it"
	case source == invalidation.ChangeTracking && !survey.Tracking:
		return "not tried: it is off in this database; see tdscache track"
	}
	return ""
}

// proveSource gives each source a table of its own, because preparing one moves the others' tokens.
func (c checker) proveSource(ctx context.Context, database string, proof *Proof) (err error) {
	s, err := c.openScratch(ctx, database, proof.Source)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.remove(ctx)) }()
	if err := s.create(ctx); err != nil {
		return fmt.Errorf("--prove needs a login that may create tables: %w", err)
	}
	if err := s.prove(ctx, c.platform.Traits(), proof); err != nil || proof.Source != invalidation.Counters {
		return err
	}
	return s.proveKinds(ctx, proof, c.DataDir)
}

// A reading is what the proxy would know before a fill.
type reading struct {
	token string
	// rights moves when a permission may have changed. It is empty where nothing does.
	rights string
	// busy says that a fill would not be stored.
	busy bool
	// early says that the token moves before a commit, and so can show the writes that a dirty read sees.
	early bool
}

func (s *scratch) read(ctx context.Context) (reading, error) {
	tokens, err := s.catalog.Tokens(ctx)
	if err != nil {
		return reading{}, err
	}
	r := reading{token: tokens.Data, rights: tokens.Data, early: s.source == invalidation.Counters}
	if s.source == invalidation.Log {
		if tokens.Writers == "" {
			return r, nil
		}
		locked, err := s.catalog.LockedTables(ctx, []catalog.Table{s.table})
		r.busy = locked[s.table.ID]
		return r, err
	}
	closure, err := s.catalog.Describe(ctx, []int64{s.table.ID}, 0)
	if err != nil {
		return r, err
	}
	version, err := s.version(ctx, closure.Tables)
	if err == nil && version.Token == "" {
		err = fmt.Errorf("%s does not cover the scratch table", s.source)
	}
	r.token, r.busy = fmt.Sprintf("%x %s", closure.Fingerprint, version.Token), version.Busy
	return r, err
}

// version asks the source itself, and not the choice among sources, which would hide a failure behind a fallback.
func (s *scratch) version(ctx context.Context, tables []catalog.Table) (invalidation.Version, error) {
	if s.source == invalidation.Counters {
		counted, err := s.catalog.CounterVersions(ctx, tables)
		return counted[s.table.ID].Version, err
	}
	read := s.catalog.LoadVersions
	if s.source == invalidation.ChangeTracking {
		read = s.catalog.TrackedVersions
	}
	versions, err := read(ctx, tables)
	return versions[s.table.ID], err
}

// proveKinds runs the proxy's own proof of the counters, but on ordinary tables, and records the
// result for the proxy. A miss in any trial withdraws what was recorded before.
func (s *scratch) proveKinds(ctx context.Context, proof *Proof, dataDir string) error {
	var proven []catalog.TableKind
	for _, kind := range catalog.ProvableKinds {
		table := catalog.Table{Schema: s.table.Schema, Name: s.table.Name + "_" + string(kind)}.String()
		s.undo = append(s.undo, "DROP TABLE IF EXISTS "+table)
		trial := Trial{Change: "writes to a " + string(kind) + " table", Outcome: Noticed}
		switch err := s.catalog.ProveCounters(ctx, kind, table); {
		case err == nil:
			proven = append(proven, kind)
		case errors.Is(err, catalog.ErrUncounted):
			trial.Outcome, trial.Detail = Missed, err.Error()
		case catalog.ProofIsConclusive(err):
			trial.Outcome, trial.Detail = NotRun, err.Error()
		default:
			return err
		}
		proof.Trials = append(proof.Trials, trial)
	}
	if dataDir == "" {
		return nil
	}
	if proof.missed() {
		proven = nil
	}
	build, err := s.catalog.Build(ctx)
	if err != nil {
		return err
	}
	if err := scope.RecordProof(dataDir, build, proven); err != nil {
		return fmt.Errorf("the proof could not be recorded; name the proxy's --data-dir: %w", err)
	}
	proof.Note = "recorded for the proxy whose --data-dir is " + dataDir
	return nil
}

func (p *Proof) missed() bool {
	return slices.ContainsFunc(p.Trials, func(t Trial) bool { return t.Outcome == Missed })
}

func (s *scratch) prove(ctx context.Context, traits *catalog.Traits, proof *Proof) error {
	for _, change := range s.changes() {
		if change.name == switchTrial && traits.NoPartitionSwitch {
			continue
		}
		trial, err := s.try(ctx, change)
		if err != nil {
			return fmt.Errorf("%s, %s: %w", s.source, change.name, err)
		}
		proof.Trials = append(proof.Trials, trial)
	}
	switch s.source {
	case invalidation.VersionTable:
		proof.Note = "each write raised the version, as a load job must; one that does not is never noticed"
	case invalidation.Log:
		proof.Note = "other writes move this token too, so the proof is strongest on a quiet database"
	default:
	}
	return nil
}
