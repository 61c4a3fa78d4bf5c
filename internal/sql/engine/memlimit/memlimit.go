// Package memlimit bounds the memory of single SQLite connections. SQLite itself can limit
// only the whole process, so this package wraps its allocator in one that charges the
// connection whose libc.TLS asks. Connections without a limit, such as those of a program
// that embeds tdscache, pass through unchanged.
//
// SQLite accepts a new allocator only before its first use, so that happens in init. Go
// initializes packages in the order of their import paths, as soon as their imports are
// ready. This package needs nothing that modernc.org/sqlite/lib does not, and its path
// sorts before modernc.org/sqlite. So it runs before that driver, and before any package
// that opens a database with it. Keep the imports that few.
package memlimit

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// original is SQLite's own allocator.
var original struct {
	malloc  func(*libc.TLS, int32) uintptr
	realloc func(*libc.TLS, uintptr, int32) uintptr
	free    func(*libc.TLS, uintptr)
	size    func(*libc.TLS, uintptr) int32
}

// limits holds what each limited connection is charged through. The map is copied on
// write, since every allocation reads it. Each function is called only by its connection's goroutine.
var limits struct {
	sync.Mutex
	charges atomic.Pointer[map[*libc.TLS]func(int64) bool]
}

// Set makes SQLite's allocations for a connection fail if charge refuses their bytes. Freed bytes are negative.
//
// It has no effect in a program that called SQLite's C interface before this package was
// initialized, or that installs an allocator of its own.
func Set(tls *libc.TLS, charge func(bytes int64) bool) { replace(tls, charge) }

// Remove ends a connection's limit, if it has one.
func Remove(tls *libc.TLS) { replace(tls, nil) }

func replace(tls *libc.TLS, charge func(int64) bool) {
	limits.Lock()
	defer limits.Unlock()
	next := map[*libc.TLS]func(int64) bool{}
	for other, itsCharge := range *limits.charges.Load() {
		if other != tls {
			next[other] = itsCharge
		}
	}
	if charge != nil {
		next[tls] = charge
	}
	limits.charges.Store(&next)
}

func init() {
	limits.charges.Store(&map[*libc.TLS]func(int64) bool{})
	tls := libc.NewTLS()
	defer tls.Close()
	p := libc.Xcalloc(tls, 1, libc.Tsize_t(unsafe.Sizeof(sqlite3.Tsqlite3_mem_methods{})))
	defer libc.Xfree(tls, p)
	configure := func(option int32) bool {
		args := libc.NewVaList(p)
		defer libc.Xfree(tls, args)
		return sqlite3.Xsqlite3_config(tls, option, args) == sqlite3.SQLITE_OK
	}
	if !configure(sqlite3.SQLITE_CONFIG_GETMALLOC) {
		return
	}
	methods := reinterpret[*sqlite3.Tsqlite3_mem_methods](p)
	original.malloc = reinterpret[func(*libc.TLS, int32) uintptr](methods.FxMalloc)
	original.realloc = reinterpret[func(*libc.TLS, uintptr, int32) uintptr](methods.FxRealloc)
	original.free = reinterpret[func(*libc.TLS, uintptr)](methods.FxFree)
	original.size = reinterpret[func(*libc.TLS, uintptr) int32](methods.FxSize)
	methods.FxMalloc = reinterpret[uintptr](limitedMalloc)
	methods.FxRealloc = reinterpret[uintptr](limitedRealloc)
	methods.FxFree = reinterpret[uintptr](limitedFree)
	configure(sqlite3.SQLITE_CONFIG_MALLOC)
}

// reinterpret converts between a Go pointer or top-level function and the uintptr as which the translated C code holds it.
func reinterpret[To, From any](value From) To { return *(*To)(unsafe.Pointer(&value)) }

func chargeOf(tls *libc.TLS) func(int64) bool { return (*limits.charges.Load())[tls] }

func limitedMalloc(tls *libc.TLS, size int32) uintptr {
	if charge := chargeOf(tls); charge != nil && !charge(int64(size)) {
		return 0
	}
	return original.malloc(tls, size)
}

func limitedRealloc(tls *libc.TLS, p uintptr, size int32) uintptr {
	if charge := chargeOf(tls); charge != nil && !charge(int64(size-original.size(tls, p))) {
		return 0
	}
	return original.realloc(tls, p, size)
}

func limitedFree(tls *libc.TLS, p uintptr) {
	if charge := chargeOf(tls); charge != nil {
		charge(-int64(original.size(tls, p)))
	}
	original.free(tls, p)
}
