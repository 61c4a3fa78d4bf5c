package main

import (
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/admin"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/proxy"
)

type initCommand struct {
	Backend          backendFlag `embed:""`
	Stream           streamFlag  `embed:""`
	RefreshLogin     string      `placeholder:"DSN" help:"A connection string with SELECT, under which queries are run again after a load. Default: --backend, if it may read the tables."`
	RefreshLoginFile string      `placeholder:"FILE" help:"A file that holds --refresh-login."`
	Database         []string    `placeholder:"NAME" help:"The databases to cache. Default: the connection string's, or else all."`
	Watch            duration    `default:"2s" help:"How long to watch the tables, to see how often they are written."`
	Listen           string      `default:"127.0.0.1:14330" help:"Where clients will connect."`
	DataDir          string      `placeholder:"DIR" help:"The proxy's data folder. Default: tdscache-data beside the config file."`
	Folder           string      `arg:"" optional:"" help:"Where to write tdscache.yaml. Default: the current folder."`
}

func (c *initCommand) Run(in *invocation) error {
	backend, err := c.Backend.parse()
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if c.DataDir != "" { // In the file, a relative path would start at the file's folder.
		if c.DataDir, err = filepath.Abs(c.DataDir); err != nil {
			return err
		}
	}
	for _, mistake := range in.mistakes {
		fmt.Fprintln(in.stdout, "Warning:", mistake)
	}
	caching := planner.Caching(proxy.DefaultConfig().Caching)
	caching.Policy.Rules = eligibility.Extended
	return admin.Init(in.ctx, backend, admin.InitOptions{
		Folder: c.Folder, Backend: c.Backend.Backend, ChangeStream: c.Stream.ChangeStream, RefreshLogin: c.RefreshLogin,
		Databases: c.Database, Caching: caching, Listen: c.Listen, ClientAddress: host + "," + port, DataDir: c.DataDir, Watch: time.Duration(c.Watch),
	}, in.stdout)
}
