package testbed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// writer is the only one to change its gauge's table.
type writer struct {
	*tempest
	*gauge
	random *rand.Rand

	bed            *Bed
	conn           *Conn // of this write: through bed, or around it
	through        map[*Bed]*Conn
	direct, around *Conn
	grace          time.Duration // how long readers may overlook this write
}

func (w *writer) work() (err error) {
	w.through = map[*Bed]*Conn{}
	if w.direct, err = w.beds[0].TryConnect(w.t); err != nil {
		return err
	}
	kinds := w.kinds()
	for {
		select {
		case <-w.ctx.Done():
			return nil
		case <-w.pace:
		}
		if err := w.write(kinds[w.random.IntN(len(kinds))]); err != nil {
			return err
		}
	}
}

// kinds lists the ways to write, each as often as its share.
func (w *writer) kinds() []func() error {
	steady := []func() error{w.autocommit, w.overtakeProbe, w.overtakeProbe, w.overtakeProbe, w.commit, w.commit, w.rollBack}
	disruptive := []func() error{w.cancel, w.dropOpen, w.dropRunning, w.cutMonitor}
	if w.Stream == nil {
		return slices.Concat(steady, disruptive)
	}
	steady = append(steady, w.commitAsynchronously, w.commitAsynchronously, w.commitAsynchronously, w.outrunStream, w.outrunStream)
	// A login costs Babelfish as much as a thousand hits.
	return slices.Concat(slices.Repeat(steady, 20), disruptive, []func() error{w.cutStream, w.cutStream})
}

func (w *writer) write(kind func() error) error {
	if err := w.chooseRoute(); err != nil {
		return err
	}
	w.writes.Add(1)
	if err := kind(); err != nil {
		return fmt.Errorf("writing %s: %w", w.table, err)
	}
	// The read most likely to be stale is the one straight after the acknowledgement.
	if c := w.through[w.bed]; c != nil {
		return w.tempest.read(c, w.gauge, atBeds)
	}
	return nil
}

func (w *writer) chooseRoute() (err error) {
	w.bed = w.beds[w.random.IntN(len(w.beds))]
	if w.through[w.bed] == nil {
		if w.through[w.bed], err = w.bed.TryConnect(w.t, w.bed.Through); err != nil {
			return err
		}
	}
	w.conn, w.grace = w.through[w.bed], w.MaxStaleness
	if w.Source == Traffic || w.random.IntN(2) == 0 {
		if len(w.beds) == 1 {
			w.grace = 0 // a proxy never overlooks a write that passed it
		}
		return nil
	}
	if w.around == nil {
		w.around, err = w.bed.TryConnect(w.t)
	}
	w.conn = w.around
	return err
}

// next never lowers the number, even if it runs late, after its connection was dropped.
func (w *writer) next() (n int64, batch string) {
	n = w.issued.Add(1)
	return n, w.Source.Announce(fmt.Sprintf("UPDATE dbo.%s SET n = %d WHERE n < %[2]d", w.table, n), w.table)
}

// poison is never committed, and is below every floor.
func (w *writer) poison() string { return "UPDATE dbo." + w.table + " SET n = -1" }

func (w *writer) send(batches ...string) error {
	for _, batch := range batches {
		if err := w.conn.Run(batch).Err; err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) acknowledged(n int64, err error) error {
	if err == nil {
		w.promised[atBeds].add(n, w.grace)
		w.promised[atMortals].add(n, w.MaxStaleness)
	}
	return err
}

func (w *writer) autocommit() error {
	n, batch := w.next()
	return w.acknowledged(n, w.send(batch))
}

// overtakeProbe commits while the answer to a probe is on its way, and lets
// that answer arrive only after the writer's next read has.
func (w *writer) overtakeProbe() error {
	const longest = 25 * lag // the write itself may be waiting for the monitor
	holding, release := context.WithTimeout(w.ctx, longest)
	begun, begin := context.WithTimeout(holding, 5*lag)
	defer begin()
	defer w.bed.Shim.OnRequest(func(r *Request) {
		if r.Monitor {
			r.OnReply(func(tds.Packet) {
				begin()
				<-holding.Done()
			})
		}
	})()
	<-begun.Done()
	err := w.autocommit()
	time.AfterFunc(2*lag, release)
	return err
}

func (w *writer) commit() error {
	n, batch := w.next()
	if err := w.send("BEGIN TRAN", batch); err != nil {
		return err
	}
	time.Sleep(w.moment())
	return w.acknowledged(n, w.send("COMMIT TRAN"))
}

// commitAsynchronously is visible before its record is flushed, and so before it is in the stream.
func (w *writer) commitAsynchronously() error {
	n, batch := w.next()
	return w.acknowledged(n, w.send(Asynchronously(batch)))
}

// outrunStream commits while the stream is held up, which lasts until after the writer's next read has begun.
func (w *writer) outrunStream() error {
	release, began := w.Stream.Hold(), time.Now()
	err := w.autocommit()
	// On a slow machine that read takes longer to reach its probe, as the write did.
	time.AfterFunc(min(2*lag+3*time.Since(began), 75*lag), release)
	return err
}

// cutStream commits a write that no stream will show.
func (w *writer) cutStream() error {
	release := w.Stream.Hold()
	defer release()
	err := w.autocommit()
	w.Stream.Cut()
	return err
}

func (w *writer) rollBack() error {
	if err := w.send("BEGIN TRAN", w.poison()); err != nil {
		return err
	}
	time.Sleep(w.moment())
	return w.send("ROLLBACK TRAN")
}

func (w *writer) dropOpen() error {
	defer w.drop()
	return w.send("BEGIN TRAN", w.poison())
}

func (w *writer) cancel() error {
	_, batch := w.next()
	ctx, cancel := context.WithTimeout(context.Background(), w.moment())
	defer cancel()
	w.conn.RunContext(ctx, batch)
	// The driver gives up a connection whose cancel came at a bad moment.
	if w.send("IF @@TRANCOUNT > 0 ROLLBACK TRAN") != nil {
		w.drop()
	}
	return w.witness()
}

func (w *writer) dropRunning() error {
	_, batch := w.next()
	done := w.conn.Go(context.Background(), batch)
	time.Sleep(w.moment())
	w.drop()
	<-done
	return w.witness()
}

// witness settles a write whose outcome is unknown: what a direct connection has seen is committed.
func (w *writer) witness() error {
	n, _, err := w.gauge.read(w.direct)
	w.grace = w.MaxStaleness
	return w.acknowledged(n, err)
}

func (w *writer) cutMonitor() error {
	w.bed.Shim.CutMonitors()
	return w.autocommit()
}

func (w *writer) drop() {
	w.conn.Close()
	if w.conn == w.around {
		w.around = nil
	} else {
		delete(w.through, w.bed)
	}
}

func (w *writer) moment() time.Duration { return time.Duration(w.random.Int64N(int64(lag))) }
