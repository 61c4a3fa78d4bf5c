package main

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

const sampleConfig = `# Café's warehouse
backend: ` + sampleDSN + `
data-dir: données
max-staleness: 5s
hit-message: off
exclude-logins: [etl, "Doe,` + "\u00a0" + `Jane"]
exclude-tables:
  - dbo.audit
databases:
  Sales:
    rules: extended
    max-staleness: 0
    exclude-tables: [dbo.queue]
  Archive:
    changes: version-table
`

func configWith(t *testing.T, content string) string {
	t.Helper()
	return saveFile(t, t.TempDir(), "tdscache.yaml", content)
}

// asSaved is a text as Notepad and PowerShell write it.
func asSaved(t *testing.T, text string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	saved := map[string]string{"no last newline": strings.TrimSuffix(text, "\n"), "LF": text, "CRLF": crlf, "BOM": "\ufeff" + crlf}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		var err error
		if saved[name], err = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf); err != nil {
			t.Fatal(err)
		}
	}
	return saved
}

func TestConfigFileSettings(t *testing.T) {
	path := configWith(t, sampleConfig)
	got := mustServeConfig(t, "--config", path, "--ttl", "1h")
	if got.Backend != sampleDSN || got.HitMessage || got.DataDir != filepath.Join(filepath.Dir(path), "données") ||
		!slices.Equal(got.ExcludedLogins, []string{"etl", "Doe,\u00a0Jane"}) {
		t.Errorf("config = %+v", got)
	}
	general := got.Caching
	if general.MaxStaleness != 5*time.Second || general.TTL != time.Hour || !slices.Equal(general.Policy.ExcludedTables, []string{"dbo.audit"}) {
		t.Errorf("general settings = %+v", general)
	}
	sales, archive := general, general
	sales.Policy.Rules, sales.MaxStaleness, sales.Policy.ExcludedTables = eligibility.Extended, 0, []string{"dbo.audit", "dbo.queue"}
	archive.Changes = invalidation.VersionTable
	if len(got.Databases) != 2 || !reflect.DeepEqual(got.Databases["Sales"], sales) || !reflect.DeepEqual(got.Databases["Archive"], archive) {
		t.Errorf("databases = %+v, want Sales %+v and Archive %+v", got.Databases, sales, archive)
	}
}

func TestConfigFileAsSaved(t *testing.T) {
	dir := t.TempDir()
	want := mustServeConfig(t, "--config", saveFile(t, dir, "clean.yaml", sampleConfig))
	saved := asSaved(t, sampleConfig)
	saved["separators"] = "---\n" + strings.Replace(sampleConfig, "databases:", "---\ndatabases:", 1) + "---\n"
	for name, content := range saved {
		if got, err := serveConfig("--config", saveFile(t, dir, "saved.yaml", content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: config = %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestFlagOverridesEnvironmentOverridesFile(t *testing.T) {
	t.Setenv("TDSCACHE_CONFIG", configWith(t, "backend: "+sampleDSN+"\nttl: 1s\nidle-expiry: 1s\nlogin-timeout: 1s\ntls-cert: file.pem\n"))
	t.Setenv("TDSCACHE_TTL", "2s")
	t.Setenv("TDSCACHE_IDLE_EXPIRY", "2s")
	t.Setenv("TDSCACHE_TLS_CERT", "")
	got := mustServeConfig(t, "--ttl", "3s")
	if got.Caching.TTL != 3*time.Second || got.IdleExpiry != 2*time.Second || got.LoginTimeout != time.Second || got.TLSCert != "" {
		t.Errorf("ttl %v, idle-expiry %v, login-timeout %v, tls-cert %q; want 3s, 2s, 1s and none", got.Caching.TTL, got.IdleExpiry, got.LoginTimeout, got.TLSCert)
	}
}

func TestConfigFileMistakes(t *testing.T) {
	for name, c := range map[string]struct {
		content  string
		mentions []string
	}{
		"key":                    {"ttl: 1s\nrulez: fabric\n", []string{"line 2", `"rulez"`}},
		"value":                  {"\nrules: fabrik\n", []string{"line 2", "rules", `"fabrik"`}},
		"overridden value":       {"ttl: soon\n", []string{"line 1", "ttl", `"soon"`}},
		"switch":                 {"observe: ture\n", []string{"observe", "ture"}},
		"no value":               {"max-staleness:\n", []string{"line 1", "max-staleness"}},
		"list for one value":     {"rules: [fabric]\n", []string{"rules", "single value"}},
		"repeated key":           {"ttl: 1s\nttl: 2s\n", []string{"line 2", `"ttl"`, "line 1"}},
		"another config":         {"config: other.yaml\n", []string{`"config"`}},
		"database's key":         {"databases:\n  dw:\n    listen: :1\n", []string{"line 3", `"listen"`, "max-staleness"}},
		"database's value":       {"databases:\n  dw:\n    changes: lgo\n", []string{"line 3", "changes", "lgo"}},
		"repeated database":      {"databases:\n  dw:\n  DW:\n", []string{"line 3", `"DW"`}},
		"list of databases":      {"databases: [dw]\n", []string{"line 1", "key: value"}},
		"tab":                    {"databases:\n\tdw:\n", []string{"line 2", "spaces"}},
		"no space":               {"ttl:1s\nrules: fabric\n", []string{"line 2", "space"}},
		"ANSI":                   {"node: caf\xe9s\n", []string{"line 1", "UTF-8"}},
		"path read as escapes":   {`data-dir: "C:\tdscache\new"`, []string{"data-dir", "single quotes"}},
		"path with a bad escape": {`data-dir: "C:\Users\me"`, []string{"single quotes"}},
		"INI":                    {"backend=" + sampleDSN + "\n", []string{"key: value"}},
		"DSN as a section":       {"databases:\n  dw: " + samplePassword + "\n", []string{"line 2"}},
		"DSN as a value":         {"rules: " + sampleDSN + "\n", []string{"rules"}},
		"quoted DSN as a value":  {`rules: Server=db\one;Password="` + samplePassword + `"`, []string{"rules"}},
		"DSN as a key":           {"backend: Server=db;\nPassword=" + samplePassword + ": x\n", []string{"line 2"}},
		"password after *":       {"tls-password: *" + samplePassword, []string{"single quotes"}},
		"password after &":       {"tls-password: &" + samplePassword, []string{"tls-password", "single quotes"}},
		"password after !":       {"tls-password: !" + samplePassword, []string{"tls-password", "single quotes"}},
		"password in braces":     {"tls-password: {" + samplePassword + "}", []string{"tls-password", "single quotes"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := configWith(t, c.content)
			_, err := serveConfig("--config", path, "--backend", sampleDSN, "--ttl", "1s")
			wantRefusal(t, err, append(c.mentions, path)...)
		})
	}
}

func TestConfigFileMayBeEmptyOrServeOtherCommands(t *testing.T) {
	want := mustServeConfig(t, "--backend", sampleDSN)
	for _, content := range []string{"", "# nothing yet\n", "databases:\nexclude-logins:\nretain: 1h\nservice-name: dw\n"} {
		got := mustServeConfig(t, "--config", configWith(t, content), "--backend", sampleDSN)
		if len(got.ExcludedLogins) == 0 {
			got.ExcludedLogins = want.ExcludedLogins
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q: config = %+v, want %+v", content, got, want)
		}
	}
}

func TestSecretFilesAsSaved(t *testing.T) {
	const password = " pä55 "
	dir, passwords := t.TempDir(), asSaved(t, password+"\n")
	for name, backend := range asSaved(t, sampleDSN+"\n") {
		got := mustServeConfig(t, "--backend-file", saveFile(t, dir, "dsn", backend), "--tls-password-file", saveFile(t, dir, "pfx", passwords[name]))
		if got.Backend != sampleDSN || got.TLSPassword != password {
			t.Errorf("%s: backend %q, password %q", name, got.Backend, got.TLSPassword)
		}
	}
}

func TestSecretAndItsFileAreOneSetting(t *testing.T) {
	dir := t.TempDir()
	file := saveFile(t, dir, "dsn", "server=filed")
	filed, direct := saveFile(t, dir, "filed.yaml", "backend-file: dsn"), saveFile(t, dir, "direct.yaml", "backend: server=direct")
	for name, c := range map[string]struct {
		environment, want string
		args              []string
	}{
		"beside the config file":       {want: "server=filed", args: []string{"--config", filed}},
		"flag over config's file":      {want: "server=flag", args: []string{"--config", filed, "--backend", "server=flag"}},
		"flag's file over config":      {want: "server=filed", args: []string{"--config", direct, "--backend-file", file}},
		"environment over config":      {environment: "server=env", want: "server=env", args: []string{"--config", filed}},
		"flag's file over environment": {environment: "server=env", want: "server=filed", args: []string{"--backend-file", file}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.environment != "" {
				t.Setenv("TDSCACHE_BACKEND", c.environment)
			}
			if got := mustServeConfig(t, c.args...).Backend; got != c.want {
				t.Errorf("backend = %q, want %q", got, c.want)
			}
		})
	}
}

func TestSecretFileMistakes(t *testing.T) {
	dir := t.TempDir()
	for mention, args := range map[string][]string{
		"--backend or --backend-file": nil,
		"not both":                    {"--backend", sampleDSN, "--backend-file", saveFile(t, dir, "dsn", sampleDSN)},
		"is empty":                    {"--backend-file", saveFile(t, dir, "blank", "\ufeff\r\n")},
		"nowhere":                     {"--backend", sampleDSN, "--tls-password-file", filepath.Join(dir, "nowhere")},
		"does not belong":             {"--config", saveFile(t, dir, "c.yaml", "backend-file: "+sampleDSN)},
		"name of a file":              {"--backend-file", sampleDSN},
	} {
		_, err := serveConfig(args...)
		wantRefusal(t, err, mention)
	}
}
