//go:build unix

package fleet

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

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

// newCluster starts three masters, and then so many servers without slots.
func newCluster(t *testing.T, spares int) (servers []*redisServer) {
	slots := [][2]int{{0, 5460}, {5461, 10922}, {10923, 16383}}
	for i := range len(slots) + spares {
		bus := freePort(t)
		r := newRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 1000", "repl-diskless-sync-delay 0")
		if i < len(slots) {
			r.do("CLUSTER", "ADDSLOTSRANGE", slots[i][0], slots[i][1])
		}
		r.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		for _, earlier := range servers {
			earlier.do("CLUSTER", "MEET", "127.0.0.1", r.port, bus)
		}
		servers = append(servers, r)
	}
	awaitCluster(t, servers)
	return servers
}

func awaitCluster(t *testing.T, servers []*redisServer) {
	t.Helper()
	for _, r := range servers {
		testbed.Eventually(t, "the Cluster", func() bool { return strings.Contains(r.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
}

func (r *redisServer) await(what, info string) {
	r.t.Helper()
	testbed.Eventually(r.t, what, func() bool { return strings.Contains(r.Info(r.t.Context()).Val(), info) })
}

// A silent master sends no redirect, so the nodes must ask for the new map of slots by themselves.
// The library's default of 60 seconds is beyond the limit of a wait.
func TestClusterReplacesASilentMaster(t *testing.T) {
	servers := newCluster(t, 3)
	masters, replicas := servers[:3], servers[3:]
	for i, replica := range replicas {
		replica.do("CLUSTER", "REPLICATE", masters[i].ClusterMyID(t.Context()).Val())
		masters[i].do("SET", "{"+[]string{"b", "c", "a"}[i]+"}", "1") // Redis promotes no replica that has had no data.
	}
	for _, replica := range replicas {
		replica.await("the replica", "master_link_status:up")
	}
	f := newFleet(t, masters[0].url()+"?cluster=true", 2)
	s, n := f.sessions(t), 0
	sharesAll := func() bool {
		for range 20 { // which spread over the masters
			n++
			s[0].Same(numbered(n))
			if !s[1].Same(numbered(n)).Hit {
				return false
			}
		}
		return true
	}
	testbed.Eventually(t, "the nodes to share", sharesAll)

	// The master that carries the nodes' messages is the worst one to lose.
	lost := slices.IndexFunc(masters, func(r *redisServer) bool { return len(r.PubSubChannels(t.Context(), "*").Val()) > 0 })
	began := time.Now()
	masters[lost].pause()
	replicas[lost].await("the failover", "role:master")
	healed := time.Since(began)
	testbed.Eventually(t, "the nodes to share again", sharesAll)
	testbed.Eventually(t, "the nodes to hear each other", func() bool {
		return len(s[0].Run("SELECT fleet_nodes FROM queryinsights.result_cache_stats").Rows()) == len(s)
	})
	t.Logf("the Cluster healed after %v, and the fleet after %v", healed, time.Since(began))
	s[0].Direct.Exec(testbed.Raise)
	s[0].Miss(testbed.Total)
	s[1].Hit(testbed.Total)
}

func TestCluster(t *testing.T) {
	needLong(t)
	servers := newCluster(t, 0)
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
			func() { r := next(); r.kill(); lasting(r.start); awaitCluster(t, servers) },
			func() { servers[turn%3].do("FLUSHALL") })
	})
}

func TestSentinel(t *testing.T) {
	needLong(t)
	master := newRedis(t, "repl-diskless-sync-delay 0")
	replica := newRedis(t, "replicaof 127.0.0.1 "+master.port)
	replica.await("the replica", "master_link_status:up")
	sentinels := make([]*redisServer, 3)
	for i := range sentinels {
		sentinels[i] = newRedis(t, "sentinel monitor cache 127.0.0.1 "+master.port+" 2", "sentinel auth-pass cache "+redisPassword,
			"sentinel down-after-milliseconds cache 1000", "sentinel failover-timeout cache 3000")
	}
	for _, sentinel := range sentinels {
		sentinel.await("the Sentinels to meet", "slaves=1,sentinels=3")
	}
	// The nodes learn of the others from the one that they are given, which falls silent with the master.
	f := newFleet(t, sentinels[0].url()+"?master_name=cache&password="+redisPassword, 3)
	f.isOneCache(t)
	sentinels[0].pause()
	master.pause()
	replica.await("the failover", "role:master")
	f.awaitWhole(t)
	f.Exec(t, testbed.Raise)
	f.isOneCache(t)
}
