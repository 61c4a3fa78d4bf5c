package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"

	"github.com/kardianos/service"

	"github.com/tdscache/tdscache/proxy"
)

const (
	windowsPlatform = "windows-service"
	systemdPlatform = "linux-systemd"
)

type serviceCommand struct {
	Install   installCommand    `cmd:"" help:"Register a service that runs serve with the --config file."`
	Uninstall uninstallCommand  `cmd:"" help:"Stop and remove the service. Its data folder is kept."`
	Run       serviceRunCommand `cmd:"" hidden:"" help:"What the service manager starts."`
}

type serviceNameFlag struct {
	ServiceName serviceName `default:"tdscache" placeholder:"NAME" help:"The service's name. Default: tdscache."`
}

type serviceName string

var validServiceName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,79}$`)

func (n *serviceName) UnmarshalText(text []byte) error {
	if *n = serviceName(text); !validServiceName.Match(text) {
		return fmt.Errorf("%q is not a service name; use up to 80 letters, digits, dots, hyphens and underscores", text)
	}
	return nil
}

type installCommand struct {
	Name                serviceNameFlag `embed:""`
	ServiceAccount      string          `placeholder:"ACCOUNT" help:"Who the service runs as. Default: LocalSystem or root."`
	ServicePassword     string          `placeholder:"TEXT" help:"The Windows account's password. Only the service manager keeps it."`
	ServicePasswordFile string          `placeholder:"FILE" help:"A file that holds --service-password."`
}

func (c *installCommand) Run(in *invocation) error {
	if in.file.path == "" {
		return errors.New("give --config: a service takes its settings from a file, so that its command line holds no secret")
	}
	if err := rehearse(in.ctx, in.file.path); err != nil {
		return fmt.Errorf("the service could not start with this file: %w", err)
	}
	definition, err := c.definition(service.Platform(), in.file.path)
	if err != nil {
		return err
	}
	managed, err := service.New(nil, definition)
	if err == nil {
		err = managed.Install()
	}
	if err != nil {
		return fmt.Errorf("install the service %s, as Administrator or root: %w", definition.Name, err)
	}
	starter := map[string]string{windowsPlatform: "sc.exe", systemdPlatform: "systemctl"}[service.Platform()]
	_, err = fmt.Fprintf(in.stdout, "Installed. It starts with the machine, or now with: %s start %s\n", starter, definition.Name)
	return err
}

// systemdUnit replaces the library's, which waits two minutes before a restart and does not wait for the network.
// The proxy bounds its own shutdown.
const systemdUnit = `[Unit]
Description={{Description}}
Wants=network-online.target
After=network-online.target

[Service]
ExecStart={{Path | cmd}}{{range Arguments}} {{. | cmd}}{{end}}
ExecReload=/bin/kill -HUP $MAINPID
{{if UserName}}User={{UserName}}
{{end}}Restart=on-failure
RestartSec=5
TimeoutStopSec=infinity
LimitNOFILE=65536
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
`

func (c *installCommand) definition(platform, configPath string) (*service.Config, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	name := string(c.Name.ServiceName)
	definition := &service.Config{
		Name: name, DisplayName: name, Description: "Result set cache for SQL Server", UserName: c.ServiceAccount,
		Executable: executable, Arguments: []string{"service", "run", name, configPath},
	}
	switch platform {
	case windowsPlatform:
		definition.Option = service.KeyValue{"Password": c.ServicePassword, "OnFailure": "restart", "OnFailureDelayDuration": "5s"}
	case systemdPlatform:
		definition.Option = service.KeyValue{"SystemdScript": systemdUnit}
		if c.ServicePassword != "" {
			return nil, errors.New("--service-password is for Windows; systemd needs only --service-account")
		}
		for _, text := range []string{executable, configPath, c.ServiceAccount} {
			if strings.ContainsAny(text, "%$\\\r\n") {
				return nil, fmt.Errorf(`systemd would misread %q, which holds a %%, $, \ or line break`, text)
			}
		}
	default:
		return nil, errors.New("a service needs Windows or systemd; elsewhere, have your supervisor run: tdscache serve --config " + configPath)
	}
	return definition, nil
}

// serviceSettings reads the file alone, since a service has neither the installer's flags nor its environment.
func serviceSettings(in *invocation, configPath string) (*serveCommand, error) {
	var line commandLine
	if _, err := in.parse(&line, []string{"serve", "--config", configPath}); err != nil {
		return nil, err
	}
	if line.Serve.Proxy.DataDir == "" {
		return nil, fmt.Errorf("%s: a service needs data-dir, since the default folder depends on the account", configPath)
	}
	return &line.Serve, nil
}

// rehearse builds the proxy that the file describes. It leaves its ports and data folder
// alone: a running proxy may hold them, and the folder must come to belong to the service's account.
func rehearse(ctx context.Context, configPath string) error {
	in := &invocation{ctx: ctx, newLog: func(slog.Leveler) slog.Handler { return slog.DiscardHandler }}
	serve, err := serviceSettings(in, configPath)
	if err != nil {
		return err
	}
	if err := rehearseListening(serve.Proxy); err != nil {
		return err
	}
	config, err := serve.Proxy.config(in, serve.Backend.Backend)
	if err != nil {
		return err
	}
	if config.DataDir, err = os.MkdirTemp("", "tdscache"); err != nil {
		return err
	}
	defer os.RemoveAll(config.DataDir)
	server, err := proxy.New(config)
	if err != nil {
		return err
	}
	return server.Shutdown(ctx)
}

func rehearseListening(flags proxyFlags) error {
	for _, address := range []*string{&flags.Listen, &flags.HTTP} {
		if *address == "" {
			continue
		}
		resolved, err := net.ResolveTCPAddr("tcp", *address)
		if err != nil {
			return fmt.Errorf("listen or http: %w", err)
		}
		resolved.Port = 0
		*address = resolved.String()
	}
	ports, err := flags.listen()
	if err == nil {
		ports.close()
	}
	return err
}

type uninstallCommand struct {
	Name serviceNameFlag `embed:""`
}

func (c *uninstallCommand) Run(in *invocation) error {
	name := string(c.Name.ServiceName)
	managed, err := service.New(nil, &service.Config{Name: name})
	if err == nil {
		err = uninstall(managed)
	}
	if err != nil {
		return fmt.Errorf("uninstall the service %s: %w", name, err)
	}
	_, err = fmt.Fprintf(in.stdout, "Uninstalled %s. Its data folder is kept.\n", name)
	return err
}

// uninstall stops the service first, since both managers would leave its process running.
func uninstall(managed service.Service) error {
	status, err := managed.Status()
	if errors.Is(err, service.ErrNotInstalled) {
		return err
	}
	if status == service.StatusRunning {
		if err := managed.Stop(); err != nil {
			return err
		}
	}
	return managed.Uninstall()
}
