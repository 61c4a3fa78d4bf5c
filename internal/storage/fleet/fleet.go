// Package fleet joins the proxies of one backend through Redis: shared results,
// leases on fills, settings, and questions that every node answers. Nothing in
// Redis is trusted, and nothing is kept only there.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tdscache/tdscache/internal/storage/seal"
)

const (
	// requestTimeout bounds a call that a query waits for, and callTimeout any other.
	requestTimeout = 250 * time.Millisecond
	callTimeout    = time.Second
	// beat is how often a node shows that it is alive, and compares its settings with those in Redis.
	beat = time.Second
	// calm is the time without a trouble after which it is worth another warning.
	calm = time.Minute

	formatPrefix = "tdscache:1:"
)

// Options configure a Fleet.
type Options struct {
	URL string
	// Backend is the server's address, spelt alike on every node.
	Backend    string
	Key        *seal.Key
	Node       string
	IdleExpiry time.Duration // zero: never
	Settings   Settings
	Logger     *slog.Logger
}

// Fleet is one node's membership. Its methods are safe for concurrent use.
type Fleet struct {
	options Options
	client  redis.UniversalClient
	id      string // of this run
	// prefix starts every key. It depends on the secret, so nodes that cannot read each other do not overwrite each other.
	prefix string
	// everyone is the channel of all of the backend's nodes. It does not, so they notice each other.
	everyone string

	// down is the breaker: a failed call opens it, and a beat closes it, so that no query pays for finding out.
	down       atomic.Bool
	warnedDown atomic.Bool
	largest    atomic.Int64 // the most bytes in one result
	troubles   sync.Map     // time.Time of the last occurrence, by warning
	answerers  map[string]Answerer
	peers      peers

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New checks the URL, and contacts nobody until Join.
func New(options Options) (*Fleet, error) {
	client, err := newClient(options.URL)
	if err != nil {
		return nil, err
	}
	backend := sha256.Sum256([]byte(options.Backend))
	f := &Fleet{
		options: options, client: client, id: rand.Text(),
		prefix: formatPrefix + options.Key.Name("prefix")[:16] + ":", everyone: fmt.Sprintf("%s%x", formatPrefix, backend[:8]),
		peers: peers{known: map[string]*peer{}, open: map[string]chan message{}},
	}
	f.answerers = map[string]Answerer{settingsTopic: f.takeSettings}
	f.largest.Store(largestResult)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f, nil
}

// Join returns once this node has the fleet's settings, or knows that Redis is down.
func (f *Fleet) Join() {
	subscribed := make(chan struct{})
	f.running.Go(func() { f.listen(sync.OnceFunc(func() { close(subscribed) })) })
	<-subscribed
	if !f.down.Load() {
		f.heartbeat()
	}
	f.running.Go(func() {
		for f.pause(beat) {
			f.heartbeat()
		}
	})
}

// pause reports whether the node is still in the fleet afterwards.
func (f *Fleet) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-f.ctx.Done():
		return false
	}
}

func (f *Fleet) heartbeat() {
	err := f.try(callTimeout, func(ctx context.Context) error {
		// A user who may not publish still gets the settings this way.
		refused := f.send(ctx, f.everyone, message{Kind: alive})
		if unreachable(refused) {
			return refused
		}
		f.measure(ctx)
		return cmp.Or(f.reconcile(ctx), refused)
	})
	if !unreachable(err) {
		f.recovered()
	}
}

func (f *Fleet) recovered() {
	if f.down.CompareAndSwap(true, false) && f.warnedDown.Swap(false) {
		f.options.Logger.Info("Redis answers again")
	}
}

// Close takes leave of the other nodes, so that they do not wait for this one.
func (f *Fleet) Close() {
	_ = f.do(requestTimeout, func(ctx context.Context) error { return f.send(ctx, f.everyone, message{Kind: leaving}) })
	f.cancel()
	f.client.Close()
	f.running.Wait()
}

// Up reports whether Redis is in use.
func (f *Fleet) Up() bool { return !f.down.Load() }

var errDown = errors.New("the connection to Redis is down")

// do is try behind the breaker.
func (f *Fleet) do(limit time.Duration, call func(context.Context) error) error {
	if f.down.Load() {
		return errDown
	}
	return f.try(limit, call)
}

// try bounds a call, and reports its failure.
func (f *Fleet) try(limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(f.ctx, limit)
	defer cancel()
	err := call(ctx)
	switch {
	case err == nil || errors.Is(err, redis.Nil) || f.ctx.Err() != nil:
	case !unreachable(err):
		f.warn("Redis refuses a command; this node shares less with the others", err)
	case !f.down.Swap(true):
		f.warnedDown.Store(f.warn("Redis cannot be reached; this node works alone until it can", err))
	}
	return err
}

// unreachable is false for an error that Redis itself sent, such as being out of memory, unless it then serves nothing at all.
func unreachable(err error) bool {
	_, sent := errors.AsType[redis.Error](err)
	return err != nil && (!sent || redis.IsAuthError(err) || redis.IsLoadingError(err) || redis.IsClusterDownError(err))
}

// warn logs once for a spell of one trouble, and reports whether this was the time.
func (f *Fleet) warn(trouble string, err error) bool {
	last, known := f.troubles.Swap(trouble, time.Now())
	fresh := !known || time.Since(last.(time.Time)) > calm
	if fresh {
		f.options.Logger.Warn(trouble, "error", err)
	}
	return fresh
}

// open returns nil for what does not open.
func (f *Fleet) open(label string, sealed []byte) []byte {
	plain, err := f.options.Key.Open(label, sealed)
	if err != nil {
		f.warn("something in Redis cannot be read, and is ignored; every node needs the same --secret-file", err)
	}
	return plain
}
