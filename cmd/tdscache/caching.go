package main

import (
	"maps"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/proxy"
)

// setters says where each flag's value goes, by the flag's name, so that a section or a policy can set only some.
func (f *cachingFlags) setters() map[string]func(*proxy.Caching) {
	return map[string]func(*proxy.Caching){
		"rules":                 func(c *proxy.Caching) { c.Policy.Rules = eligibility.RuleSet(f.Rules) },
		"min-table-rows":        func(c *proxy.Caching) { c.Policy.MinTableRows = int64(f.MinTableRows) },
		"max-result-rows":       func(c *proxy.Caching) { c.Policy.MaxResultRows = int64(f.MaxResultRows) },
		"max-result-size":       func(c *proxy.Caching) { c.Policy.MaxResultBytes = int64(f.MaxResultSize) },
		"min-duration":          func(c *proxy.Caching) { c.Policy.MinDuration = time.Duration(f.MinDuration) },
		"changes":               func(c *proxy.Caching) { c.Changes = f.Changes },
		"trust-version-table":   func(c *proxy.Caching) { c.TrustVersionTable = f.TrustVersionTable },
		"max-staleness":         func(c *proxy.Caching) { c.MaxStaleness = time.Duration(f.MaxStaleness) },
		"max-comment-staleness": func(c *proxy.Caching) { c.StalenessCap = time.Duration(f.MaxCommentStaleness) },
		"ttl":                   func(c *proxy.Caching) { c.TTL = time.Duration(f.TTL) },
		"verify":                func(c *proxy.Caching) { c.Verify = float64(f.Verify) },
		"allow-audited":         func(c *proxy.Caching) { c.Policy.AllowAudited = f.AllowAudited },
		"exclude-tables": func(c *proxy.Caching) {
			c.Policy.ExcludedTables = slices.Concat(c.Policy.ExcludedTables, f.ExcludeTables)
		},
	}
}

func (f *cachingFlags) config() (caching proxy.Caching) {
	for _, set := range f.setters() {
		set(&caching)
	}
	return caching
}

// adjustment returns what a section does to the settings that it inherits. Lists add up.
func (s section) adjustment() (func(*proxy.Caching), error) {
	var own cachingFlags
	flags, err := flagsOf(&own)
	if err != nil {
		return nil, err
	}
	setters := own.setters()
	maps.DeleteFunc(setters, func(key string, _ func(*proxy.Caching)) bool { _, given := s[key]; return !given })
	for key := range setters {
		if err := setFlag(flags[key], s[key], flags[key].Target); err != nil {
			return nil, err
		}
	}
	return func(c *proxy.Caching) {
		for _, set := range setters {
			set(c)
		}
	}, nil
}

// describeCaching gives a config the general settings, and the file's sections and policies.
func (f *configFile) describeCaching(config *proxy.Config, general cachingFlags) error {
	config.Caching, config.Databases = general.config(), map[string]proxy.Caching{}
	for database, values := range f.databases {
		adjust, err := values.adjustment()
		if err != nil {
			return err
		}
		own := config.Caching
		adjust(&own)
		config.Databases[database] = own
	}
	for _, policy := range f.policiesWithSwitches() {
		described, err := policy.config()
		if err != nil {
			return err
		}
		config.Policies = append(config.Policies, described)
	}
	return nil
}

// sectionFlags are the keys of a database's section.
type sectionFlags struct {
	Caching cachingFlags `embed:""`
	Cache   bool
}

func flagsOf[T cachingFlags | sectionFlags](target *T) (map[string]*kong.Flag, error) {
	parser, err := kong.New(target, flagDefaults(), kong.NoDefaultHelp())
	if err != nil {
		return nil, err
	}
	return flagsByName(parser.Model.Node), nil
}
