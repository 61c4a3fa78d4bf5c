// SQL Server's self-signed certificates can have negative serial numbers.
//go:debug x509negativeserial=1

// Command tdscache is a proxy that gives a SQL Server backend result set caching.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

type commandLine struct {
	Config string `placeholder:"FILE" help:"YAML file whose keys are the flags' names. Flags and the environment override it."`

	Demo    demoCommand    `cmd:"" help:"Run the proxy in front of an embedded sample warehouse."`
	Init    initCommand    `cmd:"" help:"Inspect a server, write a config file that suits it, and print what is left to do."`
	Serve   serveCommand   `cmd:"" help:"Run the proxy in front of a server."`
	Check   checkCommand   `cmd:"" help:"Show what can be cached on a server, how fresh it would be, and the grants still needed."`
	Track   trackCommand   `cmd:"" help:"Print the SQL that gives tables their own versions."`
	Explain explainCommand `cmd:"" help:"Say whether a query would be cached, and if not, why."`
	Cleanup cleanupCommand `cmd:"" help:"Remove unfinished, damaged and unused results from a data folder."`
	Service serviceCommand `cmd:"" help:"Run the proxy as a Windows service or a systemd unit."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

// invocation is what a subcommand is run with.
type invocation struct {
	ctx            context.Context
	stdout, stderr io.Writer
	newLog         func(slog.Leveler) slog.Handler
	level          slog.LevelVar
	hangups        chan os.Signal // asks for a reload

	// These are what parse was given, and what it found.
	args     []string
	options  []kong.Option
	file     *configFile
	values   settingValues
	mistakes []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets running requests finish. The second one kills.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "tdscache:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	in := &invocation{ctx: ctx, stdout: stdout, stderr: stderr, newLog: func(level slog.Leveler) slog.Handler {
		return slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level})
	}}
	command, err := in.parse(&commandLine{}, args, fromEnvars)
	if err != nil {
		return err
	}
	return command.Run(in)
}

var fromEnvars = kong.DefaultEnvars("TDSCACHE")

// parse fills line from the arguments, the config file and the files that hold secrets.
func (in *invocation) parse(line *commandLine, args []string, options ...kong.Option) (*kong.Context, error) {
	in.args, in.options, in.file = args, options, &configFile{}
	parser, err := kong.New(line, append(options,
		kong.Name("tdscache"),
		kong.Description("Result set caching for any server that speaks SQL Server's protocol."),
		kong.Writers(in.stdout, in.stderr),
		kong.WithBeforeResolve(in.file.load),
		kong.Resolvers(in.file),
		flagDefaults(),
	)...)
	if err != nil {
		return nil, err
	}
	command, err := parser.Parse(shieldQuery(args))
	if err == nil {
		err = in.file.readSecrets(command)
	}
	if err != nil {
		return nil, fmt.Errorf("%s (see tdscache --help)", withoutSecrets(err.Error(), args))
	}
	in.values, in.mistakes = valuesOf(command, in.file), mistakesIn(command, in.file)
	return command, nil
}

var holdsPassword = regexp.MustCompile(`(?i)://.*@|(password|pwd)\s*=`)

// withoutSecrets hides a connection string that a usage error repeats, as when --backend was left out.
func withoutSecrets(message string, args []string) string {
	for _, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(name, "--") {
			arg = value
		}
		if holdsPassword.MatchString(arg) {
			message = strings.NewReplacer(arg, "<connection string>", strconv.Quote(arg), "<connection string>").Replace(message)
		}
	}
	return message
}
