package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kardianos/service"
)

const serviceConfig = "backend: " + sampleDSN + "\ndata-dir: data\nlisten: 127.0.0.1:0\nhttp:\n"

func TestRehearsalLeavesPortAndDataFolderAlone(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	path := configWith(t, strings.Replace(serviceConfig, "127.0.0.1:0", taken.Addr().String(), 1))
	if err := rehearse(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "data")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the data folder was made: %v", err)
	}
}

func TestRehearsalRefuses(t *testing.T) {
	// The service will not have these.
	t.Setenv("TDSCACHE_BACKEND", sampleDSN)
	t.Setenv("TDSCACHE_DATA_DIR", t.TempDir())
	for mention, content := range map[string]string{
		"--backend":     "data-dir: data\n",
		"data-dir":      "backend: " + sampleDSN + "\n",
		"port":          strings.Replace(serviceConfig, "127.0.0.1:1\n", "127.0.0.1:first\n", 1),
		"listen":        strings.Replace(serviceConfig, "127.0.0.1:0", "14330", 1),
		"--http-token":  strings.Replace(serviceConfig, "http:", "http: 127.0.0.1:0\nhttp-token: short", 1),
		"nowhere.pem":   serviceConfig + "tls-cert: nowhere.pem\n",
		"--secret-file": serviceConfig + "redis: redis://127.0.0.1:1\n",
	} {
		t.Run(mention, func(t *testing.T) { wantRefusal(t, rehearse(t.Context(), configWith(t, content)), mention) })
	}
}

func TestServiceArgumentMistakes(t *testing.T) {
	for mention, args := range map[string][]string{
		"give --config":      {"service", "install"},
		"not a service name": {"service", "install", "--service-name", "a/b"},
	} {
		wantRefusal(t, run(t.Context(), args, io.Discard, io.Discard), mention)
	}
}

func TestWindowsServiceDefinition(t *testing.T) {
	const path = `C:\Program Files\tdscache\dw.yaml`
	command := installCommand{Name: serviceNameFlag{"dw-cache"}, ServiceAccount: `CORP\cache`, ServicePassword: samplePassword}
	got, err := command.definition(windowsPlatform, path)
	if err != nil {
		t.Fatal(err)
	}
	if got.Name != "dw-cache" || got.UserName != `CORP\cache` || got.Option["Password"] != samplePassword || got.Option["OnFailure"] != "restart" ||
		!slices.Equal(got.Arguments, []string{"service", "run", "dw-cache", path}) {
		t.Errorf("definition = %+v", got)
	}
}

func TestServiceDefinitionRefuses(t *testing.T) {
	_, err := (&installCommand{ServicePassword: samplePassword}).definition(systemdPlatform, "/etc/c.yaml")
	wantRefusal(t, err, "--service-password")
	_, err = (&installCommand{}).definition(systemdPlatform, "/etc/100%/c.yaml")
	wantRefusal(t, err, "100%")
	_, err = (&installCommand{}).definition("darwin-launchd", "/etc/c.yaml")
	wantRefusal(t, err, "tdscache serve --config /etc/c.yaml")
}

// The library writes a user's unit beneath HOME and calls the systemctl on PATH, so both can be stand-ins.
func TestSystemdUnitIsWrittenAndRemoved(t *testing.T) {
	systems := service.AvailableSystems()
	at := slices.IndexFunc(systems, func(s service.System) bool { return s.String() == systemdPlatform })
	if at < 0 {
		t.Skip("the library has systemd only on Linux")
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PATH", home)
	systemctl := saveFile(t, home, "systemctl", "#!/bin/sh\necho \"$1\" >>\"$HOME/calls\"\necho active\n")
	definition, err := (&installCommand{Name: serviceNameFlag{"dw"}, ServiceAccount: "cache"}).definition(systemdPlatform, "/etc/my cache/c.yaml")
	if err := errors.Join(err, os.Chmod(systemctl, 0o700)); err != nil {
		t.Fatal(err)
	}
	definition.Option["UserService"] = true
	managed, err := systems[at].New(nil, definition)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(home, ".config/systemd/user/dw.service")
	installed := managed.Install()
	unit, read := os.ReadFile(path)
	if err := errors.Join(installed, read, uninstall(managed)); err != nil {
		t.Fatal(err)
	}
	want := `ExecStart="` + definition.Executable + `" "service" "run" "dw" "/etc/my cache/c.yaml"` + "\nExecReload=/bin/kill -HUP $MAINPID\nUser=cache\nRestart=on-failure\n"
	if !strings.Contains(string(unit), want) {
		t.Errorf("unit:\n%s\nwant it to hold:\n%s", unit, want)
	}
	calls, _ := os.ReadFile(filepath.Join(home, "calls"))
	if _, err := os.Stat(path); err == nil || string(calls) != "enable\ndaemon-reload\nis-active\nstop\ndisable\ndaemon-reload\n" {
		t.Errorf("after uninstall, Stat gives %v and systemctl was asked:\n%s", err, calls)
	}
}

func TestServiceRunServesUntilStopped(t *testing.T) {
	if service.Platform() == windowsPlatform {
		t.Skip("only the service manager or Ctrl+C stops it")
	}
	t.Chdir(t.TempDir())
	path := configWith(t, serviceConfig)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	reader, log := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, []string{"service", "run", "dw", path}, io.Discard, log)
		log.Close()
	}()
	var address string
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if found := regexp.MustCompile(`is listening" address=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			address = found[1]
			if client, err := net.Dial("tcp", address); err != nil {
				t.Error(err)
			} else {
				client.Close()
			}
			stop()
		}
	}
	if err := <-ended; err != nil || address == "" {
		t.Errorf("ended with %v after listening on %q", err, address)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "data")); err != nil {
		t.Errorf("the data folder is not beside the config file: %v", err)
	}
}

func TestServiceRunEndsWhenItCannotStart(t *testing.T) {
	err := run(t.Context(), []string{"service", "run", "dw", configWith(t, "rulez: fabric")}, io.Discard, io.Discard)
	wantRefusal(t, err, "rulez")
}

type recordedEvents struct {
	service.Logger
	lines []string
}

func (r *recordedEvents) add(kind string, v []any) error {
	r.lines = append(r.lines, kind+": "+fmt.Sprint(v...))
	return nil
}

func (r *recordedEvents) Info(v ...any) error    { return r.add("information", v) }
func (r *recordedEvents) Warning(v ...any) error { return r.add("warning", v) }
func (r *recordedEvents) Error(v ...any) error   { return r.add("error", v) }

func TestEventsHaveTheirRecordsLevel(t *testing.T) {
	events := &recordedEvents{}
	log := slog.New(newEventHandler(events, slog.LevelInfo)).With("node", "a").WithGroup("disk")
	log.Debug("hidden")
	log.Info("opened", "note", "level=ERROR")
	log.Warn("full")
	log.Error("two\nlines")
	want := []string{
		`information: level=INFO msg=opened node=a disk.note="level=ERROR"`,
		`warning: level=WARN msg=full node=a`,
		`error: level=ERROR msg="two\nlines" node=a`,
	}
	if !slices.Equal(events.lines, want) {
		t.Errorf("events = %q, want %q", events.lines, want)
	}
}

func TestFailureIsLoggedAndEndsTheService(t *testing.T) {
	broken := errors.New("broken")
	for name, afterStart := range map[string]bool{"at the start": false, "while serving": true} {
		t.Run(name, func(t *testing.T) {
			p := newProgram(func(_ context.Context, ready func()) error {
				if afterStart {
					ready()
				}
				return broken
			})
			events := &recordedEvents{}
			new(invocation).logTo(events, p)
			err := p.runUnder(func() error {
				err := p.Start(nil)
				if err == nil {
					<-t.Context().Done() // nobody asks for a stop
				}
				return err
			})
			if want := []string{`error: level=ERROR msg="tdscache has failed" error=broken`}; !errors.Is(err, broken) || !slices.Equal(events.lines, want) {
				t.Errorf("ended with %v and events %q, want %q", err, events.lines, want)
			}
		})
	}
}

func TestAServiceReloadsItsFileFromAnotherFolder(t *testing.T) {
	if service.Platform() == windowsPlatform {
		t.Skip("Windows has no SIGHUP")
	}
	t.Chdir(t.TempDir())
	if err := os.Mkdir("etc", 0o700); err != nil {
		t.Fatal(err)
	}
	saveFile(t, "etc", "dw.yaml", serviceConfig)
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	defer stop()
	reader, log := io.Pipe()
	go func() { log.CloseWithError(run(ctx, []string{"service", "run", "dw", "etc/dw.yaml"}, io.Discard, log)) }()
	var outcome string
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if strings.Contains(lines.Text(), "is listening") {
			saveFile(t, ".", "dw.yaml", serviceConfig+"ttl: 1h\n")
			self, _ := os.FindProcess(os.Getpid()) // It cannot fail on Unix.
			if err := self.Signal(syscall.SIGHUP); err != nil {
				t.Error(err)
			}
		} else if regexp.MustCompile(`msg="[^"]*reload`).MatchString(lines.Text()) {
			outcome = lines.Text()
			stop()
		}
	}
	if !strings.HasSuffix(outcome, `reloaded" changed=ttl`) {
		t.Errorf("the log has %q", outcome)
	}
}
