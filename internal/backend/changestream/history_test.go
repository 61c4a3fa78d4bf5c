package changestream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

// model is a server that takes each step of a transaction apart: its id, its commit record, and its becoming visible.
type model struct {
	random  *rand.Rand
	next    xid
	xmax    xid
	logEnd  pglogrepl.LSN
	running map[xid]*commit // a commit's end is zero until its record is written
	log     []commit
	visible map[name]int // how many commits to each table
}

var modelTables = []name{{"a", "t"}, {"b", "t"}, {"a", "u"}}

func (m *model) step() {
	m.logEnd++
	ids := slices.Sorted(maps.Keys(m.running))
	if len(ids) == 0 || len(ids) < 5 && m.random.IntN(3) == 0 {
		m.running[m.next] = &commit{id: m.next, tables: []name{modelTables[m.random.IntN(len(modelTables))]}}
		m.next++
		return
	}
	c := m.running[ids[m.random.IntN(len(ids))]]
	if c.end == 0 && m.random.IntN(5) > 0 {
		c.end = m.logEnd
		m.log = append(m.log, *c)
		return
	}
	delete(m.running, c.id)
	m.xmax = max(m.xmax, c.id+1)
	if c.end != 0 {
		m.visible[c.tables[0]]++
	}
}

type modelProbe struct {
	at      *snapshot
	logEnd  pglogrepl.LSN
	visible map[name]int
}

func (m *model) probe() modelProbe {
	running := slices.DeleteFunc(slices.Sorted(maps.Keys(m.running)), func(id xid) bool { return id >= m.xmax })
	return modelProbe{&snapshot{m.xmax, running}, m.logEnd, maps.Clone(m.visible)}
}

// follower is a history that reads a model's log at its own pace.
type follower struct {
	*history
	read int
}

func (m *model) follow() *follower { return &follower{newHistory(m.logEnd, m.next), len(m.log)} }

func (f *follower) step(m *model) {
	if f.read == len(m.log) {
		f.position = m.logEnd
		return
	}
	f.add(m.log[f.read])
	f.read++
}

// Several histories start, lag, forget and restart, and are asked about old probes and new ones.
func TestEqualTokensAreEqualCommits(t *testing.T) {
	var tokens, repeats, beforeLogEnd int
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &model{random: random, next: 1<<32 - 40, xmax: 1<<32 - 40, logEnd: 1, running: map[xid]*commit{}, visible: map[name]int{}}
		followers := []*follower{m.follow(), m.follow()}
		probes := []modelProbe{m.probe()}
		meaning := map[string]int{}
		for range 1500 {
			i := random.IntN(len(followers))
			f := followers[i]
			switch choice := random.IntN(100); {
			case choice < 25:
				m.step()
			case choice < 55:
				f.step(m)
			case choice < 70:
				probes = append(probes, m.probe())
			case choice == 70:
				followers[i] = m.follow()
			case choice == 71 && len(f.pending) > 0: // as if the oldest commit no longer fitted
				f.retireOldest()
			default:
				p := probes[max(len(probes)-1-random.IntN(3), 0)]
				if !f.covers(p.at, p.logEnd) {
					continue
				}
				if f.position < p.logEnd {
					beforeLogEnd++
				}
				f.advance(p.at)
				for _, table := range modelTables {
					token, ok := f.token(p.at, table, 0)
					if !ok {
						continue
					}
					key := fmt.Sprint(table, token)
					before, known := meaning[key]
					if known && before != p.visible[table] {
						t.Fatalf("seed %d: %s stands for %d commits and for %d", seed, key, before, p.visible[table])
					}
					meaning[key] = p.visible[table]
					if tokens++; known {
						repeats++
					}
				}
			}
		}
	}
	if repeats*2 < tokens || beforeLogEnd == 0 {
		t.Errorf("%d of %d tokens repeat, and %d probes were covered before the end of the log", repeats, tokens, beforeLogEnd)
	}
}

func TestHistoryIsBoundedAndForgetsNoWrite(t *testing.T) {
	h := newHistory(1, 10)
	token := func(table name) string {
		at := &snapshot{xmax: h.near + 1}
		h.advance(at)
		token, _ := h.token(at, table, 0)
		return token
	}
	first := name{"s", "0"}
	before := token(first)
	for i := range 2 * maxPending {
		h.add(commit{id: xid(11 + i), end: pglogrepl.LSN(2 + i), tables: []name{{"s", fmt.Sprint(i)}}})
		if len(h.pending) > maxPending || len(h.tables) > maxTables {
			t.Fatalf("%d commits and %d tables are kept", len(h.pending), len(h.tables))
		}
	}
	if after := token(first); after == before {
		t.Errorf("the token is still %q", after)
	}
}

func TestWidenCrossesEpochs(t *testing.T) {
	const epoch = 1 << 32
	for _, c := range []struct{ near, want xid }{{100, 90}, {100, 110}, {epoch - 5, epoch + 5}, {epoch + 5, epoch - 5}, {7*epoch + 9, 7*epoch + 3}} {
		if got := c.near.widen(uint32(c.want)); got != c.want {
			t.Errorf("near %d: got %d, want %d", c.near, got, c.want)
		}
	}
}

func TestParseSnapshot(t *testing.T) {
	for text, want := range map[string]string{"762:762:": "&{762 []}", "10:20:10,14": "&{20 [10 14]}", "": "<nil>", "1:2": "<nil>", "1::": "<nil>", "1:2:x": "<nil>"} {
		if got, _ := parseSnapshot(text); fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, want %s", text, got, want)
		}
	}
}
