//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/cputime"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// dayRun is one playing of the day.
type dayRun struct {
	queries    []workday.Query
	backendCPU time.Duration
}

func usualDay() workday.Day {
	return workday.Day{Rows: largeRows, Showings: *showings, LoadEvery: max(1, *showings/4)}
}

func (l *lab) workingDay() error { return l.compareDays(usualDay()) }

// extendedDay adds row security, masks, the clock, another database and temporary tables.
func (l *lab) extendedDay() error {
	neighbour, writer, err := l.backend.newDatabase()
	if err != nil {
		return err
	}
	defer writer.Close()
	day := usualDay()
	day.Neighbour = neighbour
	return l.compareDays(day, "--rules=extended")
}

// compareDays plays the same day several times, each in a new database: its writes alone, with
// direct connections, and through each build. They take turns because the backend's CPU time
// could not be told apart otherwise.
func (l *lab) compareDays(day workday.Day, flags ...string) error {
	b := l.backend
	writes, err := b.playWithoutProxy(day, nil)
	if err != nil {
		return err
	}
	direct, err := b.playWithoutProxy(day, b.viewers)
	if err != nil {
		return err
	}
	fmt.Printf("\nA working day: %d queries in %d showings to %d logins, a load every %d showings, over a link of %v\n\n",
		len(direct.queries), day.Showings, len(b.viewers), day.LoadEvery, usualRoundTrip)
	fmt.Printf("| Contender | Hits | Different answers | Median wait | p99 | All waits | Backend's CPU |\n|---|--:|--:|--:|--:|--:|--:|\n")
	fmt.Printf("| The writes alone | | | | | | %s |\n", b.cpuOf(writes))
	fmt.Printf("| Direct | | | %s | %s |\n", direct.waits(), b.cpuOf(direct))
	outcomes := make([]workday.Outcome, len(l.builds))
	for i, build := range l.builds {
		var run dayRun
		run, outcomes[i], err = l.playThroughProxy(day, build, direct, flags...)
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %d | %d | %s | %s |\n", build.name, outcomes[i].Hits, len(outcomes[i].Different), run.waits(), b.cpuOf(run))
	}
	return report(outcomes[0])
}

// databaseFor is newDatabase, with all that the day reads.
func (b *backend) databaseFor(day workday.Day) (string, *tdstest.Conn, error) {
	database, writer, err := b.newDatabase()
	if err != nil || day.Neighbour == "" {
		return database, writer, err
	}
	babelfish, err := workday.Run(writer, "SELECT CAST(SERVERPROPERTY('Babelfish') AS nvarchar(10))")
	for _, batch := range workday.ExtendedSchema(babelfish.Text() == "1", viewerUsers...) {
		if err == nil {
			_, err = workday.Run(writer, batch)
		}
	}
	if err != nil {
		return "", nil, errors.Join(err, writer.Close())
	}
	return database, writer, nil
}

func (b *backend) playWithoutProxy(day workday.Day, logins []tdstest.Options) (dayRun, error) {
	database, writer, err := b.databaseFor(day)
	if err != nil {
		return dayRun{}, err
	}
	defer writer.Close()
	return b.play(day, writer, b.far.address, database, logins)
}

func (l *lab) playThroughProxy(day workday.Day, build build, direct dayRun, flags ...string) (run dayRun, outcome workday.Outcome, err error) {
	b := l.backend
	database, writer, err := b.databaseFor(day)
	if err != nil {
		return run, outcome, err
	}
	defer writer.Close()
	defer l.stopFrom(len(l.processes))
	proxy, err := l.startProxy(build, b.far, database, writer, flags...)
	if err != nil {
		return run, outcome, err
	}
	admin, err := tdstest.Connect(proxy.address, b.admin(database))
	if err != nil {
		return run, outcome, err
	}
	defer admin.Close()
	if day.Neighbour != "" {
		if _, err := workday.Run(admin, "ALTER DATABASE "+day.Neighbour+" SET RESULT_SET_CACHING ON"); err != nil {
			return run, outcome, err
		}
	}
	err = l.profiled(func() (err error) {
		run, err = b.play(day, writer, proxy.address, database, b.viewers)
		return err
	})
	if err != nil {
		return run, outcome, err
	}
	outcome, err = workday.Compare(run.queries, direct.queries, admin)
	return run, outcome, err
}

// play leaves the logins out of the CPU time, since they cost the same with and without a proxy.
func (b *backend) play(day workday.Day, writer *tdstest.Conn, address, database string, logins []tdstest.Options) (dayRun, error) {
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
	before := cputime.Of(b.process)
	queries, err := day.Play(writer, viewers...)
	return dayRun{queries, cputime.Of(b.process) - before}, err
}

func (b *backend) cpuOf(run dayRun) string {
	return b.cpuCell("%.2f s", run.backendCPU.Seconds())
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
	fmt.Printf("\nOf the %d cacheable queries, %d can hit: all but the first of each and, unless it is refreshed, the first after a load of its tables.\n", o.Cacheable, o.HitsDue)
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
