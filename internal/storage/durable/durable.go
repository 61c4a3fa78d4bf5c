// Package durable writes small files that must outlast a crash.
package durable

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Replace leaves either the old content or the new, whenever the power fails. Only its owner can read the file.
func Replace(path string, content []byte) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err = errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	// Windows cannot sync a folder.
	if err = os.Rename(temporary.Name(), path); err != nil || runtime.GOOS == "windows" {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
