package extended

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// twins are two raw connections that are sent the same requests, one of them through the proxy.
type twins struct {
	t               *testing.T
	bed             *testbed.Bed
	proxied, direct *tdstest.Client
	// mayBeInTransaction is kept by the random traffic.
	mayBeInTransaction bool
}

func newTwins(t *testing.T, bed *testbed.Bed, options ...testbed.Option) *twins {
	t.Helper()
	return &twins{t: t, bed: bed, proxied: dialRaw(t, bed.Target(testbed.All(options...), bed.Through)), direct: dialRaw(t, bed.Target(options...))}
}

func dialRaw(t *testing.T, target testbed.Target) *tdstest.Client {
	t.Helper()
	return tdstest.Dial(t, target.Addr, tdstest.Options{
		User: target.User, Password: target.Password, Database: target.Params.Get("database"), Encryption: tds.TLSLoginOnly,
	})
}

func (c *twins) close() {
	c.proxied.Close()
	c.direct.Close()
}

// same sends the request on both connections, and returns the proxy's reply.
func (c *twins) same(r request) tdstest.Reply {
	c.t.Helper()
	got := r.send(c.proxied)
	if proxied, direct := describe(got), describe(r.send(c.direct)); proxied != direct {
		c.t.Fatalf("%s\nthrough the proxy (hit: %t):\n%.3000s\ndirectly:\n%.3000s", r.text, isHit(got), proxied, direct)
	}
	return got
}

// succeed is same for a request that must not fail.
func (c *twins) succeed(r request) tdstest.Reply {
	c.t.Helper()
	got := c.same(r)
	if err := got.Err(); err != nil {
		c.t.Fatalf("%s: %v", r.text, err)
	}
	return got
}

// warm expects a miss and then a hit, which it returns.
func (c *twins) warm(r request) tdstest.Reply {
	c.t.Helper()
	equal(c.t, "a hit on the first run", isHit(c.succeed(r)), false)
	return c.hit(r)
}

// hit expects a hit, by the second run at the latest.
func (c *twins) hit(r request) (got tdstest.Reply) {
	c.t.Helper()
	must(c.t, c.bed.Quietly(func() error {
		c.succeed(r)
		if got = c.succeed(r); !isHit(got) {
			return fmt.Errorf("%s: want a hit, got %s", r.text, c.reasons())
		}
		return nil
	}))
	return got
}

// reasons lists why the raw clients' latest queries were not served from the cache.
func (c *twins) reasons() string {
	history := c.bed.Connect(c.t, c.bed.Through)
	defer history.Close()
	var lines []string
	for _, row := range history.Query(`SELECT TOP 12 result_cache_reason, LEFT(command, 70) FROM queryinsights.exec_requests_history
		WHERE program_name = 'tdstest' AND result_cache_hit <> 2 AND row_count > 0 AND command <> 'SELECT 1' ORDER BY submit_time DESC`).Rows() {
		lines = append(lines, fmt.Sprintf("%q", row))
	}
	return strings.Join(lines, "\n")
}

func isHit(r tdstest.Reply) bool { return r.HasMessage(testbed.HitMessage) }

// describe spells out all that a reply tells a driver, but for the hit's message and transactions' descriptors.
func describe(r tdstest.Reply) string {
	var b strings.Builder
	for _, result := range r.Results {
		fmt.Fprintln(&b, result.Columns)
	}
	for _, change := range r.EnvChanges {
		fmt.Fprintln(&b, "change", change.Type, change.New)
	}
	for _, output := range r.ReturnValues {
		fmt.Fprintln(&b, "output", output.Name, output.Type, output.Value)
	}
	messages := slices.DeleteFunc(slices.Clone(r.Messages), func(m tds.Message) bool { return m.Text == testbed.HitMessage })
	fmt.Fprintf(&b, "messages %+v, dones %v, statuses %v\n%s", messages, r.Dones, r.ReturnStatuses, r.Text())
	return b.String()
}
