//go:build unix

package disk

import (
	"os"
	"syscall"
	"testing"
)

func TestAReadThatHangsIsAMiss(t *testing.T) {
	f := newFixture(t, Options{Share: 1})
	f.put(1, 2)
	path := f.folder.path(named(1))
	must(t, os.Remove(path))
	must(t, syscall.Mkfifo(path, 0o600))
	if f.Get(named(1)) != nil || f.Get(named(2)) != nil {
		t.Error("want the disk left alone")
	}
	f.wantWarnings(1)
	if f.now = f.now.Add(rest); f.Get(named(2)) == nil {
		t.Error("the disk is not tried again")
	}
	must(t, os.WriteFile(path, nil, 0o600)) // ends the read
}
