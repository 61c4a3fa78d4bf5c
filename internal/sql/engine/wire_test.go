package engine

import (
	"bytes"
	"testing"
)

func TestNotNullColumnsHaveNoLengthByte(t *testing.T) {
	encoder := NewEncoder([]Column{{Type: Integer, NotNull: true}, {Type: Bit, NotNull: true}, {Type: SmallInt}})
	got, err := encoder.AppendRow(nil, []Datum{Int(7), Int(1), Int(9)})
	if want := []byte{0xD1, 7, 0, 0, 0, 1, 2, 9, 0}; err != nil || !bytes.Equal(got, want) {
		t.Errorf("got % x, %v; want % x", got, err, want)
	}
}
