//go:build unix

package disk

import "golang.org/x/sys/unix"

func measureVolume(dir string) (Volume, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	block := uint64(stat.Bsize)
	return Volume{Size: int64(stat.Blocks * block), Free: int64(uint64(stat.Bavail) * block)}, err //nolint:unconvert // the types differ by system
}
