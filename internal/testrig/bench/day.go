//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// benchDay's large tables pass the default of --min-table-rows, so the proxy runs with its defaults.
var benchDay = workday.Day{Rows: 110_000, Showings: 40, LoadEvery: 10}

// dayRun is one playing of the day.
type dayRun struct {
	queries    []workday.Query
	backendCPU time.Duration
}

// workingDay plays the same day three times, each in a new database: its writes alone, with
// direct connections, and through a proxy. They take turns because the backend's CPU time
// could not be told apart otherwise.
func (l *lab) workingDay() (err error) {
	b, err := l.openDayBackend()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	writes, err := b.playWithoutProxy(nil)
	if err != nil {
		return err
	}
	direct, err := b.playWithoutProxy(b.viewers)
	if err != nil {
		return err
	}
	proxied, outcome, err := l.playThroughProxy(b, direct)
	if err != nil {
		return err
	}
	fmt.Printf("\nA working day: %d queries in %d showings to %d logins, a load every %d showings, over a link of %v\n\n",
		outcome.Queries, benchDay.Showings, len(b.viewers), benchDay.LoadEvery, linkRoundTrip)
	fmt.Printf("| | Median wait | p99 | All waits | Backend's CPU |\n|---|--:|--:|--:|--:|\n")
	fmt.Printf("| Direct | %s | %s |\n", direct.waits(), b.cpuOf(direct))
	fmt.Printf("| tdscache | %s | %s |\n", proxied.waits(), b.cpuOf(proxied))
	fmt.Printf("| The writes alone | | | | %s |\n", b.cpuOf(writes))
	return report(outcome)
}

func (b *dayBackend) playWithoutProxy(logins []tdstest.Options) (dayRun, error) {
	database, writer, err := b.newDatabase(benchDay.Rows)
	if err != nil {
		return dayRun{}, err
	}
	defer writer.Close()
	return b.play(writer, b.link.Addr().String(), database, logins)
}

func (l *lab) playThroughProxy(b *dayBackend, direct dayRun) (run dayRun, outcome workday.Outcome, err error) {
	database, writer, err := b.newDatabase(benchDay.Rows)
	if err != nil {
		return run, outcome, err
	}
	defer writer.Close()
	var flags []string
	if postgres := os.Getenv("TDSCACHE_TEST_POSTGRES"); postgres != "" {
		flag, link, err := linkChangeStream(postgres)
		if err != nil {
			return run, outcome, err
		}
		defer link.Close()
		flags = append(flags, flag)
	}
	defer l.stopFrom(len(l.processes)) // The proxy's sessions would keep the database from being dropped.
	proxy, err := l.serve(l.tdscache, b.monitorDSN(database), flags...)
	if err != nil {
		return run, outcome, err
	}
	admin, err := tdstest.Connect(proxy, b.admin(database))
	if err != nil {
		return run, outcome, err
	}
	defer admin.Close()
	if _, err := workday.Run(admin, enableCaching); err != nil {
		return run, outcome, err
	}
	const startWithin = 20 * time.Second
	ready, err := workday.AwaitTableSources(writer, admin, startWithin)
	if err != nil {
		return run, outcome, err
	}
	if !ready {
		fmt.Printf("\nAfter %v, the proxy still keeps no result across an unrelated write.\n", startWithin)
	}
	if run, err = b.play(writer, proxy, database, b.viewers); err != nil {
		return run, outcome, err
	}
	outcome, err = workday.Compare(run.queries, direct.queries, admin)
	return run, outcome, err
}

// play leaves the logins out of the CPU time, since they cost the same with and without a proxy.
func (b *dayBackend) play(writer *tdstest.Conn, address, database string, logins []tdstest.Options) (dayRun, error) {
	var viewers []*tdstest.Conn
	for _, login := range logins {
		login.Database = database
		viewer, err := workday.ConnectViewer(address, login)
		if err != nil {
			return dayRun{}, err
		}
		defer viewer.Close()
		viewers = append(viewers, viewer)
	}
	before := cpuTime(b.process)
	queries, err := benchDay.Play(writer, viewers...)
	return dayRun{queries, cpuTime(b.process) - before}, err
}

func (b *dayBackend) cpuOf(run dayRun) string {
	if b.process == 0 {
		return "needs -backend-pid"
	}
	return fmt.Sprintf("%.1f s", run.backendCPU.Seconds())
}

// waits gives three cells of a table: the median, p99 and the sum.
func (r dayRun) waits() string {
	var waits []time.Duration
	var total time.Duration
	for _, q := range r.queries {
		waits, total = append(waits, q.Wait), total+q.Wait
	}
	slices.Sort(waits)
	return fmt.Sprintf("%.1f ms | %.1f ms | %.1f s", waits[len(waits)/2].Seconds()*1000, waits[len(waits)*99/100].Seconds()*1000, total.Seconds())
}

// report fails if an answer was wrong. A miss only costs time.
func report(o workday.Outcome) error {
	fmt.Printf("\n%d hits, where the ideal is %d of the %d cacheable queries. %d answers differ from a direct connection's.\n",
		o.Hits, o.HitsDue, o.Cacheable, len(o.Different))
	byReason := map[string][]string{}
	for _, miss := range o.Missed {
		byReason[miss.Reason] = append(byReason[miss.Reason], miss.Query)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		fmt.Printf("- %d missed, first %s: %s\n", len(byReason[reason]), byReason[reason][0], reason)
	}
	if len(o.Different) > 0 {
		return fmt.Errorf("wrong answers: %q", o.Different)
	}
	return nil
}
