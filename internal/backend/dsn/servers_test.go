package dsn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"
)

func TestFailoverPartnerAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{
		"sqlserver://a:1444":                                     "[a:1444]",
		"sqlserver://a:1444?failoverpartner=b":                   "[a:1444 b:1444]",
		"sqlserver://a:1444?failoverpartner=b&failoverport=1555": "[a:1444 b:1555]",
		"Server=a;Failover Partner=tcp:b, 1555":                  "[a:1433 b:1555]",
		"Server=a;Failover Partner=[::1],1555":                   "[a:1433 [::1]:1555]",
		`Server=a,1444;Failover Partner=b\Two`:                   `[a:1444 b\Two]`,
		`Server=a\One;FailoverPartner=b`:                         `[a\One b\One]`,
	} {
		servers := mustParse(t, text).Servers()
		if got := fmt.Sprint(servers); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
		for _, server := range servers {
			// An Entra ID monitor is configured from this text.
			again, err := msdsn.Parse(adoForm(server.Config))
			if err != nil || (Backend{Config: again}).String() != server.String() || again.FailOverPartner != "" {
				t.Errorf("%s: %s is written out as %s", text, server, adoForm(server.Config))
			}
			if name := server.Config.TLSConfig.ServerName; name != server.Config.Host {
				t.Errorf("%s: the certificate of %s must name %s", text, server, name)
			}
		}
	}
}

func TestReachWaitsForASilentServerOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const silent, refusing = time.Hour, -1
		b := mustParse(t, "Server=a;Failover Partner=b")
		for i, c := range []struct {
			a, b, took      time.Duration
			want, discarded string
		}{
			{a: 0, b: 0, want: "a"},
			{a: silent, b: 0, want: "b", took: partnerHeadStart, discarded: "a"},
			{a: silent, b: 0, want: "b"},
			{a: 0, b: refusing, want: "a"},
			{a: 2 * partnerHeadStart, b: refusing, want: "a", took: 2 * partnerHeadStart},
			{a: refusing, b: refusing, want: "a refuses; b refuses"},
		} {
			began, late := time.Now(), make(chan string, 2)
			got, err := Reach(t.Context(), b, func(ctx context.Context, server Backend) (string, error) {
				host := server.Config.Host
				delay := []time.Duration{c.a, c.b}[slices.Index([]string{"a", "b"}, host)]
				if delay == refusing {
					return "", errors.New(host + " refuses")
				}
				select {
				case <-time.After(delay):
				case <-ctx.Done(): // it connects just as it is called off
				}
				return host, nil
			}, func(host string) { late <- host })
			if err != nil {
				got = err.Error()
			}
			synctest.Wait()
			close(late)
			if took, discarded := time.Since(began), <-late; got != c.want || took != c.took || discarded != c.discarded {
				t.Errorf("step %d: %q after %v, discarding %q; want %+v", i, got, took, discarded, c)
			}
		}
	})
}
