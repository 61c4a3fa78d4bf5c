package workday

import (
	"fmt"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// viewerApp is how the viewers' queries are found in the proxy's history.
const viewerApp = "workday viewer"

// ConnectViewer logs a viewer in.
func ConnectViewer(address string, login tdstest.Options) (*tdstest.Conn, error) {
	login.EditLogin = func(l *tds.Login7) { l.App = viewerApp }
	return tdstest.Connect(address, login)
}

// Outcome compares a day through the proxy with the ideal, and with the same day on direct connections.
type Outcome struct {
	Queries, Cacheable, HitsDue, Hits int
	// Missed describes each query that was due to hit and did not, with the proxy's reason.
	Missed []Miss
	// Different names each query whose answer was not the direct connection's.
	Different []string
}

// Miss is a query that should have hit.
type Miss struct{ Query, Reason string }

// Compare reads the reasons for misses on history, an administrator's connection to the proxy.
func Compare(proxied, direct []Query, history *tdstest.Conn) (Outcome, error) {
	reasons, err := readReasons(history, len(proxied))
	if err != nil {
		return Outcome{}, err
	}
	o := Outcome{Queries: len(proxied)}
	for i, q := range proxied {
		name := fmt.Sprintf("%s in showing %d", q.Tile, q.Showing+1)
		if q.Cacheable {
			o.Cacheable++
		}
		if q.HitDue {
			o.HitsDue++
		}
		if q.Hit {
			o.Hits++
		} else if q.HitDue {
			o.Missed = append(o.Missed, Miss{name, reasons[i][0].String()})
		}
		if q.Answer != direct[i].Answer {
			o.Different = append(o.Different, name)
		}
	}
	return o, nil
}

// readReasons waits until the history, which is written in the background, has a row for each of the viewers' queries.
func readReasons(history *tdstest.Conn, queries int) ([][]tds.Value, error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		reply, err := Run(history, "SELECT result_cache_reason FROM queryinsights.exec_requests_history WHERE program_name = '"+viewerApp+
			"' AND command LIKE 'SELECT%' ORDER BY submit_time")
		if err != nil {
			return nil, err
		}
		rows := reply.Results[0].Rows
		if len(rows) == queries {
			return rows, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the history has %d rows for %d queries", len(rows), queries)
		}
	}
}
