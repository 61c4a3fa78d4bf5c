package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/invalidation"
)

// Config configures a Server. Start from DefaultConfig. Where they are zero, MemoryBytes,
// MaxConnections, LoginTimeout, Logger and Now get its values.
type Config struct {
	// Backend names the server and the monitor login, in URL or ADO form.
	Backend string
	// ChangeStream is the URL of the PostgreSQL database behind a Babelfish backend, or empty. With it,
	// a write voids only the results of its own tables.
	ChangeStream string
	// DataDir holds the settings, the history, the disk tier and the generated certificate. One Server uses it at a time.
	DataDir string

	// TLSCert is a PEM or PFX file. Without it a self-signed certificate is used.
	TLSCert, TLSKey, TLSPassword string
	// RequireTLS refuses clients that do not encrypt the whole connection.
	RequireTLS bool

	// Caching holds for every database that Databases, keyed by name in any case, does not list.
	Caching   Caching
	Databases map[string]Caching
	// Policies are tried in order, and the first that matches a request decides.
	Policies []Policy
	// Sessions of these logins and applications, in any case, are relayed uncached.
	ExcludedLogins, ExcludedApplications []string

	MemoryBytes int64
	Storage     Storage
	IdleExpiry  time.Duration
	// Observe relays everything, and compares each would-be hit with the live answer.
	Observe bool
	// HitMessage puts "Result set cache was used" before a hit.
	HitMessage bool

	Refresh Refresh
	History History

	MaxConnections int
	LoginTimeout   time.Duration

	Logger *slog.Logger
	// Now is the clock for expiry and history. It can end a staleness bound early, but never stretch it.
	Now func() time.Time
}

// Caching says what is cached in a database, and how fresh it is. Its fields are:
//
//   - Policy, an eligibility.Policy. Its Babelfish is ignored: the proxy finds that out.
//   - Changes, an invalidation.Source.
//   - TrustVersionTable, which lets Auto follow a table by tdscache.table_versions if it is listed there
//     and has no exact source of its own. A write that does not raise its version then goes unnoticed.
//   - MaxStaleness, how long a probe confirms an entry for. At zero, every hit waits for one.
//   - StalenessCap, the most that a query's comment can raise MaxStaleness to. Zero is no limit.
//     Below zero, a comment can only lower it.
//   - TTL, the longest life of an entry. Zero is no limit.
//   - Verify, the share of hits that are run again and compared, up to 1. At zero, a small share
//     of those that rest on counters is. Below zero, none is.
type Caching planner.Caching

// History bounds the request history.
type History struct {
	// Node is this proxy's name in the views.
	Node       string
	Retention  time.Duration
	MaxBytes   int64
	NoLiterals bool
}

// DefaultConfig has everything but Backend and DataDir.
func DefaultConfig() Config {
	return Config{
		Caching: Caching{Policy: eligibility.Policy{
			MinTableRows:   100_000,
			MaxResultRows:  10_000,
			MaxResultBytes: 16 << 20,
			MinDuration:    20 * time.Millisecond,
		}},
		MemoryBytes:    256 << 20,
		Storage:        Storage{DiskBytes: 10 << 30},
		IdleExpiry:     24 * time.Hour,
		HitMessage:     true,
		Refresh:        defaultRefresh,
		History:        History{Retention: 30 * 24 * time.Hour, MaxBytes: 256 << 20},
		MaxConnections: 10_000,
		LoginTimeout:   30 * time.Second,
		Logger:         slog.Default(),
		Now:            time.Now,
	}
}

// complete gives their defaults to the limits that cannot be zero, and refuses negative ones.
func (c *Config) complete() error {
	defaults := DefaultConfig()
	c.MemoryBytes = cmp.Or(c.MemoryBytes, defaults.MemoryBytes)
	c.MaxConnections = cmp.Or(c.MaxConnections, defaults.MaxConnections)
	c.LoginTimeout = cmp.Or(c.LoginTimeout, defaults.LoginTimeout)
	c.Logger = cmp.Or(c.Logger, defaults.Logger)
	if c.Now == nil {
		c.Now = defaults.Now
	}
	if c.MemoryBytes < 0 || c.MaxConnections < 0 || c.LoginTimeout < 0 {
		return errors.New("MemoryBytes, MaxConnections and LoginTimeout cannot be negative")
	}
	return nil
}

// settings copies what the planner goes by, so that the caller cannot change it afterwards.
func (c *Config) settings() planner.Settings {
	own := func(caching Caching) planner.Caching {
		caching.Policy.ExcludedTables = slices.Clone(caching.Policy.ExcludedTables)
		return planner.Caching(caching)
	}
	settings := planner.Settings{
		Caching: own(c.Caching), Databases: map[string]planner.Caching{}, Observe: c.Observe,
		ExcludedLogins: slices.Clone(c.ExcludedLogins), ExcludedApplications: slices.Clone(c.ExcludedApplications),
	}
	for name, caching := range c.Databases {
		settings.Databases[name] = own(caching)
	}
	for _, policy := range c.Policies {
		settings.Policies = append(settings.Policies, policy.planned())
	}
	return settings
}

// Storage configures the tiers slower than memory.
type Storage struct {
	// DiskBytes bounds the results in the data folder. If it is zero, DiskShare of the
	// volume, from 0 to 1, does. With both at zero there is no disk tier.
	DiskBytes int64
	DiskShare float64
	// Redis is the URL that makes this proxy one of a fleet.
	Redis string
	// SecretFile holds the secret that results are sealed with. A fleet needs one; a single proxy can make its own.
	SecretFile string
}

func (c *Config) checkFleet() error {
	const unsafe = "--changes proxy sees only the writes that pass one node, so it cannot be used with --redis"
	switch {
	case c.Storage.Redis == "":
		return nil
	case c.Caching.Changes == invalidation.Proxy:
		return errors.New(unsafe)
	}
	for name, caching := range c.Databases {
		if caching.Changes == invalidation.Proxy {
			return fmt.Errorf("database %s: %s", name, unsafe)
		}
	}
	if c.Storage.SecretFile == "" {
		return errors.New("--redis needs --secret-file, with the same secret on every node; make one with: openssl rand -hex 32")
	}
	return nil
}
