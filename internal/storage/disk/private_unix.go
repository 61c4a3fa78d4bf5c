//go:build unix

package disk

import "os"

// MakePrivate makes a folder that only its owner may enter, unless it exists.
func MakePrivate(dir string) error { return os.MkdirAll(dir, 0o700) }
