package catalog

import (
	"context"
	"fmt"
)

const readWrite = "READ_WRITE"

// A Pulse is a database's state at one moment. While it is unchanged, so is everything that the
// monitor can know of the database.
type Pulse struct {
	// Incarnation changes with a restart, failover, restore or drop. Where those cannot be
	// seen, it changes whenever the monitor reconnects.
	Incarnation string
	// Anonymous says that it is the latter.
	Anonymous bool
	// Data changes with any write to the database. It is empty where there is no such token.
	Data string
	// Grants changes with server-level rights. It is empty where Data covers them, or they cannot be seen.
	Grants string
	// NeedsGate says that Data moves before a write is visible: see WritersInFlight.
	NeedsGate bool
	// Unavailable says why Data is empty, and what to do.
	Unavailable string
	// MissingGrant is the statement in Unavailable, if a permission is all that is missing.
	MissingGrant string
	// Server is the name of the server that answered, to compare with SessionFacts.Server.
	Server string
}

// Pulse reads the database's tokens, in one round trip. A read-only database or a secondary
// replica is an error.
func (d *Database) Pulse(ctx context.Context) (Pulse, error) {
	return with(ctx, d.pulses, func(c *conn) (Pulse, error) {
		if d.memory.Load().incarnation != c.incarnation {
			d.memory.Store(newMemory(c.incarnation))
		}
		return c.readPulse(ask(ctx, c, c.pulse))
	})
}

func (c *conn) readPulse(r *reply) (Pulse, error) {
	pulse := Pulse{Incarnation: c.incarnation, Anonymous: c.anonymous, Server: c.server}
	updateability, delayedDurability := r.one().text(), r.bool()
	// The tokens follow in the same row or, where reading them takes a permission, in a second result.
	if r.more() {
		r.one()
	}
	if len(r.row) > 0 {
		pulse.Data, pulse.Grants, pulse.NeedsGate = r.text(), r.text(), c.gate != ""
	}
	if err := r.end(); err != nil {
		return Pulse{}, err
	}
	const alternatives = "use --changes version-table or proxy"
	switch {
	case updateability != readWrite:
		return Pulse{}, fmt.Errorf("the database is %s: only a writable primary is cached", updateability)
	case delayedDurability:
		pulse.Data = ""
		pulse.Unavailable = "delayed durability lets a commit be seen before the log shows it: " +
			"run ALTER DATABASE CURRENT SET DELAYED_DURABILITY = DISABLED, or " + alternatives
	case pulse.Data != "":
	case c.stateGrant != "":
		pulse.MissingGrant = c.grant(c.stateGrant)
		pulse.Unavailable = "the monitor may not read the end of the log: " + pulse.MissingGrant
	default:
		pulse.Unavailable = c.platform.String() + " does not tell when its data changes: " + alternatives
	}
	return pulse, nil
}

// WritersInFlight reports whether a transaction that may have moved a Pulse's tokens is still
// open. Call it after the Pulse, and only if that NeedsGate.
func (d *Database) WritersInFlight(ctx context.Context) (bool, error) {
	return with(ctx, d.facts, func(c *conn) (bool, error) {
		if c.gate == "" {
			return false, nil
		}
		r := ask(ctx, c, c.gate)
		return r.one().bool(), r.end()
	})
}
