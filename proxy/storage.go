package proxy

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/tdscache/tdscache/internal/storage/disk"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/internal/storage/tiers"
	"github.com/tdscache/tdscache/resultcache"
)

// storage is what a Server keeps outside its process.
type storage struct {
	lock  io.Closer
	key   *seal.Key
	lower *tiers.Tiers
	fleet *fleet.Fleet // nil without Redis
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
	s.key = seal.NewKey(secret, backend)
	if err == nil && c.Storage.Redis != "" {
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

func (s *Server) openTiers() {
	c := &s.config
	s.lower = tiers.Open(tiers.Options{
		Memory: s.cache, Key: s.key, DataDir: c.DataDir, DiskBytes: c.Storage.DiskBytes, DiskShare: c.Storage.DiskShare,
		IdleExpiry: c.IdleExpiry, Fleet: s.fleet, Logger: c.Logger, Now: c.Now,
		Generation: func(database string) int64 { return s.switches.Database(database).Voided() },
	})
}

// joinFleet comes last, since other nodes may ask for anything as soon as this one has joined.
func (s *Server) joinFleet() {
	if s.fleet != nil {
		s.fleet.Answer(historyTopic, s.history.AnswerPeer)
		s.fleet.Answer(refreshTopic, s.answerRefresh)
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
	s.closeTiers()
	if s.lock != nil {
		s.lock.Close()
	}
}
