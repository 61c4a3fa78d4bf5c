package changestream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestDecoderFindsTables(t *testing.T) {
	var many []string
	for i := range maxWritten + 1 {
		many = append(many, fmt.Sprintf("table s.t%d: DELETE:", i))
	}
	var d decoder
	for _, c := range []struct {
		changes []string
		want    string
	}{
		{nil, ""},
		{[]string{"table s.t: INSERT: a[text]:'table s.u: INSERT:'", "table s.t: DELETE:", "table s.t2: DELETE:"}, "s/t s/t2"},
		{[]string{"table s.t2: INSERT:"}, "s/t2"},
		{[]string{`table s.t, "A ""b"", c"."d.e: f", s."größe": TRUNCATE: cascade`}, `A "b", c/d.e: f s/größe s/t`},
		{[]string{`table """"."""": INSERT:`}, `"/"`},
		{[]string{"message: transactional: 1 prefix: x, sz: 9 content:\nCOMMIT 1"}, ""},
		{[]string{`table s.t, s."cut sho`}, "everything"},
		{[]string{"table s.t, s.cut_sho"}, "everything"},
		{[]string{"table t: INSERT:", "table s.t: INSERT:"}, "everything"},
		{many, "everything"},
	} {
		for _, message := range slices.Concat([]string{"BEGIN 7"}, c.changes) {
			if _, ended, err := d.read([]byte(message)); ended || err != nil {
				t.Fatalf("%q: ended %t, %v", message, ended, err)
			}
		}
		got, ended, err := d.read([]byte("COMMIT 4294967295"))
		var names []string
		for _, table := range got.tables {
			names = append(names, table.schema+"/"+table.table)
		}
		if got.everything {
			names = append(names, "everything")
		}
		slices.Sort(names)
		if !ended || err != nil || got.id != 4294967295 || strings.Join(names, " ") != c.want {
			t.Errorf("got %d %q, %v; want %s", got.id, names, err, c.want)
		}
	}
	for _, message := range []string{"", "COMMIT", "COMMIT PREPARED 'x', txid 7", "streaming change for TXN 7"} {
		if _, _, err := d.read([]byte(message)); err == nil {
			t.Errorf("%q was accepted", message)
		}
	}
}

// stuttering gives three bytes at a time, with a timeout before each.
type stuttering struct {
	source io.Reader
	ready  bool
}

func (s *stuttering) Read(p []byte) (int, error) {
	if s.ready = !s.ready; s.ready {
		return 0, os.ErrDeadlineExceeded
	}
	return s.source.Read(p[:min(len(p), 3)])
}

func TestLongChangesAreCutAcrossTimeouts(t *testing.T) {
	sizes := []int{0, 10, maxChange, maxChange + 1, 3 * maxChange, 7}
	var wire []byte
	for i, size := range sizes {
		wire, _ = (&pgproto3.CopyData{Data: bytes.Repeat([]byte{byte(i)}, size)}).Encode(wire)
	}
	frontend := pgproto3.NewFrontend(newShortener(&stuttering{source: bytes.NewReader(wire)}), io.Discard)
	for i, size := range sizes {
		message, err := frontend.Receive()
		for errors.Is(err, os.ErrDeadlineExceeded) {
			message, err = frontend.Receive()
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := message.(*pgproto3.CopyData).Data; !bytes.Equal(got, bytes.Repeat([]byte{byte(i)}, min(size, maxChange))) {
			t.Errorf("message %d of %d bytes arrived with %d", i, size, len(got))
		}
	}
}
