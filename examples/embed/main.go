// Command embed runs tdscache inside another Go program, with only its public API:
//
//	go run ./examples/embed -backend 'sqlserver://monitor:PASSWORD@host:1433'
//
// To try it without a server, run tdscache demo --backend-listen 127.0.0.1:14331
// and use sqlserver://sa:demo@127.0.0.1:14331 as the backend.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/proxy"
)

func main() {
	backend := flag.String("backend", "", "the server and the monitor login")
	listen := flag.String("listen", "127.0.0.1:14340", "where clients connect")
	dataDir := flag.String("data-dir", "embedded-tdscache", "the folder for settings, history and results")
	flag.Parse()

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("Connect to %s and run: ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = serve(ctx, listener, *backend, *dataDir)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// serve caches the backend's results for the listener's clients until ctx ends.
func serve(ctx context.Context, listener net.Listener, backend, dataDir string) error {
	config := proxy.DefaultConfig()
	config.Backend, config.DataDir = backend, dataDir
	config.MemoryBytes = 64 << 20
	// These are --rules extended and --min-table-rows 0, so that small tables are cached too.
	config.Caching.Policy.Rules = eligibility.Extended
	config.Caching.Policy.MinTableRows = 0

	server, err := proxy.New(config)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	<-ctx.Done()
	// Requests that are running get ten seconds to finish.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return errors.Join(server.Shutdown(grace), <-served)
}
