package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// configFile gives flags their values from the --config file.
type configFile struct {
	path      string
	loaded    bool
	settings  section
	databases map[string]section
	policies  []filePolicy
}

// A section holds checked values by flag name, spelt as on the command line.
type section map[string]string

// Validate implements kong.Resolver. The file is checked when it is read.
func (*configFile) Validate(*kong.Application) error { return nil }

// Resolve implements kong.Resolver, which is asked for each flag that the command line leaves out.
func (f *configFile) Resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if text, inFile := f.settings[flag.Name]; inFile && !inEnvironment(flag) {
		return text, nil
	}
	return nil, nil
}

func inEnvironment(flag *kong.Flag) bool {
	return slices.ContainsFunc(flag.Envs, func(name string) bool {
		_, set := os.LookupEnv(name)
		return set
	})
}

// load checks the whole file, so that a mistake is found even where a flag overrides it.
func (f *configFile) load(command *kong.Context) error {
	if f.loaded {
		return nil
	}
	f.loaded = true
	flags := flagsByName(command.Model.Node)
	path, _ := command.FlagValue(flags["config"]).(string)
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	if err == nil {
		f.path, err = filepath.Abs(path)
	}
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	delete(flags, "config")
	delete(flags, "help")
	if err := f.read(content, flags); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (f *configFile) read(content []byte, flags map[string]*kong.Flag) error {
	entries, err := yamlDocument(content)
	if err != nil {
		return err
	}
	var general []yamlEntry
	for _, entry := range entries {
		switch entry.key {
		case "databases":
			err = f.readDatabases(entry.value)
		case "policies":
			err = f.readPolicies(entry.value)
		default:
			general = append(general, entry)
		}
		if err != nil {
			return err
		}
	}
	f.settings, err = f.readSection(general, flags, "a setting; the keys are databases, policies, and the flags' names without the leading --")
	return err
}

func (f *configFile) readDatabases(node *yaml.Node) error {
	databases, err := yamlEntries(node)
	if err != nil {
		return err
	}
	flags, err := flagsOf(&sectionFlags{})
	if err != nil {
		return err
	}
	expected := "one of a database's settings: " + strings.Join(slices.Sorted(maps.Keys(flags)), ", ")
	f.databases = map[string]section{}
	for _, database := range databases {
		if strings.Contains(database.key, "*") {
			return fmt.Errorf("line %d: a section names one database; for a pattern, use a policy", database.line)
		}
		entries, err := yamlEntries(database.value)
		if err != nil {
			return err
		}
		if f.databases[database.key], err = f.readSection(entries, flags, expected); err != nil {
			return err
		}
	}
	return nil
}

func (f *configFile) readSection(entries []yamlEntry, flags map[string]*kong.Flag, expected string) (section, error) {
	values := section{}
	for _, entry := range entries {
		flag := flags[entry.key]
		if flag == nil {
			return nil, fmt.Errorf("line %d: %s is not %s", entry.line, entry.safeKey(), expected)
		}
		text, err := flagText(flag, entry.value)
		if err == nil {
			err = setFlag(flag, text, reflect.New(flag.Target.Type()).Elem())
		}
		isPath := flag.PlaceHolder == "FILE" || flag.PlaceHolder == "DIR"
		if (err != nil || isPath) && holdsPassword.MatchString(text) {
			err = errors.New("a connection string does not belong here")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %s: %w", entry.line, entry.key, err)
		}
		if isPath && text != "" {
			text = f.locate(text)
		}
		values[entry.key] = text
	}
	return values, nil
}

// locate makes a path mean the same whichever folder the process starts in.
func (f *configFile) locate(path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
		return kong.ExpandPath(path)
	}
	return filepath.Join(filepath.Dir(f.path), path)
}

// flagText spells a value as the command line would.
func flagText(flag *kong.Flag, node *yaml.Node) (string, error) {
	if flag.IsSlice() && node.Kind == yaml.SequenceNode {
		items := make([]string, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = yamlScalar(item); err != nil {
				return "", err
			}
		}
		return kong.JoinEscaped(items, ','), nil
	}
	text, err := yamlScalar(node)
	if flag.IsBool() {
		text = cmp.Or(map[string]string{"on": "true", "off": "false"}[strings.ToLower(text)], text)
	}
	return text, err
}

func setFlag(flag *kong.Flag, text string, target reflect.Value) error {
	return flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(text, kong.FlagValueToken)}, target)
}

// flagsByName includes every subcommand's flags, so that one file serves them all.
func flagsByName(node *kong.Node) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, child := range node.Children {
		maps.Copy(flags, flagsByName(child))
	}
	for _, flag := range node.Flags {
		flags[flag.Name] = flag
	}
	return flags
}
