package drivers

import (
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// offeringRecovery relays to a backend, and acknowledges session recovery, which neither the warehouse nor Babelfish does.
func offeringRecovery(t *testing.T, admin testbed.Target) *tdstest.Server {
	return tdstest.ServeAll(t, func(p *tdstest.Peer) error {
		if tdstest.ReadLogin(tdstest.Offer{Encryption: tds.TLSLoginOnly})(p) != nil {
			return tdstest.HangUp()(p)
		}
		behind, err := tdstest.Connect(admin.Addr, tdstest.Options{User: admin.User, Password: admin.Password, Database: p.Login.Database})
		if err != nil {
			return err
		}
		defer behind.Close()
		var acknowledged tds.Features
		if _, asked := p.Login.Features.Get(tds.FeatureSessionRecovery); asked {
			acknowledged = tds.Features{{ID: tds.FeatureSessionRecovery, Data: []byte{1, 1, 0}}}
		}
		if tdstest.GrantLogin(acknowledged)(p) != nil {
			return tdstest.HangUp()(p)
		}
		return tdstest.Answer(func(r tdstest.Request) []byte {
			if err := behind.Send(r.Header, r.Payload); err != nil {
				return tdstest.Error(1, err.Error())
			}
			reply, err := behind.Receive()
			if err != nil {
				return tdstest.Error(1, err.Error())
			}
			return reply.Raw
		})(p)
	})
}

func TestJDBCHitsAgainAfterTheProxyRestarts(t *testing.T) {
	const idleBeforeRecovery = 15 * time.Second // The driver looks for a broken connection no sooner.
	microsoftDriver(t, "TDSCACHE_TEST_JDBC")
	b := testbed.NewBackend(t)
	b.Sample(t)
	server := offeringRecovery(t, b.Target())
	proxy := b.Serve(t, func(target *testbed.Target) { target.Addr = server.Addr() }, "--min-table-rows=0")
	proxy.Enable(t)
	bed := &testbed.Bed{Backend: b, Proxy: proxy}
	awaitMonitor(t, bed)
	c := jdbcTwins{bed, t, startJDBC(t, newPlan(t, b.Target(proxy.Through), nil)), startJDBC(t, newPlan(t, b.Target(), nil))}
	c.same(salesTotal, salesTotal)

	idle := time.After(idleBeforeRecovery + time.Second)
	proxy.Stop(t)
	proxy.Start(t, "--listen", proxy.Listen)
	b.Exec(t, testbed.Raise)
	awaitMonitor(t, bed)
	<-idle
	c.same(salesTotal, salesTotal)
	c.wantHits("sales_total", "1212")
}
