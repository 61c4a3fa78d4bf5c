//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

const salesUpTo = "SELECT id, sale_date, product_id, store_id, quantity, amount FROM dbo.sales WHERE id <= %s ORDER BY id"

// stage is one query, cached by two proxies, and the floor for its reply.
type stage struct {
	request                 []byte
	hit                     tdstest.Reply
	floor, bounded, checked string // bounded runs with --max-staleness 1s, checked with the default
}

func (l *lab) stage(rows int) (s stage, err error) {
	query := fmt.Sprintf(salesUpTo, fmt.Sprint(rows))
	s.request = batchPackets(query)
	if s.checked, err = l.cache(); err != nil {
		return s, err
	}
	if s.bounded, err = l.cache("--max-staleness", "1s"); err != nil {
		return s, err
	}
	for range 2 {
		if s.hit, err = once(s.bounded, query); err != nil {
			return s, err
		}
	}
	if !workday.IsHit(s.hit) {
		return s, errors.New("the query does not hit")
	}
	s.floor, err = l.floor(s.hit.Raw)
	return s, err
}

func (s stage) at(name, address string) contender {
	return contender{name, repeating(address, login, s.request, len(s.hit.Raw))}
}

// field is the floor, tdscache under --max-staleness, Redis and pgpool-II.
func (l *lab) field(s stage) ([]contender, error) {
	redis, err := l.redis(s.hit.Raw)
	if err != nil {
		return nil, err
	}
	pgpool, err := l.pgpool(s.hit.Results[0].Rows)
	return []contender{s.at("Floor", s.floor), s.at("tdscache, `--max-staleness 1s`", s.bounded), {"Redis `GET`", redis}, {"pgpool-II", pgpool}}, err
}

func (l *lab) smallHits() error {
	s, err := l.stage(20)
	if err != nil {
		return err
	}
	field, err := l.field(s)
	if err != nil {
		return err
	}
	pooled, err := pooledPackets(tdstest.ExecuteSQL(fmt.Sprintf(salesUpTo, "@last"), tdstest.Param("@last", tds.Int(20))))
	if err != nil {
		return err
	}
	encrypted := login
	encrypted.Encryption = tds.TLSFull
	scores, err := l.race(fmt.Sprintf("Hits of 20 rows (%d bytes), 32 connections", len(s.hit.Raw)), 32, append(field,
		s.at("tdscache, default", s.checked),
		contender{"tdscache, 1s, `sp_executesql` with the reset bit", repeating(s.bounded, login, pooled, len(s.hit.Raw))},
		contender{"tdscache, 1s, over TLS", repeating(s.bounded, encrypted, s.request, len(s.hit.Raw))})...)
	if err != nil {
		return err
	}
	checked, err := countersOf(s.checked)
	fmt.Printf("\nBy default, one probe served %.1f hits. sp_executesql gets %.2f of a plain hit's rate.\n",
		float64(checked.hits)/float64(checked.probes), scores[5].share/scores[1].share)
	return err
}

func (l *lab) largeHits() error {
	s, err := l.stage(10_000)
	if err != nil {
		return err
	}
	field, err := l.field(s)
	if err == nil {
		_, err = l.race(fmt.Sprintf("Hits of 10,000 rows (%d KB), 32 connections", len(s.hit.Raw)/1000), 32, field...)
	}
	return err
}

func (l *lab) singleConnection() error {
	s, err := l.stage(20)
	if err != nil {
		return err
	}
	backend, err := dsn.Parse(backendDSN(l.warehouse))
	if err != nil {
		return err
	}
	monitor := catalog.Open(backend)
	defer monitor.Close()
	probe := func() error {
		_, err := monitor.Database("demo").Tokens(l.ctx)
		return err
	}
	scores, err := l.race("Hits of 20 rows, 1 connection", 1,
		s.at("Floor", s.floor), s.at("tdscache, `--max-staleness 1s`", s.bounded), s.at("tdscache, default", s.checked),
		contender{"One probe alone", func() (func() error, io.Closer, error) { return probe, io.NopCloser(nil), probe() }})
	if err != nil {
		return err
	}
	fmt.Printf("\nUnder --max-staleness, p99 is %.2f times the floor's. By default, a hit takes %.2f times the floor and one probe.\n",
		float64(scores[1].p99)/float64(scores[0].p99), float64(scores[2].median)/float64(scores[0].median+scores[3].median))
	return nil
}
