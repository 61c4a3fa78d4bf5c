package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/storage/disk"
)

// The files that Init writes, from its folder. Windows gives rights by folder, so the secrets have their own.
const (
	configFile    = "tdscache.yaml"
	secretsFolder = "tdscache-secrets"
	backendFile   = secretsFolder + "/backend"
	streamFile    = secretsFolder + "/change-stream"
	refreshFile   = secretsFolder + "/refresh-login"
)

// InitOptions are what the operator has chosen. Init chooses the rest.
type InitOptions struct {
	// Folder gets the files.
	Folder string
	// Backend, ChangeStream and RefreshLogin are connection strings as they were given. Only Backend is needed.
	Backend, ChangeStream, RefreshLogin string
	// Databases defaults to the connection string's, or else to every user database.
	Databases []string
	// Caching is the general settings of the proxy that the file will describe.
	Caching planner.Caching
	// Listen is the proxy's host:port, and ClientAddress the same as SQL Server's clients write it.
	Listen, ClientAddress string
	DataDir               string
	Watch                 time.Duration
}

// A setup is what Init has found, and has chosen.
type setup struct {
	InitOptions
	backend dsn.Backend
	traits  *catalog.Traits
	report  Report
	// serverGrant is the one that the monitor lacks in its default database.
	serverGrant string
	// streamScript makes the role in a ChangeStream that Init has chosen.
	streamScript string
}

// Init inspects a backend, writes a config file that suits it, and prints what is left to do. It
// replaces no file, and on the server it writes only temporary tables.
func Init(ctx context.Context, backend dsn.Backend, options InitOptions, w io.Writer) error {
	s := &setup{InitOptions: options, backend: backend}
	for _, name := range []string{configFile, secretsFolder} {
		if _, err := os.Lstat(s.path(name)); err == nil {
			return fmt.Errorf("%s exists already, and is left as it is; give another folder, or move it away", s.path(name))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := s.inspect(ctx); err != nil {
		return err
	}
	if err := s.writeFiles(); err != nil {
		return err
	}
	_, err := io.WriteString(w, s.steps())
	return err
}

func (s *setup) path(name string) string { return filepath.Join(s.Folder, name) }

func (s *setup) inspect(ctx context.Context) error {
	monitor := catalog.Open(s.backend)
	defer monitor.Close()
	refreshLogin, err := s.backend.OtherLogin(s.RefreshLogin)
	if err != nil {
		return fmt.Errorf("--refresh-login: %w", err)
	}
	if named := s.backend.Config.Database; s.Databases == nil && named != "" && !isSystemDatabase(strings.ToLower(named)) {
		s.Databases = []string{named}
	}
	c, err := newChecker(ctx, s.backend, monitor, CheckOptions{
		Proxy: Proxy{Settings: planner.Settings{Caching: s.Caching}, ChangeStream: s.ChangeStream}, Watch: s.Watch, RefreshLogin: &refreshLogin,
	})
	if err != nil {
		return err
	}
	if c.Databases, err = s.chooseDatabases(ctx, monitor); err != nil {
		return err
	}
	if s.report, err = c.report(ctx); err != nil {
		return err
	}
	s.traits = c.platform.Traits()
	if s.ChangeStream != "" && !s.traits.LogicalDecoding {
		return errors.New(s.report.StreamProblem)
	}
	// A database that the monitor may not enter cannot tell what else it will lack there.
	if tokens, err := monitor.Database("").Tokens(ctx); err == nil && !s.traits.NoUseStatement {
		s.serverGrant = tokens.MissingGrant
	}
	if s.traits.LogicalDecoding && s.ChangeStream == "" {
		server, err := monitor.Postgres(ctx)
		if err != nil {
			return err
		}
		s.ChangeStream, s.streamScript, err = newStreamRole(s.backend, server)
		return err
	}
	return ctx.Err()
}

// chooseDatabases returns them as the backend spells them.
func (s *setup) chooseDatabases(ctx context.Context, monitor *catalog.Monitor) ([]string, error) {
	all, err := monitor.Databases(ctx)
	if err != nil {
		return nil, err
	}
	locked, err := monitor.LockedOut(ctx)
	if err != nil {
		return nil, err
	}
	for name := range locked {
		all = append(all, name)
	}
	var chosen []string
	for _, name := range s.Databases {
		at := slices.Index(all, name)
		if at < 0 {
			at = slices.IndexFunc(all, func(own string) bool { return sameDatabase(name, own) })
		}
		if at < 0 {
			return nil, fmt.Errorf("the monitor sees no database named %q", name)
		}
		chosen = append(chosen, all[at])
	}
	if s.Databases == nil {
		chosen = slices.DeleteFunc(all, isSystemDatabase)
	}
	if len(chosen) == 0 {
		return nil, errors.New("the monitor sees no user database; name one in the connection string, or with --database")
	}
	// A section's name cannot hold the wildcard of the policies.
	if at := slices.IndexFunc(chosen, func(name string) bool { return strings.Contains(name, "*") }); at >= 0 {
		return nil, fmt.Errorf("the config file cannot name the database %q; choose others with --database", chosen[at])
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}

// refreshes reports whether the login for refreshes was chosen, or may already read all that they would.
func (s *setup) refreshes() bool {
	return s.RefreshLogin != "" || !slices.ContainsFunc(s.report.Databases, func(d DatabaseReport) bool {
		return d.Refresh == nil || d.Refresh.Problem != "" || d.Refresh.Unreadable > 0
	})
}

// writeFiles leaves nothing behind after an error.
func (s *setup) writeFiles() (err error) {
	if err := os.MkdirAll(cmp.Or(s.Folder, "."), 0o755); err != nil {
		return err
	}
	if err := disk.MakePrivate(s.path(secretsFolder)); err != nil {
		return err
	}
	made := []string{s.path(secretsFolder)}
	defer func() {
		for i := len(made) - 1; i >= 0 && err != nil; i-- {
			_ = os.Remove(made[i]) // The first error is the one to report.
		}
	}()
	for _, file := range []struct {
		name, text string
		mode       fs.FileMode
	}{
		{backendFile, s.Backend, 0o600}, {streamFile, s.ChangeStream, 0o600}, {refreshFile, s.RefreshLogin, 0o600}, {configFile, s.config(), 0o644},
	} {
		if file.text == "" {
			continue
		}
		f, err := os.OpenFile(s.path(file.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.mode)
		if err != nil {
			return err
		}
		made = append(made, f.Name())
		_, err = f.WriteString(strings.TrimRight(file.text, "\r\n") + "\n")
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
