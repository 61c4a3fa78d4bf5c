package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/proxy"
)

// A filePolicy is a checked item of the file's "policies".
type filePolicy struct {
	name     string
	patterns map[string][]string // by matcher
	settings section
}

var matchers = []string{"application", "login", "database", "table", "label", "query-hash"}

// databaseOnly are the caching settings that cannot vary by query, since all readers share a database's probes.
var databaseOnly = []string{"changes", "trust-version-table"}

// maxPolicyName is the size of the history's column.
const maxPolicyName = 128

func (f *configFile) readPolicies(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode && node.ShortTag() != "!!null" {
		return fmt.Errorf(`line %d: policies is a list; start each policy with "- "`, node.Line)
	}
	catchAll := 0
	for i, item := range node.Content {
		policy, err := f.readPolicy(item)
		switch {
		case err != nil:
			return err
		case catchAll > 0:
			return fmt.Errorf("line %d: this policy can never apply, because the one on line %d matches every query", item.Line, catchAll)
		case len(policy.patterns) == 0:
			catchAll = item.Line
		}
		if policy.name == "" {
			policy.name = fmt.Sprint("policy ", i+1)
		}
		f.policies = append(f.policies, policy)
	}
	return nil
}

func (f *configFile) readPolicy(node *yaml.Node) (filePolicy, error) {
	policy := filePolicy{patterns: map[string][]string{}}
	entries, err := yamlEntries(node)
	if err != nil {
		return policy, err
	}
	var settings []yamlEntry
	for _, entry := range entries {
		switch {
		case entry.key == "name":
			policy.name, err = readPolicyName(entry.value)
		case slices.Contains(matchers, entry.key):
			policy.patterns[entry.key], err = readPatterns(entry.key, entry.value)
		case slices.Contains(databaseOnly, entry.key):
			err = errors.New("this cannot vary by query; set it in the database's section, under databases")
		default:
			settings = append(settings, entry)
		}
		if err != nil {
			return policy, fmt.Errorf("line %d: %s: %w", entry.line, entry.key, err)
		}
	}
	// A stray dash parts the matchers from their settings, which would then hold for every query.
	if len(settings) == 0 {
		return policy, fmt.Errorf(`line %d: this policy sets nothing; only its first line takes a "- ". To keep the database's settings, add "cache: true"`, node.Line)
	}
	flags, err := flagsOf(&sectionFlags{})
	if err != nil {
		return policy, err
	}
	for _, key := range databaseOnly {
		delete(flags, key)
	}
	keys := slices.Concat([]string{"name"}, matchers, slices.Sorted(maps.Keys(flags)))
	policy.settings, err = f.readSection(settings, flags, "one of a policy's keys: "+strings.Join(keys, ", "))
	return policy, err
}

func readPolicyName(node *yaml.Node) (string, error) {
	name, err := yamlScalar(node)
	if name = strings.TrimSpace(name); len(name) > maxPolicyName {
		return "", fmt.Errorf("a name has at most %d bytes", maxPolicyName)
	}
	return name, err
}

// readPatterns takes one pattern or a list. Names may also be parted by commas, as in a flag's list.
func readPatterns(matcher string, node *yaml.Node) (patterns []string, err error) {
	items, isList := []*yaml.Node{node}, node.Kind == yaml.SequenceNode
	if isList {
		items = node.Content
	}
	for _, item := range items {
		text, err := yamlScalar(item)
		switch {
		case err != nil:
			return nil, err
		case isList:
			patterns = append(patterns, text)
		case strings.Contains(text, ",") && (matcher == "application" || matcher == "label"):
			return nil, errors.New("a comma may be part of the text, so write [a, b] for two patterns, or ['a, b'] for one")
		default:
			patterns = strings.Split(text, ",")
		}
	}
	for i := range patterns {
		patterns[i] = strings.TrimSpace(patterns[i])
		if err := checkPattern(matcher, patterns[i]); err != nil {
			return nil, err
		}
		// A name copied from a web page can have no-break spaces that the real one lacks.
		if plain := strings.ReplaceAll(patterns[i], "\u00a0", " "); plain != patterns[i] {
			patterns = append(patterns, plain)
		}
	}
	if len(patterns) == 0 {
		return nil, errNoPattern
	}
	return patterns, nil
}

var (
	errNoPattern = errors.New("a pattern is missing; to match anything, leave the key out")
	hashPattern  = regexp.MustCompile(`(?i)^(0x)?([0-9a-f]{16}|[0-9a-f]*\*[0-9a-f*]*)$`)
	quotedPart   = regexp.MustCompile(`\[[^]]*]|"[^"]*"`)
)

// checkPattern refuses what would match nothing, and so leave a policy unused without a word.
func checkPattern(matcher, pattern string) error {
	switch {
	case pattern == "":
		return errNoPattern
	case strings.HasPrefix(pattern, "%") || strings.HasSuffix(pattern, "%"):
		return errors.New("the wildcard is *, which also matches a %")
	case strings.IndexAny(pattern, "‘’“”„") == 0:
		return errors.New("typographic quotes would be part of the pattern; use ' or none")
	case matcher == "query-hash" && !hashPattern.MatchString(pattern):
		return errors.New("expected a query_hash from the history: 0x and 16 hexadecimal digits")
	case matcher == "table" && strings.Count(quotedPart.ReplaceAllString(pattern, ""), ".") > 1:
		return errors.New("expected table or schema.table; give the database its own key")
	}
	return nil
}

// policiesWithSwitches adds a policy for each section's "cache". Off comes first, so that nothing
// overrides it. On comes last, where it hides no other policy, and has no name to show in the history.
func (f *configFile) policiesWithSwitches() []filePolicy {
	var off, on []filePolicy
	for _, database := range slices.Sorted(maps.Keys(f.databases)) {
		text, given := f.databases[database]["cache"]
		if !given {
			continue
		}
		names := slices.Compact([]string{database, tsql.BabelfishName(database)})
		policy := filePolicy{patterns: map[string][]string{"database": names}, settings: section{"cache": text}}
		if *policy.settings.cache() {
			on = append(on, policy)
		} else {
			policy.name = "section " + database
			off = append(off, policy)
		}
	}
	return slices.Concat(off, f.policies, on)
}

// cache returns the value of "cache", or nil if it is left out.
func (s section) cache() *bool {
	text, given := s["cache"]
	if !given {
		return nil
	}
	return new(slices.Contains([]string{"true", "yes", "1"}, strings.ToLower(text)))
}

func (p filePolicy) config() (proxy.Policy, error) {
	adjust, err := p.settings.adjustment()
	return proxy.Policy{
		Name: p.name, Cache: p.settings.cache(), Adjust: adjust,
		Applications: p.patterns["application"], Logins: p.patterns["login"], Databases: p.patterns["database"],
		Tables: p.patterns["table"], Labels: p.patterns["label"], QueryHashes: p.patterns["query-hash"],
	}, err
}
