package insights

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// turns bounds the queries that run at once. Those on exec_requests_history, which may have millions
// of rows to sort, take turns apart from the rest. No login gets all the turns of the rest.
type turns struct{ requests, summaries lane }

const (
	requestTurns, summaryTurns = 2, 3
	turnsOfALogin              = 2
)

func (t *turns) take(ctx context.Context, login string, q Query) (leave func(), err error) {
	readsRequests := slices.ContainsFunc(tsql.Reads(q.Statement), func(r tsql.Reference) bool {
		return strings.EqualFold(r.Name.Object, "exec_requests_history")
	})
	if readsRequests {
		return t.requests.take(ctx, login, requestTurns)
	}
	return t.summaries.take(ctx, login, summaryTurns)
}

// lane gives a free turn to the first in line whose login may have it.
type lane struct {
	mu               sync.Mutex
	running, waiting []*ticket
}

type ticket struct {
	login  string
	called chan struct{}
}

func (l *lane) take(ctx context.Context, login string, turns int) (leave func(), err error) {
	own := &ticket{login, make(chan struct{})}
	l.change(turns, func() { l.waiting = append(l.waiting, own) })
	leave = func() {
		isOwn := func(t *ticket) bool { return t == own }
		l.change(turns, func() {
			l.running, l.waiting = slices.DeleteFunc(l.running, isOwn), slices.DeleteFunc(l.waiting, isOwn)
		})
	}
	select {
	case <-own.called:
		return leave, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

// change edits the lane under its lock, and then hands out the turns that are free.
func (l *lane) change(turns int, edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	for len(l.running) < turns {
		i := slices.IndexFunc(l.waiting, func(t *ticket) bool { return l.turnsOf(t.login) < turnsOfALogin })
		if i < 0 {
			return
		}
		close(l.waiting[i].called)
		l.running = append(l.running, l.waiting[i])
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

func (l *lane) turnsOf(login string) (count int) {
	for _, t := range l.running {
		if t.login == login {
			count++
		}
	}
	return count
}
