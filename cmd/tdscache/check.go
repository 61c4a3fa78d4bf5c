package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/operator/admin"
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
}

func (c *checkCommand) Run(in *invocation) error {
	backend, err := c.Backend.parse()
	if err != nil {
		return err
	}
	settings, err := in.settings(c.Caching, c.DataDir)
	if err != nil {
		return err
	}
	return admin.Check(in.ctx, backend, admin.CheckOptions{
		Databases: c.Database, Settings: settings, Listen: c.Listen, Watch: time.Duration(c.Watch), Prove: c.Prove, JSON: c.JSON,
		ChangeStream: c.Stream.ChangeStream,
	}, in.stdout)
}

// settings returns each database's: its section of the config file, or else the general ones.
func (in *invocation) settings(general cachingFlags, dataDir string) (func(database string) admin.Settings, error) {
	folder := proxyFlags{DataDir: dataDir}
	_ = folder.defaultDataDir("") // without a folder, no proof is recorded or found
	sections, err := in.file.perDatabase(general)
	return func(database string) admin.Settings {
		flags := general
		for name, section := range sections {
			if strings.EqualFold(name, database) {
				flags = section
			}
		}
		caching := flags.config()
		return admin.Settings{
			Policy: caching.Policy, Changes: caching.Changes, MaxStaleness: caching.MaxStaleness, TTL: caching.TTL,
			TrustVersionTable: caching.TrustVersionTable, DataDir: folder.DataDir,
		}
	}, err
}

func (f backendFlag) parse() (dsn.Backend, error) {
	backend, err := dsn.Parse(f.Backend)
	if err != nil {
		return backend, fmt.Errorf("--backend: %w", err)
	}
	return backend, nil
}
