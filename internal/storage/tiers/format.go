package tiers

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/tdscache/tdscache/resultcache"
)

// Before it is sealed, an entry is its format's version, its stamp, the length of its
// description as a little-endian uint32, the description as JSON, and the reply.
const (
	formatVersion = 1
	atLength      = 1 + len(resultcache.Entry{}.Stamp)
	atDescription = atLength + 4
)

type description struct {
	Database string   `json:"database"`
	Command  string   `json:"command"`
	Login    string   `json:"login"`
	Tables   []string `json:"tables"`
	Rows     int64    `json:"rows"`
	Cost     int64    `json:"cost_ns"`
	Filled   int64    `json:"filled_ns"`
}

func encode(e *resultcache.Entry) []byte {
	described, _ := json.Marshal(description{e.Database, e.Command, e.Login, e.Tables, e.Rows, int64(e.Cost), e.Filled.UnixNano()}) // strings and numbers cannot fail
	data := append(make([]byte, 0, atDescription+len(described)+len(e.Reply)), formatVersion)
	data = binary.LittleEndian.AppendUint32(append(data, e.Stamp[:]...), uint32(len(described)))
	return append(append(data, described...), e.Reply...)
}

// decode returns nil for anything but an entry of this format. A large reply stays in data.
// A small one is copied, or it would keep alive a head that the entry's size does not count.
func decode(data []byte) *resultcache.Entry {
	if len(data) < atDescription || data[0] != formatVersion {
		return nil
	}
	length, rest := uint64(binary.LittleEndian.Uint32(data[atLength:])), data[atDescription:]
	var d description
	if length > uint64(len(rest)) || json.Unmarshal(rest[:length], &d) != nil {
		return nil
	}
	reply := rest[length:]
	if len(reply) < 32*(len(data)-len(reply)) {
		reply = slices.Clone(reply)
	}
	return &resultcache.Entry{
		Reply: reply, Stamp: [64]byte(data[1:]), Database: d.Database, Command: d.Command, Login: d.Login,
		Tables: d.Tables, Rows: d.Rows, Cost: time.Duration(d.Cost), Filled: time.Unix(0, d.Filled),
	}
}
