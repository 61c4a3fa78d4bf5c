package fleet

import (
	"maps"
	"sync"
)

// missedBeats is how many of its own beats a node hears before it takes a silent peer for gone.
// Counting beats, not time, keeps an outage of Redis from making every node think itself alone.
const missedBeats = 4

type peer struct {
	name   string
	silent int
}

// peers are the other live nodes, and the questions that wait for their answers.
type peers struct {
	mu    sync.Mutex
	known map[string]*peer        // by id
	open  map[string]chan message // by question
}

// heard reports whether the node is new.
func (p *peers) heard(id, name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isNew := p.known[id] == nil
	p.known[id] = &peer{name: name}
	return isNew
}

func (p *peers) left(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.known, id)
}

func (p *peers) age() {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.known, func(_ string, known *peer) bool {
		known.silent++
		return known.silent > missedBeats
	})
}

// names are by id.
func (p *peers) names() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	names := make(map[string]string, len(p.known))
	for id, known := range p.known {
		names[id] = known.name
	}
	return names
}

// expect returns the channel of a question's answers.
func (p *peers) expect(question string) (answers <-chan message, forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[question] = make(chan message, 2*len(p.known)+8)
	return p.open[question], func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, question)
	}
}

func (p *peers) deliver(answer message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.open[answer.Question] <- answer:
	default: // nobody waits any more
	}
}
