package disk

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A file is the magic, which ends in the format's version, a CRC-32C of the name
// and the content, and the content. The checksum lets a sweep find damage without the secret.
const (
	magic      = "tdscache result\x01"
	headerSize = len(magic) + 4

	folderName = "results"
	shards     = 256
	// unfinished ends the name of a file that is still being written.
	unfinished = ".tmp"
	blockSize  = 4096
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the file is torn or altered")
)

// Name names one stored value. A group can be dropped as a whole.
type Name struct {
	Key   [32]byte
	Group [8]byte
}

func (n Name) bytes() []byte { return append(n.Key[:], n.Group[:]...) }

func parseName(file string) (n Name, ok bool) {
	b, err := hex.DecodeString(file)
	if err != nil || len(b) != len(n.Key)+len(n.Group) {
		return n, false
	}
	copy(n.Group[:], b[copy(n.Key[:], b):])
	return n, true
}

// folder holds a subfolder for each first byte of a key.
type folder string

func folderOf(dataDir string) folder { return folder(filepath.Join(dataDir, folderName)) }

func (f folder) shard(i int) string { return filepath.Join(string(f), fmt.Sprintf("%02x", i)) }

func (f folder) path(n Name) string {
	return filepath.Join(f.shard(int(n.Key[0])), hex.EncodeToString(n.bytes()))
}

func header(n Name, content []byte) []byte {
	return binary.LittleEndian.AppendUint32([]byte(magic), crc32.Update(crc32.Checksum(n.bytes(), castagnoli), castagnoli, content))
}

func (f folder) read(n Name) ([]byte, error) {
	data, err := os.ReadFile(f.path(n))
	if err != nil {
		return nil, err
	}
	if len(data) < headerSize || string(data[:headerSize]) != string(header(n, data[headerSize:])) {
		return nil, errDamaged
	}
	return data[headerSize:], nil
}

// write shows the file only once it is whole. It does not sync: what a power cut tears fails its checksum.
func (f folder) write(n Name, content []byte, used time.Time) error {
	path := f.path(n)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*"+unfinished)
	if err != nil {
		return err
	}
	if _, err = file.Write(header(n, content)); err == nil {
		_, err = file.Write(content)
	}
	if err = errors.Join(err, file.Close(), os.Chtimes(file.Name(), used, used)); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

// listed is one of our files. Its time is that of the last access.
type listed struct {
	name       Name
	path       string
	size       int64
	used       time.Time
	unfinished bool
}

// list leaves out whatever is not ours, so that nothing else is ever removed.
func (f folder) list(shard int) ([]listed, error) {
	dir := f.shard(shard)
	entries, err := os.ReadDir(dir)
	files := make([]listed, 0, len(entries))
	for _, entry := range entries {
		stem, rest, dotted := strings.Cut(entry.Name(), ".")
		name, ours := parseName(stem)
		if !ours || int(name.Key[0]) != shard || !entry.Type().IsRegular() || dotted && !strings.HasSuffix(rest, unfinished) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, listed{name, filepath.Join(dir, entry.Name()), occupied(info.Size()), info.ModTime(), dotted})
		}
	}
	return files, unlessGone(err)
}

func occupied(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
