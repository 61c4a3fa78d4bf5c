package fleet

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// errURL repeats nothing of the URL, and nor do we pass on the library's errors: a
// password with a stray / or ? ends up in the parts that they quote.
var errURL = errors.New("the Redis URL is not of the form redis://[user:password@]host:port[/db], or rediss:// for TLS, " +
	"with ?master_name=NAME for Sentinel, ?cluster=true for Cluster and &addr=host:port for further servers; " +
	"check the options' names, and percent-encode any of / ? # % in the password")

// newClient does not connect. Every call's context bounds it, and nothing is tried twice.
func newClient(address string) (redis.UniversalClient, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" || u.Fragment != "" {
		return nil, errURL
	}
	query := u.Query()
	cluster := query.Has("addr")
	if query.Has("cluster") {
		if cluster, err = strconv.ParseBool(query.Get("cluster")); err != nil {
			return nil, errURL
		}
		query.Del("cluster")
		u.RawQuery = query.Encode()
	}
	switch {
	case query.Has("master_name"):
		if o, err := redis.ParseFailoverURL(u.String()); err == nil {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			// The library gives up on a silent Sentinel only if that times out before the call does.
			o.ReadTimeout, o.WriteTimeout = callTimeout/2, callTimeout
			o.Dialer = redis.NewDialer(&redis.Options{DialTimeout: callTimeout / 2, TLSConfig: o.TLSConfig})
			return redis.NewFailoverClient(o), nil
		}
	case cluster:
		if o, err := redis.ParseClusterURL(u.String()); err == nil {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			// A master that falls silent sends no redirect, so its successor is found only by asking for the
			// map of slots again. The library may ask the silent one first, with no limit but these.
			o.ClusterStateReloadInterval = beat
			o.DialTimeout, o.ReadTimeout, o.WriteTimeout = callTimeout, callTimeout, callTimeout
			return redis.NewClusterClient(o), nil
		}
	default:
		if o, err := redis.ParseURL(u.String()); err == nil {
			o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
			return redis.NewClient(o), nil
		}
	}
	return nil, errURL
}
