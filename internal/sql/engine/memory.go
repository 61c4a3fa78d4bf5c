package engine

import "github.com/tdscache/tdscache/internal/sql/engine/memlimit"

// NumberNoMemory is the number of the error of a statement that passes its connection's memory limit.
const NumberNoMemory = 701

// LimitMemory makes a statement fail with NumberNoMemory where charge refuses what SQLite asks for.
// charge is told of freed bytes too, as a negative number, and must not refuse those.
func (c *Conn) LimitMemory(charge func(bytes int64) bool) { memlimit.Set(c.tls, charge) }
