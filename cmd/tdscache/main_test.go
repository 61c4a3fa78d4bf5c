package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/internal/demo"
)

func allFlags(t *testing.T) map[string]*kong.Flag {
	t.Helper()
	parser, err := kong.New(&commandLine{}, fromEnvars, flagDefaults(), kong.NoDefaultHelp())
	if err != nil {
		t.Fatal(err)
	}
	return flagsByName(parser.Model.Node)
}

// documentedDefaults reads the first two columns of the manual's tables of flags.
func documentedDefaults(t *testing.T) map[string]string {
	t.Helper()
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`--[^|]+)\\|([^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		for name := range strings.SplitSeq(row[1], ",") {
			defaults[strings.Trim(name, " `-")] = strings.Trim(row[2], " `")
		}
	}
	return defaults
}

func TestManualListsEveryFlagWithItsDefault(t *testing.T) {
	flags, documented := allFlags(t), documentedDefaults(t)
	if got, want := slices.Sorted(maps.Keys(documented)), slices.Sorted(maps.Keys(flags)); !slices.Equal(got, want) {
		t.Fatalf("docs/configuration.md lists\n%v\nand the flags are\n%v", got, want)
	}
	for name, flag := range flags {
		valueOf := func(text string) string {
			value := reflect.New(flag.Target.Type()).Elem()
			if text != "" && text != "off" {
				if err := setFlag(flag, text, value); err != nil {
					t.Errorf("--%s: %v", name, err)
				}
			}
			return fmt.Sprintf("%#v", value)
		}
		if valueOf(documented[name]) != valueOf(flag.Default) {
			t.Errorf("--%s: the manual's default is %q, and the flag's %q", name, documented[name], flag.Default)
		}
	}
}

func TestEnvironmentNamesFollowTheFlags(t *testing.T) {
	for name, flag := range allFlags(t) {
		if want := "TDSCACHE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")); !slices.Equal(flag.Envs, []string{want}) {
			t.Errorf("--%s is read from %v, want %s", name, flag.Envs, want)
		}
	}
}

func TestExampleConfigCanRunAService(t *testing.T) {
	example, err := os.ReadFile("../../examples/tdscache.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	saveFile(t, dir, "backend.txt", sampleDSN)
	if err := rehearse(t.Context(), saveFile(t, dir, "tdscache.yaml", string(example))); err != nil {
		t.Error(err)
	}
}

func TestEveryCommandWithABackendReadsItsFile(t *testing.T) {
	path := saveFile(t, t.TempDir(), "dsn", "postgres://monitor:"+samplePassword+"@127.0.0.1\n")
	for _, args := range [][]string{
		{"serve", "--listen=127.0.0.1:0", "--http=", "--data-dir", t.TempDir()}, {"check"}, {"explain", "SELECT 1"}, {"track", "dbo.sales"},
	} {
		wantRefusal(t, run(t.Context(), append(args, "--backend-file", path), io.Discard, io.Discard), `unknown scheme "postgres"`)
	}
}

func TestCheckTakesADatabasesOwnSettings(t *testing.T) {
	warehouse, err := demo.Start(t.Context(), demo.Options{Listen: "127.0.0.1:0", SalesRows: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer warehouse.Close()
	path := saveFile(t, t.TempDir(), "tdscache.yaml", "max-staleness: 1s\ndatabases:\n  DEMO:\n    max-staleness: 7s\n"+
		"policies:\n  - login: a\n    max-staleness: 2s\n  - database: other\n    max-staleness: 8s\n  - login: b\n    max-staleness: 9s\n")
	var out strings.Builder
	err = run(t.Context(), []string{"check", "--backend", warehouse.DSN(), "--config", path, "--watch=1ms"}, &out, io.Discard)
	if err != nil || !strings.Contains(out.String(), "at most 7s stale") ||
		strings.Count(out.String(), "under the policy") != 1 || !strings.Contains(out.String(), `"policy 3", at most 9s stale`) {
		t.Errorf("check printed %q, %v", out.String(), err)
	}
}

func TestUsageErrorsHideConnectionStrings(t *testing.T) {
	for _, args := range [][]string{
		{"serve", sampleDSN},
		{"serve", "--ttl", sampleDSN},
		{"serve", "--ttl=" + sampleDSN},
		{"serve", "--ttl", `Server=db\one;Password="` + samplePassword + `"`},
		{"serve", "--config", sampleDSN},
	} {
		wantRefusal(t, run(t.Context(), args, io.Discard, io.Discard), "connection string")
	}
}

func TestVersionPrefersTheStampedRelease(t *testing.T) {
	release = "v1.2.3"
	defer func() { release = "" }()
	var out strings.Builder
	if err := run(t.Context(), []string{"version"}, &out, io.Discard); err != nil || !strings.HasPrefix(out.String(), "tdscache v1.2.3 ") {
		t.Errorf("version printed %q, %v", out.String(), err)
	}
}
