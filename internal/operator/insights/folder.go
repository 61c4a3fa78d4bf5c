package insights

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const segmentSuffix = ".history"

// folder keeps each segment in a file named by its number.
type folder struct {
	dir    string
	doomed []*segment // the writer's
	// writeAt is replaced by tests to fill the disk.
	writeAt func(f *os.File, data []byte, offset int64) (int, error)
}

// openFolder lists the segments in dir, oldest first. It changes no file.
func openFolder(dir string) (*folder, []*segment, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	f := &folder{dir: dir, writeAt: (*os.File).WriteAt}
	var segments []*segment
	for _, file := range files {
		number, err := strconv.ParseInt(strings.TrimSuffix(file.Name(), segmentSuffix), 10, 64)
		if err != nil || number < 1 || file.Name() != filepath.Base(f.path(number)) {
			continue
		}
		s, err := f.inspect(number)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", f.path(number), err)
		}
		segments = append(segments, s)
	}
	return f, segments, nil
}

func (f *folder) path(number int64) string {
	return filepath.Join(f.dir, fmt.Sprintf("%012d%s", number, segmentSuffix))
}

// inspect finds a stored segment's size and span. Only one that a crash left unsealed is read whole.
func (f *folder) inspect(number int64) (*segment, error) {
	file, err := os.Open(f.path(number))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	header, err := io.ReadAll(io.LimitReader(file, int64(headerSize)))
	if err != nil {
		return nil, err
	}
	if err := checkHeader(header); err != nil && !errors.Is(err, errTorn) {
		return nil, err
	}
	s := &segment{number: number, sealed: true}
	if s.size, err = file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	tail := make([]byte, min(s.size, spanFrameSize))
	if _, err := file.ReadAt(tail, s.size-int64(len(tail))); err != nil {
		return nil, err
	}
	var ok bool
	s.span, ok = readSpanFrame(tail)
	if ok {
		return s, nil
	}
	data, err := f.read(s)
	s.span = decodeBlock(data).span
	return s, err
}

// read returns nothing for a segment that has expired since it was listed.
func (f *folder) read(s *segment) ([]byte, error) {
	data, err := os.ReadFile(f.path(s.number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// A failed write may have left frames that were counted as dropped.
	return data[:min(int64(len(data)), s.size)], err
}

// append writes the unsaved part of a segment.
func (f *folder) append(s *segment) error {
	flags := os.O_WRONLY
	if s.savedBytes == 0 {
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := os.OpenFile(f.path(s.number), flags, 0o600)
	if err != nil {
		return err
	}
	_, err = f.writeAt(file, s.data[s.savedBytes:], int64(s.savedBytes))
	switch err = errors.Join(err, file.Close()); {
	case err == nil:
		return nil
	case s.savedBytes == 0:
		return errors.Join(err, os.Remove(file.Name()))
	}
	return errors.Join(err, os.Truncate(file.Name(), int64(s.savedBytes)))
}

// remove also retries what it could not remove before: Windows refuses while a query has the file open.
func (f *folder) remove(segments []*segment) {
	f.doomed = slices.DeleteFunc(append(f.doomed, segments...), func(s *segment) bool {
		err := os.Remove(f.path(s.number))
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
}
