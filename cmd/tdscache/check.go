package main

import (
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/operator/admin"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/proxy"
)

type checkCommand struct {
	Backend  backendFlag  `embed:""`
	Stream   streamFlag   `embed:""`
	Database []string     `placeholder:"NAME" help:"The databases to check. Default: all."`
	Prove    bool         `help:"Change a scratch table in every way, and report what each change source notices."`
	Watch    duration     `default:"2s" help:"How long to watch the tokens, to see how often they move."`
	Listen   string       `default:"127.0.0.1:14330" help:"Where the proxy listens, for the setspn line."`
	DataDir  string       `placeholder:"DIR" help:"The proxy's data folder, where --prove records its result. Default: tdscache in the user's configuration folder."`
	JSON     bool         `help:"Print JSON."`
	Caching  cachingFlags `embed:""`

	Refresh refreshLoginFlags `embed:""`
}

func (c *checkCommand) Run(in *invocation) error {
	backend, err := c.Backend.parse()
	if err != nil {
		return err
	}
	described, err := in.describedProxy(c.Caching, c.Stream, c.DataDir)
	if err != nil {
		return err
	}
	refreshLogin, err := c.Refresh.toCheck(backend)
	if err != nil {
		return err
	}
	return admin.Check(in.ctx, backend, admin.CheckOptions{
		Databases: c.Database, Proxy: described, Listen: c.Listen, Watch: time.Duration(c.Watch), Prove: c.Prove, JSON: c.JSON, Mistakes: in.mistakes,
		RefreshLogin: refreshLogin,
	}, in.stdout)
}

// describedProxy returns the proxy that these flags and the config file would start.
func (in *invocation) describedProxy(general cachingFlags, stream streamFlag, dataDir string) (admin.Proxy, error) {
	folder := proxyFlags{DataDir: dataDir}
	_ = folder.defaultDataDir("") // Without a folder, no proof is recorded or found.
	var config proxy.Config
	err := in.file.describeCaching(&config, general)
	config.ExcludedLogins = kong.SplitEscaped(in.file.setting("exclude-logins"), ',')
	return admin.Proxy{Settings: plannerSettings(config), ChangeStream: stream.ChangeStream, DataDir: folder.DataDir}, err
}

func plannerSettings(config proxy.Config) planner.Settings {
	settings := planner.Settings{Caching: planner.Caching(config.Caching), Databases: map[string]planner.Caching{}, ExcludedLogins: config.ExcludedLogins}
	for name, caching := range config.Databases {
		settings.Databases[name] = planner.Caching(caching)
	}
	for _, p := range config.Policies {
		settings.Policies = append(settings.Policies, planner.Policy{
			Name: p.Name, NoCache: p.Cache != nil && !*p.Cache, Adjust: func(c *planner.Caching) { p.Adjust((*proxy.Caching)(c)) },
			Applications: p.Applications, Logins: p.Logins, Databases: p.Databases, Tables: p.Tables, Labels: p.Labels, QueryHashes: p.QueryHashes,
		})
	}
	return settings
}

func (f backendFlag) parse() (dsn.Backend, error) {
	backend, err := dsn.Parse(f.Backend)
	if err != nil {
		return backend, fmt.Errorf("--backend: %w", err)
	}
	return backend, nil
}
