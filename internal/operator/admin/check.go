package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner"
)

// databasesAtOnce bounds the load of a check on a server with many databases.
const databasesAtOnce = 8

var systemDatabases = []string{"master", "model", "msdb", "tempdb"}

// ErrMissed means that a change source did not notice a change, and must not be used on this server.
var ErrMissed = errors.New("a change source missed a change")

// ErrNoDatabase means that the monitor could inspect no database, so that nothing would be cached.
var ErrNoDatabase = errors.New("the monitor could inspect no database, so nothing would be cached")

// proofWait lets the proof of the counters finish, since no client is waiting.
const proofWait = 30 * time.Second

// Proxy describes the proxy that a report is about.
type Proxy struct {
	Settings planner.Settings
	// ChangeStream is the URL of Babelfish's PostgreSQL database, or empty.
	ChangeStream string
	// DataDir is the folder where a proof of the counters is recorded. It may be empty.
	DataDir string
}

func (p *Proxy) sources() scope.Options {
	return scope.Options{DataDir: p.DataDir, ProofWait: proofWait}
}

// CheckOptions say what to check.
type CheckOptions struct {
	// Databases defaults to every user database.
	Databases []string
	Proxy
	// Listen is the proxy's host:port, for the setspn line.
	Listen string
	// Watch is how long tokens are watched, to see how often they move.
	Watch time.Duration
	// Prove tries every source on scratch tables: in the Databases, or else in the connection
	// string's database, or else in the first one.
	Prove bool
	JSON  bool
	// RefreshLogin, if set, has its rights checked too.
	RefreshLogin *dsn.Backend
	// Mistakes are those that the settings show without the backend. The report repeats them.
	Mistakes []string
}

// Check prints what the proxy would make of a backend. Without Prove it writes only temporary tables. It
// fails if the backend cannot be reached, with ErrNoDatabase, or if a proof could not run or found ErrMissed.
func Check(ctx context.Context, backend dsn.Backend, options CheckOptions, w io.Writer) error {
	monitor := catalog.Open(backend)
	defer monitor.Close()
	c, err := newChecker(ctx, backend, monitor, options)
	if err != nil {
		return err
	}
	report, err := c.report(ctx)
	if err != nil {
		return err
	}
	mistakes, err := unmatched(ctx, monitor, options.Settings)
	if err != nil {
		return err
	}
	report.Mistakes = slices.Concat(options.Mistakes, mistakes)
	if !slices.ContainsFunc(report.Databases, func(d DatabaseReport) bool { return d.Error == "" }) {
		err = ErrNoDatabase
	} else if options.Prove {
		err = c.proveAll(ctx, report.Databases)
	}
	return errors.Join(err, ctx.Err(), report.write(w, options.JSON))
}

func newChecker(ctx context.Context, backend dsn.Backend, monitor *catalog.Monitor, options CheckOptions) (checker, error) {
	if err := openStream(ctx, monitor, options.ChangeStream); err != nil {
		return checker{}, err
	}
	platform, err := monitor.Platform(ctx)
	return checker{CheckOptions: options, backend: backend, monitor: monitor, platform: platform}, err
}

func (c checker) report(ctx context.Context) (report Report, err error) {
	report = Report{Backend: c.backend.String(), Platform: c.platform.String(), Warnings: c.warnings(), SetSPN: c.setSPN()}
	report.Databases, err = c.databases(ctx)
	report.StreamProblem = c.streamProblem()
	return report, err
}

type checker struct {
	CheckOptions
	backend  dsn.Backend
	monitor  *catalog.Monitor
	platform catalog.Platform

	// These are of the database being inspected.
	own       planner.Caching
	setLogged map[string]string // See unloggedTables.
}

func (c checker) warnings() []string {
	var warnings []string
	if config := c.backend.Config; !encrypts(config) {
		warnings = append(warnings, "The monitor's connection can be read on the network unless the server forces encryption: add encrypt=true to the connection string.")
	} else if config.TrustServerCertificate {
		warnings = append(warnings, "The backend's certificate is not verified, because of TrustServerCertificate.")
	}
	if !c.platform.Traits().NoSQLAudit {
		warnings = append(warnings, "A hit is not audited by the backend. Audit settings outside the database may be hidden from the monitor.")
	}
	return warnings
}

func encrypts(config msdsn.Config) bool {
	return config.Encryption != msdsn.EncryptionOff && config.Encryption != msdsn.EncryptionDisabled
}

// streamProblem is asked after the databases, whose probes show whether the stream reads the monitor's server.
func (c checker) streamProblem() string {
	if c.ChangeStream != "" && !c.platform.Traits().LogicalDecoding {
		return "--change-stream is only for Babelfish"
	}
	if err := c.monitor.StreamProblem(); err != nil {
		return err.Error()
	}
	return ""
}

// setSPN registers the proxy's name to the backend's account, because it is the backend that opens the ticket.
func (c checker) setSPN() string {
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil || c.platform.Traits().NoServicePrincipal {
		return ""
	}
	if host == "" || host == "localhost" || net.ParseIP(host) != nil {
		name, _ := os.Hostname()
		host = cmp.Or(name, "HOST")
	}
	if !strings.Contains(host, ".") {
		host += ".YOUR.DOMAIN"
	}
	return fmt.Sprintf(`setspn -S MSSQLSvc/%s:%s DOMAIN\SQL_SERVER_SERVICE_ACCOUNT`, host, port)
}

func (c checker) databases(ctx context.Context) ([]DatabaseReport, error) {
	locked, err := c.monitor.LockedOut(ctx)
	if err != nil {
		return nil, err
	}
	names := c.Databases
	if len(names) == 0 {
		if names, err = c.monitor.Databases(ctx); err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(slices.AppendSeq(names, maps.Keys(locked)), func(name string) bool {
			return isSystemDatabase(name) && !strings.EqualFold(name, c.backend.Config.Database)
		})
		slices.Sort(names)
	}
	reports := make([]DatabaseReport, len(names))
	var group sync.WaitGroup
	slots := make(chan struct{}, databasesAtOnce)
	for i, name := range names {
		report := &reports[i]
		report.Name, report.Grants = name, locked[name]
		if report.Grants != nil {
			report.Error = "the monitor may not enter it"
			continue
		}
		slots <- struct{}{}
		group.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					report.Error = fmt.Sprint("internal error: ", cause)
				}
				<-slots
			}()
			if err := c.inspect(ctx, report); err != nil {
				report.Error = err.Error()
			} else if c.RefreshLogin != nil {
				report.Refresh = c.inspectRefresh(ctx, *c.RefreshLogin, report.Name)
			}
		})
	}
	group.Wait()
	return reports, nil
}

func (r Report) write(w io.Writer, asJSON bool) error {
	if !asJSON {
		return r.print(w)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
