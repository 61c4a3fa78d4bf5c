package drivers

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// The server that --backend names takes connections and says nothing. The monitor and the clients must all find its partner.
func TestFailoverPartner(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	backend := testbed.NewBackend(t)
	backend.Sample(t)
	proxy := backend.Serve(t, func(monitor *testbed.Target) {
		monitor.Params.Set("failoverpartner", strings.Replace(monitor.Addr, ":", ",", 1))
		monitor.Addr = silent.Addr().String()
	}, "--min-table-rows", "0")
	proxy.Enable(t)
	pool := driver{run: goPool, tls: true}
	if err := backend.Quietly(func() error { return pool.round(t, backend, proxy) }); err != nil {
		t.Error(err)
	}
}

// The backend comes back only after the proxy has failed a login, so the driver has to try again by itself.
func TestDriversTryAgainAfterAnOutage(t *testing.T) {
	for name, run := range map[string]client{
		"SqlClient": sqlClient("pooled", "ConnectRetryInterval=1", "Connect Timeout=25"),
		"JDBC":      jdbc("connectRetryInterval=1"),
	} {
		t.Run(name, func(t *testing.T) {
			backend := testbed.NewEmbedded(t)
			proxy := backend.Serve(t, nil)
			backend.Warehouse.Close()
			p := newPlan(t, backend.Target(proxy.Through, testbed.With("database", "master")), []step{{SQL: "SELECT 6 * 7 AS n"}})
			p.Encrypt = true

			ended := make(chan struct{})
			var operator sync.WaitGroup
			defer operator.Wait()
			defer close(ended)
			operator.Go(func() {
				testbed.Eventually(t, "a failed login", func() bool {
					select {
					case <-ended:
						return true
					default:
						return strings.Contains(proxy.Log(), `msg="login failed"`)
					}
				})
				backend.Reincarnate(t)
			})
			if output := run(t, p); !strings.Contains(output, "n int 42") {
				t.Errorf("got %q", output)
			}
			if log := proxy.Log(); !strings.Contains(log, "cannot reach the backend") || strings.Contains(log, "did not wait") {
				t.Error("the driver was not sent the outage's error")
			}
		})
	}
}
