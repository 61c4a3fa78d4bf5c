package dsn

import (
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/microsoft/go-mssqldb/msdsn"
)

func mustParse(t *testing.T, text string) Backend {
	t.Helper()
	b, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return b
}

func TestParse(t *testing.T) {
	for _, test := range []struct {
		text, server, password string
		encryptStated          bool
	}{
		{"sqlserver://sa:p%23%2F@db.example", "db.example:1433", "p#/", false},
		{"\ufeff SQLServer://sa:p@ss@db:14333?Encrypt=strict\r\n", "db:14333", "p@ss", true},
		{"sqlserver://sa:p@db/Express?database=d", `db\Express`, "p", false},
		{"sqlserver://sa:p@[::1]", "[::1]:1433", "p", false},
		{"sqlserver://db?user+id=ann@example.com&password=p", "db:1433", "p", false},
		{`Server=tcp:db,1444; UID=sa; PWD="a;b""c" ;Encrypt=false;`, "db:1444", `a;b"c`, true},
		{`Data Source=.\Express;User ID=sa;Password=it's=ok`, `localhost\Express`, "it's=ok", false},
		{"Server=db, 1444;User ID=sa;Password=p", "db:1444", "p", false},
	} {
		b := mustParse(t, test.text)
		if b.String() != test.server || b.Config.Password != test.password || b.EncryptStated != test.encryptStated {
			t.Errorf("%s: server %s, password %q, encrypt stated %v", test.text, b, b.Config.Password, b.EncryptStated)
		}
	}
}

func TestRefusalsNameTheCauseAndNotThePassword(t *testing.T) {
	for text, cause := range map[string]string{
		" ":                       "empty",
		"postgres://sa:secret@db": `unknown scheme "postgres"`,
		"jdbc:sqlserver://db;user=sa;password=secret":       "JDBC",
		"odbc:server=db;uid=sa;pwd=secret":                  "ODBC",
		"sa:secret@db:1433":                                 "key=value",
		"sqlserver://sa:secret@":                            "no server",
		"sqlserver://sa:secret#1@db":                        "%23",
		"sqlserver://sa:1/secret@db":                        "%2F",
		"sqlserver://sa:1?secret@db":                        "%3F",
		"sqlserver://sa:secret@db?database=d;encrypt=1":     "separated by &",
		"sqlserver://sa:secret@db:99999":                    "invalid tcp port",
		"sqlserver://sa:secret@db?certificate=none.pem":     "cannot read certificate",
		"User ID=sa;Password=secret":                        "no server",
		"Server=db;Password='a;secret'":                     "single quotes",
		"Server=db;Password={a;secret}":                     "braces",
		"Server=db;Password=a;secret":                       "double quotes",
		`Server=db;Password=a"secret;Database=d`:            "double quotes",
		"Server=db;Encrypt=true Password=secret":            "invalid encrypt",
		"Server=db;User ID=sa Password=secret":              "separator",
		"Server=db;Password=secret;Failover Partner=b:1433": "failover partner",
		"Server=db;Password=secret;Failover Partner=b,x":    "failover partner",
		"Server=db;tlssha1=secret":                          "true or false",
		"Server=db:1433;Password=secret":                    "host,1433",
		`Server=np:\\db\pipe\sql\query;Password=secret`:     "only TCP",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: error = %v, want %q", text, err, cause)
		}
	}
}

func TestLogsHoldNoPassword(t *testing.T) {
	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "backend", mustParse(t, "sqlserver://sa:secret@db"))
	if !strings.Contains(log.String(), `"backend":"db:1433"`) {
		t.Error(log.String())
	}
}

func TestEntraConfigurationSurvivesRewriting(t *testing.T) {
	b := mustParse(t, `sqlserver://app:%22a%3Bb%22@db:1444?fedauth=ActiveDirectoryServicePrincipal&encrypt=strict`)
	b.Config.Database = `d;"x`
	again, err := msdsn.Parse(adoForm(b.Config))
	if err != nil || again.Password != `"a;b"` || again.Database != `d;"x` || again.Port != 1444 || again.Encryption != msdsn.EncryptionStrict {
		t.Errorf("%+v, %v", again, err)
	}
	if _, err := mustParse(t, "sqlserver://db?fedauth=Nonsense").Connector("d"); err == nil {
		t.Error("an unknown fedauth was accepted")
	}
}

func TestDialAsksTheBrowserForAnInstance(t *testing.T) {
	var listen net.ListenConfig
	server, err := listen.Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	browser, err := listen.ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = browser.Close() })
	port := func(a net.Addr) uint64 { return uint64(netip.MustParseAddrPort(a.String()).Port()) }
	go func() {
		request := make([]byte, 64)
		for {
			n, from, err := browser.ReadFrom(request)
			if err != nil {
				return
			}
			reply := "\x05\x00\x00ServerName;DB;np;pipe;;"
			if string(request[:n]) == "\x04Express\x00" {
				reply = "\x05\x00\x00ServerName;DB;InstanceName;EXPRESS;tcp;" + strconv.FormatUint(port(server.Addr()), 10) + ";;"
			}
			_, _ = browser.WriteTo([]byte(reply), from)
		}
	}()
	conn, err := mustParse(t, `Server=127.0.0.1\Express`).dial(t.Context(), "127.0.0.1", port(browser.LocalAddr()))
	if err != nil || conn.RemoteAddr().String() != server.Addr().String() {
		t.Fatalf("dial: %v", err)
	}
	_ = conn.Close()
	_, err = mustParse(t, `Server=127.0.0.1\Pipes`).dial(t.Context(), "127.0.0.1", port(browser.LocalAddr()))
	if err == nil || !strings.Contains(err.Error(), "does not listen on TCP") {
		t.Errorf("error = %v", err)
	}
}
