package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// lockTimeout outlasts a look by Cleanup, and the time that Windows takes to free a dead process's lock.
const lockTimeout = 500 * time.Millisecond

func lockOf(dataDir string) *flock.Flock { return flock.New(filepath.Join(dataDir, "lock")) }

// Lock claims a data folder until Close, or until the process ends in any way.
func Lock(dataDir string) (io.Closer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := lockOf(dataDir)
	switch _, err := lock.TryLockContext(ctx, lockTimeout/10); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the data folder %s is in use by another tdscache; give each its own --data-dir", dataDir)
	case err != nil:
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	return lock, nil
}

func inUse(dataDir string) (bool, error) {
	lock := lockOf(dataDir)
	defer lock.Close()
	free, err := lock.TryLock()
	return !free, err
}
