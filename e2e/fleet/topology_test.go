//go:build unix

package fleet

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/internal/wire/certs"
)

func needLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("needs -long")
	}
}

func TestTLS(t *testing.T) {
	pair, err := certs.LoadOrCreate(t.TempDir())
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	certFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	keyFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	port := freePort(t)
	newRedis(t, "tls-port "+port, "tls-cert-file "+certFile, "tls-key-file "+keyFile, "tls-auth-clients no")
	url := "rediss://:" + redisPassword + "@127.0.0.1:" + port
	f := newFleet(t, url+"?skip_verify=true", 2)
	s := f.sessions(t)
	s[0].Miss(testbed.Total)
	s[1].Hit(testbed.Total)

	wary := f.node(t, secret, "--redis", url)
	wary.Await(t, "Redis cannot be reached.*certificate")
	wary.Enable(t)
	wary.Session(t).Warm(testbed.Total)
}

func TestCluster(t *testing.T) {
	needLong(t)
	var servers []*redisServer
	for i, slots := range [][2]int{{0, 5460}, {5461, 10922}, {10923, 16383}} {
		bus := freePort(t)
		r := newRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 1000")
		r.do("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1])
		r.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		for _, earlier := range servers {
			earlier.do("CLUSTER", "MEET", "127.0.0.1", r.port, bus)
		}
		servers = append(servers, r)
	}
	awaitCluster := func() {
		for _, r := range servers {
			testbed.Eventually(t, "the Cluster", func() bool { return strings.Contains(r.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
		}
	}
	awaitCluster()
	url := servers[0].url() + "?cluster=true"
	t.Run("one cache", func(t *testing.T) {
		f := newFleet(t, url, 3)
		f.isOneCache(t)
		for _, r := range servers {
			equal(t, "a server without results", len(r.results()) == 0, false)
		}
		f.nodes[0].Session(t).Exec("DBCC DROPRESULTSETCACHE")
		for _, r := range servers {
			r.awaitResults(0)
		}
	})
	t.Run("storm", func(t *testing.T) {
		turn := 0
		next := func() *redisServer { turn++; return servers[turn%3] }
		storm(t, url, 0,
			func() { lasting(next().pause()) },
			func() { r := next(); r.kill(); lasting(r.start); awaitCluster() },
			func() { servers[turn%3].do("FLUSHALL") })
	})
}

func TestSentinel(t *testing.T) {
	needLong(t)
	master := newRedis(t, "repl-diskless-sync-delay 0")
	replica := newRedis(t, "replicaof 127.0.0.1 "+master.port)
	testbed.Eventually(t, "the replica", func() bool { return strings.Contains(replica.Info(t.Context()).Val(), "master_link_status:up") })
	sentinels := make([]*redisServer, 3)
	for i := range sentinels {
		sentinels[i] = newRedis(t, "sentinel monitor cache 127.0.0.1 "+master.port+" 2", "sentinel auth-pass cache "+redisPassword,
			"sentinel down-after-milliseconds cache 1000", "sentinel failover-timeout cache 3000")
	}
	for _, sentinel := range sentinels {
		testbed.Eventually(t, "the Sentinels to meet", func() bool { return strings.Contains(sentinel.Info(t.Context()).Val(), "slaves=1,sentinels=3") })
	}
	// The nodes learn of the others from the one that they are given, which falls silent with the master.
	f := newFleet(t, sentinels[0].url()+"?master_name=cache&password="+redisPassword, 3)
	f.isOneCache(t)
	sentinels[0].pause()
	master.pause()
	testbed.Eventually(t, "the failover", func() bool { return strings.Contains(replica.Info(t.Context()).Val(), "role:master") })
	f.awaitWhole(t)
	f.Exec(t, testbed.Raise)
	f.isOneCache(t)
}
