package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

type kind string

const (
	alive    kind = "alive"
	greeting kind = "greeting" // to a node that has just been heard for the first time
	leaving  kind = "leaving"
	question kind = "question"
	answer   kind = "answer"
)

// message is what nodes publish, as JSON, sealed to its channel.
type message struct {
	Kind     kind   `json:"kind"`
	From     string `json:"from"`
	Node     string `json:"node"`
	Question string `json:"question,omitempty"`
	Topic    string `json:"topic,omitempty"`
	Body     []byte `json:"body,omitempty"`
}

// Answerer answers another node's question. After an error, that node hears nothing.
type Answerer func(question []byte) ([]byte, error)

// Answer makes this node answer a topic. Call it before Join.
func (f *Fleet) Answer(topic string, answerer Answerer) { f.answerers[topic] = answerer }

func (f *Fleet) channelOf(id string) string { return f.everyone + ":" + id }

func (f *Fleet) send(ctx context.Context, channel string, m message) error {
	m.From, m.Node = f.id, f.options.Node
	plain, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return f.client.Publish(ctx, channel, f.options.Key.Seal(channel, plain)).Err()
}

// listen subscribes, again and again. It calls tried after each attempt.
func (f *Fleet) listen(tried func()) {
	for again := true; again; again = f.pause(beat / 4) {
		var subscription *redis.PubSub
		err := f.try(callTimeout, func(ctx context.Context) error {
			subscription = f.client.Subscribe(ctx, f.everyone, f.channelOf(f.id))
			_, err := subscription.Receive(ctx)
			return err
		})
		unwatch := context.AfterFunc(f.ctx, func() { subscription.Close() })
		for tried(); err == nil; {
			// A node hears its own beats, so silence means a dead connection.
			ctx, cancel := context.WithTimeout(f.ctx, 3*beat)
			var published *redis.Message
			if published, err = subscription.ReceiveMessage(ctx); err == nil {
				f.receive(published)
			}
			cancel()
		}
		unwatch()
		subscription.Close()
	}
}

func (f *Fleet) receive(published *redis.Message) {
	var m message
	if json.Unmarshal(f.open(published.Channel, []byte(published.Payload)), &m) != nil {
		return
	}
	switch {
	case m.From == f.id:
		if m.Kind == alive {
			f.peers.age()
		}
	case m.Kind == leaving:
		f.peers.left(m.From)
	case m.Kind == alive || m.Kind == greeting:
		if f.peers.heard(m.From, m.Node) && m.Kind == alive {
			f.running.Go(func() { f.reply(m, message{Kind: greeting}) })
		}
	case m.Kind == answer:
		f.peers.deliver(m)
	case m.Kind == question && f.answerers[m.Topic] != nil:
		f.running.Go(func() {
			body, err := f.answerTo(m)
			if err != nil {
				f.warn("another node's question cannot be answered", err)
				return
			}
			f.reply(m, message{Kind: answer, Question: m.Question, Body: body})
		})
	}
}

// answerTo turns a panic into an error, since an answer handles the texts of users' queries.
func (f *Fleet) answerTo(m message) (body []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return f.answerers[m.Topic](m.Body)
}

func (f *Fleet) reply(to, m message) {
	_ = f.try(callTimeout, func(ctx context.Context) error { return f.send(ctx, f.channelOf(to.From), m) })
}

// Nodes counts the live nodes, this one included.
func (f *Fleet) Nodes() int { return len(f.peers.names()) + 1 }

// AskAll returns the answers of the other live nodes, by their ids. If some do not come in time, the error names their nodes.
func (f *Fleet) AskAll(ctx context.Context, topic string, body []byte) (map[string][]byte, error) {
	return f.ask(ctx, f.everyone, f.peers.names(), topic, body)
}

// Ask returns the answer of the node with an id from AskAll.
func (f *Fleet) Ask(ctx context.Context, id, topic string, body []byte) ([]byte, error) {
	name, live := f.peers.names()[id]
	if !live {
		return nil, errors.New("a node has left the fleet")
	}
	answers, err := f.ask(ctx, f.channelOf(id), map[string]string{id: name}, topic, body)
	return answers[id], err
}

func (f *Fleet) ask(ctx context.Context, channel string, awaited map[string]string, topic string, body []byte) (map[string][]byte, error) {
	m := message{Kind: question, Question: rand.Text(), Topic: topic, Body: body}
	arrivals, forget := f.peers.expect(m.Question)
	defer forget()
	if err := f.do(callTimeout, func(ctx context.Context) error { return f.send(ctx, channel, m) }); err != nil {
		return nil, err
	}
	answers, limit := map[string][]byte{}, time.After(2*callTimeout)
	for len(awaited) > 0 {
		select {
		case a := <-arrivals:
			answers[a.From] = a.Body
			delete(awaited, a.From)
		case <-limit:
			return answers, fmt.Errorf("no answer from %s", strings.Join(slices.Sorted(maps.Values(awaited)), ", "))
		case <-ctx.Done():
			return answers, ctx.Err()
		}
	}
	return answers, nil
}
