package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// configFile gives flags their values from the --config file.
type configFile struct {
	path      string
	loaded    bool
	Settings  map[string]yaml.Node            `yaml:",inline"`
	Databases map[string]map[string]yaml.Node `yaml:"databases"`
}

// Validate implements kong.Resolver. The keys are checked when the file is read.
func (*configFile) Validate(*kong.Application) error { return nil }

// Resolve implements kong.Resolver, which is asked for each flag that the command line leaves out.
func (f *configFile) Resolve(command *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if err := f.load(command); err != nil {
		return nil, err
	}
	node, inFile := f.Settings[flag.Name]
	if !inFile || slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
		return nil, nil
	}
	return f.text(flag, node)
}

func (f *configFile) load(command *kong.Context) error {
	if f.loaded {
		return nil
	}
	f.loaded = true
	flags := flagsByName(command.Model.Node)
	if f.path, _ = command.FlagValue(flags["config"]).(string); f.path == "" {
		return nil
	}
	content, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	// Decode's own message for this would quote the file, which may hold a password.
	if len(document.Content) > 0 && document.Content[0].Kind == yaml.ScalarNode && document.Content[0].Value != "" {
		return fmt.Errorf("%s: expected lines of the form \"key: value\"", f.path)
	}
	if err := document.Decode(f); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return f.checkKeys(f.Settings, flags)
}

func (f *configFile) checkKeys(section map[string]yaml.Node, flags map[string]*kong.Flag) error {
	var problems []error
	for key, node := range section {
		if flags[key] == nil {
			problems = append(problems, fmt.Errorf("%s line %d: %q is not a setting that can stand here", f.path, node.Line, key))
		}
	}
	return errors.Join(problems...)
}

// text spells a value as the command line would.
func (f *configFile) text(flag *kong.Flag, node yaml.Node) (string, error) {
	var items []string
	var on bool
	switch {
	case flag.IsBool() && node.Decode(&on) == nil: // YAML's yes, no, on and off
		return fmt.Sprint(on), nil
	case node.Kind == yaml.ScalarNode:
		return node.Value, nil
	case flag.IsSlice() && node.Decode(&items) == nil:
		return kong.JoinEscaped(items, ','), nil
	}
	return "", fmt.Errorf("%s line %d: %s takes a single value", f.path, node.Line, flag.Name)
}

// perDatabase applies each section under "databases" to a copy of the general settings.
func (f *configFile) perDatabase(general cachingFlags) (map[string]cachingFlags, error) {
	all := map[string]cachingFlags{}
	for database, section := range f.Databases {
		own := general
		own.ExcludeTables = slices.Clone(general.ExcludeTables)
		parser, err := kong.New(&own, flagDefaults())
		if err != nil {
			return nil, err
		}
		flags := flagsByName(parser.Model.Node)
		if err := f.checkKeys(section, flags); err != nil {
			return nil, err
		}
		for key, node := range section {
			text, err := f.text(flags[key], node)
			if err != nil {
				return nil, err
			}
			if err := flags[key].Parse(kong.Scan().PushTyped(text, kong.FlagValueToken), flags[key].Target); err != nil {
				return nil, fmt.Errorf("%s line %d: %w", f.path, node.Line, err)
			}
		}
		all[strings.TrimSpace(database)] = own
	}
	return all, nil
}

// flagsByName includes every subcommand's flags, so that one file serves them all.
func flagsByName(node *kong.Node) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, child := range node.Children {
		for name, flag := range flagsByName(child) {
			flags[name] = flag
		}
	}
	for _, flag := range node.Flags {
		flags[flag.Name] = flag
	}
	return flags
}
