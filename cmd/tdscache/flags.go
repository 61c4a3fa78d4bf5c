package main

import (
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/proxy"
)

type backendFlag struct {
	Backend     string `needed:"" placeholder:"DSN" help:"The server and the monitor login, in URL or ADO form. This or --backend-file is required."`
	BackendFile string `placeholder:"FILE" help:"A file that holds --backend, to keep the password off the command line."`
}

type streamFlag struct {
	ChangeStream     string `placeholder:"URL" help:"On Babelfish, its PostgreSQL database, such as postgres://user:password@host/babelfish_db. A write then voids only its own tables' results."`
	ChangeStreamFile string `placeholder:"FILE" help:"A file that holds --change-stream, whose URL may have a password."`
}

// cachingFlags can also be set for each database, and by policies, in the config file. Each needs one of the setters.
type cachingFlags struct {
	Rules               ruleSet             `default:"fabric" help:"Which queries are cached: fabric or extended."`
	MinTableRows        uint32              `default:"${min_table_rows}" help:"A query must read a table of this many rows."`
	MaxResultRows       uint32              `default:"${max_result_rows}" help:"Larger results are not stored under the fabric rules."`
	MaxResultSize       byteSize            `default:"${max_result_size}" help:"Larger results are not stored."`
	MinDuration         duration            `default:"${min_duration}" help:"Under the extended rules, slower queries are stored however small their tables."`
	Changes             invalidation.Source `default:"auto" help:"How changes are found: auto, log, change-tracking, counters, change-stream, version-table or proxy."`
	TrustVersionTable   bool                `help:"Under --changes auto, follow the tables listed in tdscache.table_versions by it where no exact source does. A write that does not raise its version is not noticed."`
	MaxStaleness        duration            `default:"0" help:"How old a hit may be. At 0, each hit is checked with the backend."`
	MaxCommentStaleness stalenessCap        `default:"unlimited" placeholder:"DURATION" help:"The most that a query can ask for with /* tdscache:max-staleness=10m */. At 0, a comment can only lower its bound. Default: unlimited."`
	TTL                 duration            `default:"0" help:"The longest life of an entry. 0 is no limit."`
	Verify              verifyRate          `default:"auto" placeholder:"RATE" help:"The share of hits that are run again and compared, such as 0.01 or 1%. auto: 1 in 1,000 of those that rest on counters."`
	AllowAudited        bool                `help:"Cache objects under SELECT auditing, although hits are not audited."`
	ExcludeTables       []string            `placeholder:"TABLE" help:"Never cache queries that read these tables."`
}

// proxyFlags are shared by serve and demo.
type proxyFlags struct {
	Listen  string `default:"127.0.0.1:14330" help:"Where clients connect."`
	HTTP    string `default:"127.0.0.1:14380" help:"Where the status page, metrics and API listen. Empty: nowhere."`
	DataDir string `placeholder:"DIR" help:"Folder for settings, history, results and the generated certificate. Default: tdscache in the user's configuration folder."`

	Token tokenFlags `embed:""`

	TLSCert         string `placeholder:"FILE" help:"PEM or PFX certificate, reloaded when it changes. Default: a self-signed one."`
	TLSKey          string `placeholder:"FILE" help:"PEM key, if the certificate's file lacks it."`
	TLSPassword     string `placeholder:"TEXT" help:"Password of the PFX file."`
	TLSPasswordFile string `placeholder:"FILE" help:"A file that holds --tls-password."`
	RequireTLS      bool   `help:"Encrypt every client's whole connection, and close those that cannot."`

	Caching             cachingFlags `embed:""`
	Stream              streamFlag   `embed:""`
	ExcludeLogins       []string     `placeholder:"LOGIN" help:"Never cache for these logins."`
	ExcludeApplications []string     `placeholder:"NAME" help:"Never cache for these application names."`
	MemorySize          byteSize     `default:"${memory_size}" help:"Memory for results."`
	Storage             storageFlags `embed:""`
	RedisFile           string       `placeholder:"FILE" help:"A file that holds --redis, whose URL may have a password."`
	IdleExpiry          duration     `default:"${idle_expiry}" help:"Entries unused for this long are dropped."`
	Observe             bool         `help:"Serve nothing; record what would have hit, and compare it with the live answer."`
	HitMessage          bool         `default:"true" help:"Send 'Result set cache was used' with a hit (default). --hit-message=false turns it off."`

	Refresh refreshFlags `embed:""`

	Node             string   `placeholder:"NAME" help:"This proxy's name in the history. Default: the host's name."`
	HistoryRetention duration `default:"${history_retention}" help:"How long history is kept."`
	HistorySize      byteSize `default:"${history_size}" help:"How much history is kept."`
	HistoryLiterals  bool     `default:"true" help:"Keep the literals of statements in the history (default). --history-literals=false turns it off."`

	MaxConnections  uint32     `default:"${max_connections}" help:"Further clients get an error."`
	LoginTimeout    duration   `default:"${login_timeout}" help:"How long a client may take to log in."`
	ShutdownTimeout duration   `default:"30s" help:"How long running requests may take to finish after SIGTERM."`
	LogLevel        slog.Level `default:"info" help:"debug, info, warn or error."`
}

func flagDefaults() kong.Vars {
	d := proxy.DefaultConfig()
	return kong.Vars{
		"min_table_rows":    strconv.FormatInt(d.Caching.Policy.MinTableRows, 10),
		"max_result_rows":   strconv.FormatInt(d.Caching.Policy.MaxResultRows, 10),
		"max_result_size":   byteSize(d.Caching.Policy.MaxResultBytes).String(),
		"min_duration":      d.Caching.Policy.MinDuration.String(),
		"memory_size":       byteSize(d.MemoryBytes).String(),
		"disk_size":         byteSize(d.Storage.DiskBytes).String(),
		"idle_expiry":       d.IdleExpiry.String(),
		"history_retention": d.History.Retention.String(),
		"history_size":      byteSize(d.History.MaxBytes).String(),
		"max_connections":   strconv.Itoa(d.MaxConnections),
		"login_timeout":     d.LoginTimeout.String(),

		"refresh_concurrency": strconv.Itoa(d.Refresh.Concurrency),
		"refresh_share":       timeShare(d.Refresh.Share).String(),
		"refresh_timeout":     d.Refresh.Timeout.String(),
		"refresh_within":      d.Refresh.Within.String(),
	}
}

func (f proxyFlags) config(in *invocation, backend string) (proxy.Config, error) {
	c := proxy.DefaultConfig()
	c.Backend, c.DataDir = backend, f.DataDir
	c.TLSCert, c.TLSKey, c.TLSPassword, c.RequireTLS = f.TLSCert, f.TLSKey, f.TLSPassword, f.RequireTLS
	c.ExcludedLogins, c.ExcludedApplications = f.ExcludeLogins, f.ExcludeApplications
	c.MemoryBytes, c.IdleExpiry = int64(f.MemorySize), time.Duration(f.IdleExpiry)
	c.ChangeStream = f.Stream.ChangeStream
	c.Storage, c.Refresh = f.Storage.config(), f.Refresh.config()
	c.Observe, c.HitMessage = f.Observe, f.HitMessage
	c.History = proxy.History{Node: f.Node, Retention: time.Duration(f.HistoryRetention), MaxBytes: int64(f.HistorySize), NoLiterals: !f.HistoryLiterals}
	if c.History.Node == "" {
		c.History.Node, _ = os.Hostname() // a node without a name works as well
	}
	c.MaxConnections, c.LoginTimeout = int(f.MaxConnections), time.Duration(f.LoginTimeout)
	c.Logger = f.logger(in)

	err := in.file.describeCaching(&c, f.Caching)
	return c, err
}

func (f proxyFlags) logger(in *invocation) *slog.Logger {
	in.level.Set(f.LogLevel)
	return slog.New(in.newLog(&in.level))
}
