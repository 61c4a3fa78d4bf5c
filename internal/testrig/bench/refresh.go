//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// refreshedDay plays the working day with viewers who come a while after each load: directly,
// through the proxy, and through the proxy with --refresh.
func (l *lab) refreshedDay() error {
	const lateBy = 5 * time.Second
	b := l.backend
	day := workday.Day{Rows: largeRows, Showings: *showings, LoadEvery: max(2, *showings/4), AfterLoad: func() { time.Sleep(lateBy) }}
	direct, err := b.playWithoutProxy(day, b.viewers)
	if err != nil {
		return err
	}
	fmt.Printf("\nA working day: %d queries in %d showings to %d logins, who come %v after a load, over a link of %v\n\n",
		len(direct.queries), day.Showings, len(b.viewers), lateBy, usualRoundTrip)
	fmt.Print("| Contender | Hits, of cacheable queries | Different answers | Median wait | p99 | All waits ",
		"| After the first showing: median | p99 | All waits | Backend's CPU |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n")
	fmt.Printf("| No proxy | | | %s | %s | %s |\n", direct.waits(), direct.afterFirstShowing().waits(), b.cpuOf(direct))
	var outcomes []workday.Outcome
	for _, day.Refreshed = range []bool{false, true} {
		flag := fmt.Sprint("--refresh=", day.Refreshed)
		run, o, err := l.playThroughProxy(day, l.builds[0], direct, flag)
		if err != nil {
			return err
		}
		fmt.Printf("| `%s` | %d of %d (%.1f%%) | %d | %s | %s | %s |\n", flag, o.Hits, o.Cacheable, 100*float64(o.Hits)/float64(o.Cacheable),
			len(o.Different), run.waits(), run.afterFirstShowing().waits(), b.cpuOf(run))
		outcomes = append(outcomes, o)
	}
	return errors.Join(report(outcomes[0]), report(outcomes[1]))
}

func (r dayRun) afterFirstShowing() dayRun {
	return dayRun{queries: slices.DeleteFunc(slices.Clone(r.queries), func(q workday.Query) bool { return q.Showing == 0 })}
}
