package engine

import (
	"errors"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// NumberNoMemory is the number of the error of a statement that passes its connection's memory limit.
const NumberNoMemory = 701

// allocator is SQLite's own. SQLite can limit memory only for the whole process, so its allocator
// is wrapped in one that charges the connection whose libc.TLS asks.
var allocator struct {
	malloc  func(*libc.TLS, int32) uintptr
	realloc func(*libc.TLS, uintptr, int32) uintptr
	free    func(*libc.TLS, uintptr)
	size    func(*libc.TLS, uintptr) int32
}

// funcAt undoes funcPointer.
func funcAt[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) }

// wrapAllocator reports whether it ran before anything else in the process used SQLite.
var wrapAllocator = sync.OnceValue(func() bool {
	tls := libc.NewTLS()
	defer tls.Close()
	p := allocate[sqlite3.Tsqlite3_mem_methods](tls)
	defer libc.Xfree(tls, p)
	configure := func(option int32) bool {
		args := libc.NewVaList(p)
		defer libc.Xfree(tls, args)
		return sqlite3.Xsqlite3_config(tls, option, args) == sqlite3.SQLITE_OK
	}
	if !configure(sqlite3.SQLITE_CONFIG_GETMALLOC) {
		return false
	}
	methods := at[sqlite3.Tsqlite3_mem_methods](p)
	allocator.malloc = funcAt[func(*libc.TLS, int32) uintptr](methods.FxMalloc)
	allocator.realloc = funcAt[func(*libc.TLS, uintptr, int32) uintptr](methods.FxRealloc)
	allocator.free = funcAt[func(*libc.TLS, uintptr)](methods.FxFree)
	allocator.size = funcAt[func(*libc.TLS, uintptr) int32](methods.FxSize)
	methods.FxMalloc, methods.FxRealloc, methods.FxFree = funcPointer(limitedMalloc), funcPointer(limitedRealloc), funcPointer(limitedFree)
	return configure(sqlite3.SQLITE_CONFIG_MALLOC)
})

// LimitMemory makes a statement fail with NumberNoMemory rather than have SQLite hold that many bytes more than it does now.
func (c *Conn) LimitMemory(bytes int64) error {
	if !wrapAllocator() {
		return errors.New("memory cannot be limited: SQLite was in use before the first Open")
	}
	c.memoryLimited, c.memoryLeft = true, bytes
	return nil
}

// charge reports whether the asking connection may have more bytes, or gives some back.
func charge(tls *libc.TLS, bytes int32) bool {
	c := connOf(tls)
	if c == nil || !c.memoryLimited {
		return true
	}
	if bytes > 0 && int64(bytes) > c.memoryLeft {
		return false
	}
	c.memoryLeft -= int64(bytes)
	return true
}

func limitedMalloc(tls *libc.TLS, size int32) uintptr {
	if !charge(tls, size) {
		return 0
	}
	return allocator.malloc(tls, size)
}

func limitedRealloc(tls *libc.TLS, p uintptr, size int32) uintptr {
	if !charge(tls, size-allocator.size(tls, p)) {
		return 0
	}
	return allocator.realloc(tls, p, size)
}

func limitedFree(tls *libc.TLS, p uintptr) {
	charge(tls, -allocator.size(tls, p))
	allocator.free(tls, p)
}
