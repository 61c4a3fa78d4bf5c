// Package budget shares a fixed amount of memory among the requests under way. Nothing waits
// for it: a request that is refused does without.
package budget

import "sync/atomic"

// Allowance is what each claim may hold uncounted, so that small work is never refused and touches nothing shared.
const Allowance = 128 << 10

// Budget is safe for concurrent use. A nil Budget refuses nothing.
type Budget struct {
	size, used atomic.Int64
}

// New returns a budget of so many bytes.
func New(size int64) *Budget {
	b := new(Budget)
	b.Resize(size)
	return b
}

// Resize changes the size. What is claimed already stays claimed.
func (b *Budget) Resize(size int64) { b.size.Store(size) }

// Used is the bytes that all claims hold beyond their allowances.
func (b *Budget) Used() int64 { return b.used.Load() }

// Claim returns a claim that holds nothing yet.
func (b *Budget) Claim() Claim { return Claim{budget: b, allowance: Allowance} }

// ClaimWith is Claim with another allowance, for holders whose number is bounded.
func (b *Budget) ClaimWith(allowance int64) Claim { return Claim{budget: b, allowance: allowance} }

// Claim is one holder's share. It is not safe for concurrent use. The zero Claim is never refused.
type Claim struct {
	budget           *Budget
	allowance, bytes int64
}

// Grow reports whether the holder may take so many more bytes. It must leave free as much as it then
// holds, or a quarter of the budget. So large holders, which may be stalled, leave room for smaller ones.
func (c *Claim) Grow(bytes int64) bool {
	held := c.counted(c.bytes + bytes)
	more := held - c.counted(c.bytes)
	for b := c.budget; b != nil && more > 0; {
		size, used := b.size.Load(), b.used.Load()
		if size-used-more < min(held, size/4) {
			return false
		}
		if b.used.CompareAndSwap(used, used+more) {
			break
		}
	}
	c.bytes += bytes
	return true
}

// Set counts what the holder has, whether or not there is room for it.
func (c *Claim) Set(bytes int64) {
	more := c.counted(bytes) - c.counted(c.bytes)
	if c.budget != nil && more != 0 {
		c.budget.used.Add(more)
	}
	c.bytes = bytes
}

// Shrink gives back so many bytes.
func (c *Claim) Shrink(bytes int64) { c.Set(c.bytes - bytes) }

// Release gives back everything. The claim may be used, or released, again.
func (c *Claim) Release() { c.Set(0) }

func (c *Claim) counted(bytes int64) int64 { return max(0, bytes-c.allowance) }
