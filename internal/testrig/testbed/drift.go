package testbed

// drift counts the times that Babelfish's server-wide snapshot moved while the
// test was not writing, as it does after autovacuum. Each such move voids every
// entry, and is the only excuse for a miss where a hit was due. On other
// platforms conn is nil, and the count stays zero.
type drift struct {
	conn     *Conn
	snapshot string
	moves    int
	// atFill is the count before each text last missed, and atLastFill before any did.
	atFill     map[string]int
	atLastFill int
}

func (d *drift) read() string {
	if d.conn == nil {
		return ""
	}
	return d.conn.Value("SELECT CAST(pg_catalog.pg_current_snapshot() AS text)")
}

func (d *drift) count() int {
	if now := d.read(); now != d.snapshot {
		d.snapshot = now
		d.moves++
	}
	return d.moves
}

// during leaves out whatever moves while write runs.
func (d *drift) during(write func()) {
	d.count()
	write()
	d.snapshot = d.read()
}

func (d *drift) filled(query string, before int) {
	if d.atFill == nil {
		d.atFill = map[string]int{}
	}
	d.atFill[query], d.atLastFill = before, before
}

// dueSince is the count as of the fill that a hit on query would use.
func (d *drift) dueSince(query string) int {
	if before, known := d.atFill[query]; known {
		return before
	}
	return d.atLastFill
}

// Quietly runs a check that expects hits by other means than Session.Hit, and
// must not write. If it fails and Babelfish's snapshot has moved by itself
// meanwhile, it runs again. So it has to fill the entries that it needs.
func (b *Backend) Quietly(check func() error) error {
	for attempt := 1; ; attempt++ {
		before := b.drift.count()
		if err := check(); err == nil || attempt == maxAttempts || b.drift.count() == before {
			return err
		}
	}
}

const maxAttempts = 5
