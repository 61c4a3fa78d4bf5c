package tdstest

import (
	"errors"
	"fmt"

	"github.com/tdscache/tdscache/tds"
)

// Steps joins steps into one.
func Steps(steps ...Step) Step {
	return func(p *Peer) error {
		for i, step := range steps {
			if err := step(p); err != nil {
				return fmt.Errorf("step %d: %w", i+1, err)
			}
		}
		return nil
	}
}

// ExpectThat reads a message that must satisfy ok; want describes it.
func ExpectThat(want string, ok func(Request) bool) Step {
	return func(p *Peer) error {
		r, err := p.Receive()
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", want, err)
		}
		if !ok(r) {
			return fmt.Errorf("got %s, want %s", r, want)
		}
		return nil
	}
}

// Expect reads a message of the given type.
func Expect(t tds.PacketType) Step {
	return ExpectThat(t.String(), func(r Request) bool { return r.Type == t })
}

// ExpectBatch reads a batch of exactly this text.
func ExpectBatch(text string) Step {
	return ExpectThat(fmt.Sprintf("batch %q", text), func(r Request) bool { return r.Type == tds.PacketBatch && r.Text == text })
}

// ExpectRPC reads a call of a well-known procedure.
func ExpectRPC(id tds.ProcID) Step {
	return ExpectThat("RPC "+id.String(), func(r Request) bool { return len(r.Calls) > 0 && r.Calls[0].ID == id })
}

// ExpectClose waits for the connection to end, with no further message.
func ExpectClose() Step {
	return func(p *Peer) error {
		r, err := p.Receive()
		if err == nil {
			return fmt.Errorf("got %s after the script's end", r)
		}
		return ignoreHangUp(err)
	}
}

func ignoreHangUp(err error) error {
	if errors.Is(err, tds.ErrMalformed) {
		return err
	}
	return nil
}

// Respond sends the tokens as one reply.
func Respond(tokens ...[]byte) Step { return func(p *Peer) error { return p.Send(tokens...) } }

// RespondPart sends the tokens as the start or the middle of a reply, which a later Respond ends.
func RespondPart(tokens ...[]byte) Step {
	return func(p *Peer) error {
		packets := p.packets(tokens)
		tds.Packet(packets[(len(packets)-1)/p.PacketSize*p.PacketSize:]).SetStatus(0)
		_, err := p.Write(packets)
		return err
	}
}

// Answer replies to every further message with what handle returns, until the
// connection ends. For nil it sends nothing.
func Answer(handle func(Request) []byte) Step {
	return func(p *Peer) error {
		for {
			r, err := p.Receive()
			if err == nil {
				if reply := handle(r); reply != nil {
					err = p.Send(reply)
				}
			}
			if err != nil {
				return ignoreHangUp(err)
			}
		}
	}
}

// Signal closes ch, to tell the test how far the script has come.
func Signal(ch chan<- struct{}) Step {
	return func(*Peer) error {
		close(ch)
		return nil
	}
}

// Await holds the script until ch is closed or sent to.
func Await(ch <-chan struct{}) Step {
	return func(p *Peer) error {
		select {
		case <-ch:
			return nil
		case <-p.server.ending:
			return errHungUp
		}
	}
}

// HangUp closes the connection and ends the script.
func HangUp() Step { return func(*Peer) error { return errHungUp } }

// Rows returns the reply to a SELECT, for TDS 7.2 or later without column
// encryption. Its columns are c1, c2 and so on, typed after the first row. It
// panics on a value that does not suit its column.
func Rows(first []tds.Value, more ...[]tds.Value) []byte {
	columns := make([]tds.Column, len(first))
	for i, v := range first {
		columns[i] = tds.Column{Name: fmt.Sprint("c", i+1), Type: typeFor(v), Flags: tds.ColumnNullable}
	}
	b := tds.AppendColumns(nil, tds.Dialect{}, columns)
	for _, row := range append([][]tds.Value{first}, more...) {
		var err error
		if b, err = tds.AppendRow(b, columns, row); err != nil {
			panic(err)
		}
	}
	return tds.Done{Status: tds.DoneCount, Command: tds.CommandSelect, Count: uint64(1 + len(more))}.Append(b, tds.Dialect{})
}

// Done returns a DONE token, such as Done(tds.DoneAttention).
func Done(status tds.DoneStatus) []byte { return tds.Done{Status: status}.Append(nil, tds.Dialect{}) }

// Error returns the reply to a statement that failed.
func Error(number int32, text string) []byte {
	m := tds.Message{IsError: true, Number: number, State: 1, Class: 16, Text: text, Line: 1}
	return append(m.Append(nil, tds.Dialect{}), Done(tds.DoneError)...)
}
