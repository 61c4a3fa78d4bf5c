package main

import (
	"net"
	"testing"

	_ "github.com/tdscache/tdscache/internal/testrig/sqlitehost" // The history's views must work in a host that used SQLite first.
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestEmbeddedProxyCachesAndKeepsHistory(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	dataDir, served := t.TempDir(), make(chan error, 1)
	go func() { served <- serve(t.Context(), listener, b.DSN(), dataDir) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})

	s := b.Embedding(t, listener.Addr().String()).Session(t)
	s.Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
	s.Warm(testbed.Total)
	s.Recorded(testbed.Used)
	s.Direct.Exec(testbed.Raise)
	s.Miss(testbed.Total)
}
