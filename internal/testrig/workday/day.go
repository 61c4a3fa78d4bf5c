package workday

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// Day says how long the day is. Its writes are the same every time, so two days that start
// from a new Schema must give the same answers.
type Day struct {
	Rows      int // as given to Schema
	Showings  int // of the whole dashboard, to each viewer in turn
	LoadEvery int // showings
	// Neighbour, if set, makes it a day under the extended rules, which also needs ExtendedSchema.
	// It names another database with a Schema, in which caching is on.
	Neighbour string
	// AfterLoad, if set, returns when the viewers come back.
	AfterLoad func()
	// Refreshed says that the proxy has by then run the shared queries again, which are so due to hit.
	Refreshed bool
}

// Query is what happened to one query of a day.
type Query struct {
	Showing int
	Tile    string
	// Cacheable is set if the day's rules accept the query. HitDue is set if, besides, it has
	// run before and none of its tables has been loaded since.
	Cacheable, HitDue bool

	Hit    bool
	Answer string // the columns and the rows
	Wait   time.Duration
}

// Play runs the day, one request at a time. The writer must be connected to the backend
// itself. Without viewers, only the writes are made.
func (d Day) Play(writer *tdstest.Conn, viewers ...*tdstest.Conn) ([]Query, error) {
	var queries []Query
	tiles, err := d.begin(viewers)
	if err != nil {
		return nil, err
	}
	type answer struct{ tile, partition int }
	current := map[answer]bool{} // the answers that still hold
	for showing := range d.Showings {
		if showing > 0 && showing%d.LoadEvery == 0 {
			table, batch := load(showing/d.LoadEvery-1, d.Rows)
			if _, err := Run(writer, batch); err != nil {
				return nil, err
			}
			maps.DeleteFunc(current, func(a answer, _ bool) bool {
				return slices.Contains(tiles[a.tile].tables, table) && (!d.Refreshed || tiles[a.tile].partition != nil)
			})
			if d.AfterLoad != nil {
				d.AfterLoad()
			}
		}
		for i, tile := range tiles {
			if _, err := Run(writer, UnrelatedWrite); err != nil {
				return nil, err
			}
			if len(viewers) == 0 {
				continue
			}
			viewer, asked := showing%len(viewers), answer{tile: i}
			if tile.partition != nil {
				asked.partition = tile.partition(viewer)
			}
			sent := time.Now()
			reply, err := Run(viewers[viewer], tile.text, tile.params...)
			if err != nil {
				return nil, err
			}
			queries = append(queries, Query{
				Wait: time.Since(sent), Showing: showing, Tile: tile.name, Cacheable: tile.tables != nil, HitDue: current[asked],
				Hit: IsHit(reply), Answer: fmt.Sprint(reply.Results[0].Columns, "\n", reply.Text()),
			})
			current[asked] = tile.tables != nil
		}
	}
	return queries, nil
}

// begin prepares the viewers' sessions, and returns the day's dashboard.
func (d Day) begin(viewers []*tdstest.Conn) ([]tile, error) {
	if d.Neighbour == "" {
		return fabricTiles, nil
	}
	for i, viewer := range viewers {
		if _, err := Run(viewer, fmt.Sprint("EXEC sp_set_session_context N'store', ", storeOf(i))); err != nil {
			return nil, err
		}
	}
	// Whether these rules keep what Fabric's refuse depends on how long it takes to run, so those tiles are left out.
	cacheable := slices.DeleteFunc(slices.Clone(fabricTiles), func(t tile) bool { return t.tables == nil })
	return append(cacheable, extendedTiles(d.Neighbour)...), nil
}

// Run sends a batch or, given parameters, calls sp_executesql. An error of the server's is returned too.
func Run(conn *tdstest.Conn, text string, params ...tds.Param) (reply tdstest.Reply, err error) {
	if len(params) == 0 {
		err = conn.SendBatch(0, text)
	} else {
		err = conn.SendRPC(0, tdstest.ExecuteSQL(text, params...))
	}
	if err == nil {
		reply, err = conn.Receive()
	}
	if err = errors.Join(err, reply.Err()); err != nil {
		return reply, fmt.Errorf("%.80s: %w", text, err)
	}
	return reply, nil
}

// HitMessage is what the proxy adds to a reply from the cache.
const HitMessage = "Result set cache was used"

// IsHit reports whether a reply came from the cache.
func IsHit(reply tdstest.Reply) bool { return reply.HasMessage(HitMessage) }

// AwaitTableSources reports whether, within the time, the proxy comes to keep a result across
// an unrelated write. It cannot before it has proven the counters or opened the change stream,
// which it does in the background. The query that finds out is not one of the dashboard's.
func AwaitTableSources(writer, proxied *tdstest.Conn, within time.Duration) (bool, error) {
	const query = "SELECT COUNT(*) FROM dbo.orders o JOIN dbo.visits v ON v.id = o.id WHERE o.id = 1"
	for deadline := time.Now().Add(within); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if _, err := Run(writer, UnrelatedWrite); err != nil {
			return false, err
		}
		if reply, err := Run(proxied, query); err != nil || IsHit(reply) {
			return err == nil, err
		}
	}
	return false, nil
}
