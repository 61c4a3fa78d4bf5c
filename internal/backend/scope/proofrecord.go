package scope

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/storage/durable"
)

// proofsFile lists, for each catalog.Database.Build, the kinds of ordinary table on which check --prove has proven the counters.
const proofsFile = "proofs.json"

type proofRecords map[string][]catalog.TableKind

// RecordProof replaces what is recorded for a build. Without kinds, it withdraws an earlier proof.
func RecordProof(dataDir, build string, proven []catalog.TableKind) error {
	records := readProofs(dataDir)
	records[build] = proven
	content, err := json.MarshalIndent(records, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return err
	}
	return durable.Replace(filepath.Join(dataDir, proofsFile), content)
}

// recordedKinds reads the file each time, so that a new proof needs no restart. That costs little beside a round trip.
func recordedKinds(dataDir, build string) []catalog.TableKind {
	if dataDir == "" {
		return nil
	}
	return readProofs(dataDir)[build]
}

// readProofs takes a missing or damaged file for an empty one, which proves nothing.
func readProofs(dataDir string) proofRecords {
	var records proofRecords
	content, err := os.ReadFile(filepath.Join(dataDir, proofsFile))
	if err != nil || json.Unmarshal(content, &records) != nil || records == nil {
		return proofRecords{}
	}
	return records
}
