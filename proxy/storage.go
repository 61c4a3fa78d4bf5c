package proxy

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/disk"
	"github.com/tdscache/tdscache/internal/fleet"
	"github.com/tdscache/tdscache/internal/seal"
	"github.com/tdscache/tdscache/internal/tiers"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
)

// Storage configures the tiers beneath memory.
type Storage struct {
	// DiskBytes bounds the results in the data folder. If it is zero, DiskShare of the
	// volume, from 0 to 1, does. With both at zero there is no disk tier.
	DiskBytes int64
	DiskShare float64
	// Redis is the URL that makes this proxy one of a fleet.
	Redis string
	// SecretFile holds the secret that results are sealed with. A fleet needs one; a single proxy can make its own.
	SecretFile string
}

// storage is what a Server keeps outside its process.
type storage struct {
	lock  io.Closer
	key   *seal.Key
	lower *tiers.Tiers
	fleet *fleet.Fleet // nil without Redis
}

func (c *Config) checkFleet() error {
	const unsafe = "--changes proxy sees only the writes that pass one node, so it cannot be used with --redis"
	switch {
	case c.Storage.Redis == "":
		return nil
	case c.Caching.Changes == invalidation.Proxy:
		return errors.New(unsafe)
	}
	for name, caching := range c.Databases {
		if caching.Changes == invalidation.Proxy {
			return fmt.Errorf("database %s: %s", name, unsafe)
		}
	}
	if c.Storage.SecretFile == "" {
		return errors.New("--redis needs --secret-file, with the same secret on every node; make one with: openssl rand -hex 32")
	}
	return nil
}

// claimStorage does whatever can refuse a start, before anything in the data folder is touched.
func (s *Server) claimStorage() (err error) {
	c := &s.config
	if err := c.checkFleet(); err != nil {
		return err
	}
	if s.lock, err = disk.Lock(c.DataDir); err != nil {
		return err
	}
	backend := strings.ToLower(s.backend.String())
	secret, err := s.secret()
	if s.key = seal.NewKey(secret, backend); err == nil && c.Storage.Redis != "" {
		s.fleet, err = fleet.New(fleet.Options{
			URL: c.Storage.Redis, Backend: backend, Key: s.key, Node: c.History.Node, IdleExpiry: c.IdleExpiry,
			Settings: sharedSettings{s}, Logger: c.Logger,
		})
	}
	return err
}

// secret turns the disk tier off where it cannot keep a secret of its own.
func (s *Server) secret() ([]byte, error) {
	c := &s.config.Storage
	if c.SecretFile != "" {
		secret, err := seal.ReadSecret(c.SecretFile)
		if err != nil {
			return nil, fmt.Errorf("--secret-file: %w", err)
		}
		return secret, nil
	}
	if c.DiskBytes == 0 && c.DiskShare == 0 {
		return nil, nil
	}
	secret, err := seal.OwnSecret(filepath.Join(s.config.DataDir, "secret"))
	if err != nil {
		s.config.Logger.Warn("the disk tier has no secret; results are kept in memory only", "error", err)
		c.DiskBytes, c.DiskShare = 0, 0
	}
	return secret, nil
}

// openTiers comes last, since other nodes may ask for anything as soon as this one has joined.
func (s *Server) openTiers() {
	c := &s.config
	s.lower = tiers.Open(tiers.Options{
		Memory: s.cache, Key: s.key, DataDir: c.DataDir, DiskBytes: c.Storage.DiskBytes, DiskShare: c.Storage.DiskShare,
		IdleExpiry: c.IdleExpiry, Fleet: s.fleet, Logger: c.Logger, Now: c.Now,
		Generation: func(database string) int64 { return s.settings.Database(database).Voided() },
	})
	if s.fleet != nil {
		s.fleet.Answer(historyTopic, s.history.AnswerPeer)
		s.fleet.Join()
	}
}

func (s *Server) noteEviction(key resultcache.Key, e *resultcache.Entry) { s.lower.NoteUse(key, e) }

// closeTiers leaves the data folder locked.
func (s *storage) closeTiers() {
	if s.lower != nil {
		s.lower.Close()
	}
	if s.fleet != nil {
		s.fleet.Close()
	}
}

// releaseStorage undoes a start that has failed.
func (s *storage) releaseStorage() {
	if s.closeTiers(); s.lock != nil {
		s.lock.Close()
	}
}

// outlivesProcess is false under the Proxy source, whose stamps no other process can make.
func (l *lookup) outlivesProcess() bool { return l.database.caching.Changes != invalidation.Proxy }

func (l *lookup) place() fleet.Place {
	return fleet.Place{Key: l.key, Database: l.database.folded, Generation: l.settings.Voided()}
}

func (p *prober) want(l *lookup) fleet.Want {
	w := fleet.Want{Place: l.place(), Stamp: l.stamp}
	if ttl := l.database.caching.TTL; ttl > 0 {
		w.FilledAfter = p.j.record.Submitted.Add(-ttl)
	}
	return w
}

// lookBeneath turns a miss in memory into a hit, if the disk or Redis has the result under the current stamp.
func (p *prober) lookBeneath(l *lookup) {
	if !l.outlivesProcess() {
		return
	}
	found, outdated := p.ch.server.lower.Find(p.want(l), l.entry)
	if found != nil {
		l.entry, l.miss = found, eligibility.Cacheable
	} else if outdated != nil {
		l.miss = l.whyOutdated(outdated, p.j.record.Submitted)
	}
}

// storeBeneath hands over the entry with the fill's lease, and reports whether a tier has taken it.
func (f *fill) storeBeneath(e *resultcache.Entry) bool {
	s := f.server
	if !f.outlivesProcess() || s.settings.Database(f.database.name).Voided() != f.settings.Voided() {
		f.lease.Release()
		return false
	}
	return s.lower.Store(f.place(), e, f.lease)
}
