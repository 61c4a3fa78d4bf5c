package commands

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/storage/durable"
)

const settingsVersion = 1

type settingsDocument struct {
	Version   int              `json:"version"`
	Backend   string           `json:"backend"`
	Databases []databaseRecord `json:"databases"`
}

// databaseRecord gives every change its time, in Unix nanoseconds, so that of
// two records of one database the later of each part can be told.
type databaseRecord struct {
	Name     string           `json:"name"`
	On       bool             `json:"on"`
	Switched int64            `json:"switched,omitempty"`
	Birth    string           `json:"birth,omitempty"` // See Settings.Set.
	Voided   int64            `json:"voided,omitempty"`
	Tables   map[string]int64 `json:"tables,omitempty"`
}

// settingsFile is one backend's file, so a folder that is used for another backend starts with caching off.
type settingsFile struct{ path, backend string }

func newSettingsFile(dataDir, backendAddress string) settingsFile {
	backend := strings.ToLower(backendAddress)
	digest := sha256.Sum256([]byte(backend))
	return settingsFile{filepath.Join(dataDir, fmt.Sprintf("settings-%x.json", digest[:8])), backend}
}

func (f settingsFile) read() ([]databaseRecord, error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	content, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	return decodeSettings(f.path, content)
}

func decodeSettings(source string, content []byte) ([]databaseRecord, error) {
	var document settingsDocument
	err := json.Unmarshal(content, &document)
	if document.Version > settingsVersion {
		return nil, fmt.Errorf("%s has format version %d, and this tdscache reads up to %d: upgrade tdscache", source, document.Version, settingsVersion)
	}
	if err == nil && document.Version < 1 {
		err = errors.New("it has no format version")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): restore it, or empty the data folder to start with caching off", source, err)
	}
	return document.Databases, nil
}

func (f settingsFile) encode(databases map[string]*Database) []byte {
	document := settingsDocument{Version: settingsVersion, Backend: f.backend}
	for _, key := range slices.Sorted(maps.Keys(databases)) {
		document.Databases = append(document.Databases, databases[key].record)
	}
	content, _ := json.MarshalIndent(document, "", "  ") // strings and numbers cannot fail
	return append(content, '\n')
}

func (f settingsFile) write(databases map[string]*Database) error {
	if err := durable.Replace(f.path, f.encode(databases)); err != nil {
		return fmt.Errorf("save settings: %w", err)
	}
	return nil
}
