package testbed

import (
	"maps"
	"net/url"
)

// Target says where and as whom to connect.
type Target struct {
	Addr, User, Password string
	// Params are those of go-mssqldb's URL, in lower case.
	Params url.Values
}

// Option changes a Target. Proxy.Through and Shim.Route are options too.
type Option func(*Target)

// With sets a parameter of the connection string.
func With(name, value string) Option {
	return func(target *Target) { target.Params.Set(name, value) }
}

// As logs in as someone other than the administrator.
func As(login Login) Option {
	return func(target *Target) { target.User, target.Password = login.Name, login.Password }
}

// All applies several options in order, skipping nil ones.
func All(options ...Option) Option {
	return func(target *Target) {
		for _, option := range options {
			if option != nil {
				option(target)
			}
		}
	}
}

// Target is the administrator's, in the test's database, after the options.
func (b *Backend) Target(options ...Option) Target {
	target := b.admin
	target.Params = maps.Clone(target.Params)
	target.Params.Set("database", b.Database)
	All(options...)(&target)
	return target
}

// DSN spells Target as a URL.
func (b *Backend) DSN(options ...Option) string {
	target := b.Target(options...)
	dsn := url.URL{Scheme: "sqlserver", Host: target.Addr, User: url.UserPassword(target.User, target.Password), RawQuery: target.Params.Encode()}
	return dsn.String()
}
