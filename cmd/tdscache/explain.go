package main

import (
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tdscache/tdscache/internal/operator/admin"
)

type explainCommand struct {
	Backend     backendFlag  `embed:""`
	Stream      streamFlag   `embed:""`
	Database    string       `placeholder:"NAME" help:"Where the query would run. Default: the connection string's database."`
	Parameters  string       `placeholder:"TEXT" help:"The declarations of its parameters, such as '@p1 int, @p2 date'."`
	Login       string       `placeholder:"NAME" help:"The login that policies are matched with. Names still resolve as they do for the monitor."`
	Application string       `placeholder:"NAME" help:"The application name that policies are matched with."`
	DataDir     string       `placeholder:"DIR" help:"The proxy's data folder, for what check --prove has recorded. Default: tdscache in the user's configuration folder."`
	JSON        bool         `help:"Print JSON."`
	Caching     cachingFlags `embed:""`
	Query       string       `arg:"" help:"The T-SQL text, or - to read it from standard input. It is not run."`
}

func (c *explainCommand) Run(in *invocation) error {
	backend, err := c.Backend.parse()
	if err != nil {
		return err
	}
	text, err := c.text()
	if err != nil {
		return err
	}
	described, err := in.describedProxy(c.Caching, c.Stream, c.DataDir)
	if err != nil {
		return err
	}
	return admin.Explain(in.ctx, backend, admin.ExplainOptions{
		Text: text, Parameters: c.Parameters, Database: strings.TrimSpace(c.Database), Proxy: described, JSON: c.JSON,
		Login: strings.TrimSpace(c.Login), Application: strings.TrimSpace(c.Application),
	}, in.stdout)
}

func (c *explainCommand) text() (string, error) {
	var source io.Reader = strings.NewReader(c.Query)
	if c.Query == "-" {
		source = os.Stdin
	}
	content, err := io.ReadAll(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	if err == nil && strings.TrimSpace(string(content)) == "" {
		err = errors.New("the query is empty")
	}
	return string(content), err
}

var leadingComment = regexp.MustCompile(`^--[^=]*\n`)

// shieldQuery keeps a query that starts with a comment from being read as a flag,
// with a byte-order mark that text drops.
func shieldQuery(args []string) []string {
	args = slices.Clone(args)
	if i := slices.IndexFunc(args, leadingComment.MatchString); i >= 0 {
		args[i] = "\uFEFF" + args[i]
	}
	return args
}
