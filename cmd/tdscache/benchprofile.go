//go:build benchprofile

package main

import (
	"bytes"
	"log"
	"net/http"
	"os"
	"runtime/pprof"
)

// The benchmark's -profile builds this file in. net/http/pprof would not do, because it has
// to be told beforehand how long the measurement will take.
func init() {
	address := os.Getenv("BENCH_PROFILER")
	if address == "" {
		return
	}
	var profile bytes.Buffer
	routes := http.NewServeMux()
	routes.HandleFunc("POST /start", func(w http.ResponseWriter, _ *http.Request) {
		err := pprof.StartCPUProfile(&profile)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	routes.HandleFunc("POST /stop", func(w http.ResponseWriter, _ *http.Request) {
		pprof.StopCPUProfile()
		_, _ = profile.WriteTo(w) // The benchmark notices a broken connection.
	})
	go func() { log.Fatal(http.ListenAndServe(address, routes)) }()
}
