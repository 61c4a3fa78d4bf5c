package engine

import "github.com/tdscache/tdscache/internal/sql/engine/memlimit"

// NumberNoMemory is the number of the error of a statement that passes its connection's memory limit.
const NumberNoMemory = 701

// LimitMemory makes a statement fail with NumberNoMemory rather than have SQLite hold that many bytes more than it does now.
func (c *Conn) LimitMemory(bytes int64) { memlimit.Set(c.tls, bytes) }
