package fleet

import (
	"encoding/json"
	"log/slog"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tdscache/tdscache/internal/storage/seal"
)

func fixtureNode(t *testing.T) *Fleet {
	t.Helper()
	f, err := New(Options{
		URL: "redis://127.0.0.1:1", Backend: "backend:1433", Node: "old", Logger: slog.New(slog.DiscardHandler),
		Key: seal.NewKey([]byte("the secret of the fixture"), "backend:1433"),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.client.Close() })
	return f
}

// During an upgrade, nodes of two versions share one Redis.
func TestFormat1Opens(t *testing.T) {
	var stored struct {
		Key, Stamp, Channel string
		Result, Greeting    []byte
	}
	content, err := os.ReadFile("testdata/format1.json")
	if err != nil || json.Unmarshal(content, &stored) != nil {
		t.Fatal("cannot read the fixture", err)
	}
	f := fixtureNode(t)
	key := f.keyOf(Place{Key: [32]byte{1}, Database: "dw", Generation: 7})
	if key != stored.Key || f.stampName([64]byte{2}) != stored.Stamp || string(f.open(key, stored.Result)) != "rows" {
		t.Errorf("the result is now at %s", key)
	}
	f.receive(&redis.Message{Channel: f.everyone, Payload: string(stored.Greeting)})
	if f.everyone != stored.Channel || f.peers.names()["1"] != "old" {
		t.Errorf("on %s, heard %v", f.everyone, f.peers.names())
	}
}
