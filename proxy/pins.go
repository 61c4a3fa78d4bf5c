package proxy

import (
	"runtime"
	"sync"
	"weak"

	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

// pins counts the large entries that are being sent against the budget, each once however many read it.
// A stalled reader keeps its entry alive after the cache has dropped it, when it is too late to refuse.
type pins struct {
	mu      sync.Mutex
	entries map[*resultcache.Entry]pin
}

type pin struct {
	readers int
	memory  budget.Claim
}

func isLarge(e *resultcache.Entry) bool { return len(e.Reply) > budget.Allowance }

// add reports whether there is room to send the entry. If so, remove must follow.
func (p *pins) add(e *resultcache.Entry, memory *budget.Budget) bool {
	if !isLarge(e) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.entries[e]
	if held.readers == 0 {
		held.memory = memory.Claim()
		if !held.memory.Grow(e.Size()) {
			return false
		}
	}
	if p.entries == nil {
		p.entries = map[*resultcache.Entry]pin{}
	}
	held.readers++
	p.entries[e] = held
	return true
}

func (p *pins) remove(e *resultcache.Entry) {
	if !isLarge(e) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.entries[e]
	held.readers--
	if held.readers > 0 {
		p.entries[e] = held
		return
	}
	held.memory.Release()
	delete(p.entries, e)
}

// lastCounts remembers how many rows the last result of a large entry has, for as long as the entry lives.
// A session that kept the reply to count them later would keep it alive for as long as it is idle.
type lastCounts struct {
	mu   sync.Mutex
	rows map[weak.Pointer[resultcache.Entry]]int64
}

func (c *lastCounts) of(e *resultcache.Entry, dialect tds.Dialect) int64 {
	key := weak.Make(e)
	c.mu.Lock()
	rows, known := c.rows[key]
	c.mu.Unlock()
	if known {
		return rows
	}
	rows = lastResultRows(e.Reply, dialect)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rows == nil {
		c.rows = map[weak.Pointer[resultcache.Entry]]int64{}
	}
	c.rows[key] = rows
	runtime.AddCleanup(e, c.forget, key)
	return rows
}

func (c *lastCounts) forget(key weak.Pointer[resultcache.Entry]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.rows, key)
}

func lastResultRows(reply []byte, dialect tds.Dialect) int64 {
	var scanner *tds.Scanner
	var earlier int64
	scanner = tds.NewScanner(dialect, func(token tds.Token) {
		if token.Type == tds.TokenColMetadata {
			earlier = scanner.Rows()
		}
	})
	_ = scanner.Feed(reply) // Only a reply that was scanned to its end is stored.
	return scanner.Rows() - earlier
}
