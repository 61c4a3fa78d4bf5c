package tds_test

import (
	"database/sql"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func trustedCertificate(t *testing.T) string {
	cert, err := tdstest.Certificate()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "server.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// echo answers sp_executesql with the values of its parameters.
func echo(r tdstest.Request) []byte {
	if r.Type == tds.PacketAttention { // the driver cancels if it closes the rows before their end
		return tdstest.Done(tds.DoneAttention)
	}
	var row []tds.Value
	for _, p := range r.Calls[0].Params[2:] {
		row = append(row, p.Value)
	}
	return tdstest.Rows(row)
}

func TestGoDriverInEveryTLSMode(t *testing.T) {
	for encrypt, want := range map[string]tds.TLSMode{
		"disable": tds.TLSNone, "false": tds.TLSLoginOnly, "true": tds.TLSFull, "strict": tds.TLSFull,
	} {
		t.Run(encrypt, func(t *testing.T) {
			checkLogin := func(p *tdstest.Peer) error {
				if p.Encryption != want || p.Strict != (encrypt == "strict") || p.Login.Password != "sécret" {
					t.Errorf("mode %v, strict %v, password %q", p.Encryption, p.Strict, p.Login.Password)
				}
				return nil
			}
			server := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: tds.TLSLoginOnly}), checkLogin, tdstest.GrantLogin(nil), tdstest.Answer(echo))
			options := url.Values{"encrypt": {encrypt}, "certificate": {trustedCertificate(t)}}
			dsn := url.URL{Scheme: "sqlserver", User: url.UserPassword("sa", "sécret"), Host: server.Addr(), RawQuery: options.Encode()}
			db, err := sql.Open("sqlserver", dsn.String())
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()

			long, when := strings.Repeat("é😀", 50_000), time.Date(2024, 2, 29, 13, 14, 15, 123456700, time.UTC)
			var text string
			var number int64
			var moment time.Time
			if err := db.QueryRow("select @p1, @p2, @p3", long, -1<<40, when).Scan(&text, &number, &moment); err != nil {
				t.Fatal(err)
			}
			if text != long || number != -1<<40 || !moment.Equal(when) {
				t.Errorf("got %d bytes, %d, %v", len(text), number, moment)
			}
		})
	}
}
