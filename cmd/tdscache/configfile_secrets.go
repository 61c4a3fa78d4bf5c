package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An origin is where a flag's value came from. Later ones override earlier ones.
type origin int

const (
	fromDefault origin = iota
	fromFile
	fromEnvironment
	fromCommandLine
)

func (f *configFile) origin(command *kong.Context, flag *kong.Flag) origin {
	_, inFile := f.settings[flag.Name]
	switch {
	case flag.Target.IsZero():
		return fromDefault
	case slices.ContainsFunc(command.Path, func(p *kong.Path) bool { return p.Flag == flag && !p.Resolved }):
		return fromCommandLine
	case inEnvironment(flag):
		return fromEnvironment
	case inFile:
		return fromFile
	}
	return fromDefault
}

// readSecrets gives each flag --NAME the content of --NAME-file. The two rank as one setting.
func (f *configFile) readSecrets(command *kong.Context) error {
	flags := command.Flags()
	for _, flag := range flags {
		at := slices.IndexFunc(flags, func(other *kong.Flag) bool { return other.Name == flag.Name+"-file" })
		if at < 0 {
			continue
		}
		switch direct, filed := f.origin(command, flag), f.origin(command, flags[at]); {
		case filed > direct:
			secret, err := readSecret(flags[at].Target.String())
			if err != nil {
				return fmt.Errorf("--%s: %w", flags[at].Name, err)
			}
			flag.Target.SetString(secret)
		case filed == direct && filed != fromDefault:
			return fmt.Errorf("give --%s or --%s, not both", flag.Name, flags[at].Name)
		case flag.Target.IsZero() && flag.Tag.Has("needed"):
			return fmt.Errorf("give --%s or --%s", flag.Name, flags[at].Name)
		}
	}
	return nil
}

func readSecret(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && holdsPassword.MatchString(path) {
		return "", errors.New("expected the name of a file, not a connection string")
	} else if err != nil {
		return "", err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	secret := strings.TrimRight(string(content), "\r\n")
	if secret == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return secret, nil
}
