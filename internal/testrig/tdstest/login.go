package tdstest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/tdscache/tdscache/internal/wire/certs"
	"github.com/tdscache/tdscache/internal/wire/smp"
	"github.com/tdscache/tdscache/tds"
)

var sharedCertificate = sync.OnceValues(func() (tls.Certificate, error) { return certs.InMemory() })

// Certificate returns the self-signed certificate that scripted servers present.
func Certificate() (tls.Certificate, error) { return sharedCertificate() }

// Offer is what a scripted server supports. The zero value has neither TLS nor MARS.
type Offer struct {
	// Encryption is TLSLoginOnly to let the client choose, or TLSFull to insist.
	// Either also accepts TDS 8.0.
	Encryption tds.TLSMode
	MARS       bool // follow the login with AcceptStream or OnEachStream
	FedAuth    bool // answer FEDAUTHREQUIRED
}

// AcceptLogin takes any login, without TLS, and acknowledges the given features.
func AcceptLogin(acknowledged ...tds.Feature) Step {
	return Steps(ReadLogin(Offer{}), GrantLogin(acknowledged))
}

// ReadLogin goes through PRELOGIN and TLS, and reads LOGIN7 without answering it.
func ReadLogin(offer Offer) Step {
	return Steps(
		func(p *Peer) error { return p.negotiate(offer) },
		Expect(tds.PacketLogin7),
		func(p *Peer) (err error) {
			p.Login, err = tds.ParseLogin7(p.Last.Payload)
			p.Dialect.Version = p.Login.Version
			p.server.mu.Lock()
			defer p.server.mu.Unlock()
			p.server.logins = append(p.server.logins, p.Login)
			return err
		})
}

func (p *Peer) tlsConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		p.ServerName = hello.ServerName
		cert, err := Certificate()
		return &cert, err
	}}
}

func (p *Peer) negotiate(offer Offer) error {
	socket, strict, err := tds.SniffStrict(p.socket)
	if err := p.use(socket, err); err != nil {
		return err
	}
	p.Strict = strict && offer.Encryption != tds.TLSNone
	if p.Strict {
		if err := p.use(tds.ServerStrictTLS(socket, p.tlsConfig())); err != nil {
			return err
		}
	}
	if err := Expect(tds.PacketPrelogin)(p); err != nil {
		return err
	}
	if p.Prelogin, err = tds.ParsePrelogin(p.Last.Payload); err != nil {
		return err
	}
	policy := [...]tds.Encryption{tds.TLSNone: tds.EncryptNotSupported, tds.TLSLoginOnly: tds.EncryptOff, tds.TLSFull: tds.EncryptRequired}[offer.Encryption]
	answer, mode, refusal := tds.AnswerEncryption(p.Prelogin.Encryption(), policy)
	reply := newPrelogin(answer, offer.MARS && p.Prelogin.MARS())
	if offer.FedAuth {
		reply = reply.With(tds.PreloginFedAuthRequired, 1)
	}
	if err := p.Send(reply.Append(nil)); err != nil || p.Strict {
		p.Encryption = tds.TLSFull
		return err
	}
	if refusal != nil {
		return errors.Join(errHungUp, refusal)
	}
	p.Encryption = mode
	return p.use(tds.ServerTLS(socket, p.tlsConfig(), mode))
}

// GrantLogin answers LOGIN7 with success. The extra tokens, such as a routing
// ENVCHANGE, come just before the final DONE.
func GrantLogin(acknowledged tds.Features, extra ...[]byte) Step {
	return func(p *Peer) error {
		size := min(max(int(cmp.Or(p.Login.PacketSize, tds.DefaultPacketSize)), tds.MinPacketSize), tds.MaxPacketSize)
		collation := tds.DefaultCollation()
		p.Dialect = tds.NewDialect(p.Login.Version, acknowledged)
		if p.Dialect.Version == tds.Version80 {
			// go-mssqldb takes 8.0's number for an old version, and would round times to datetime.
			p.Dialect.Version = tds.Version74
		}
		b := tds.EnvChange{Type: tds.EnvDatabase, New: cmp.Or(p.Login.Database, "master"), Old: "master"}.Append(nil)
		b = tds.EnvChange{Type: tds.EnvCollation, NewBytes: collation[:]}.Append(b)
		b = tds.EnvChange{Type: tds.EnvLanguage, New: "us_english"}.Append(b)
		b = tds.LoginAck{Version: p.Dialect.Version, Program: "Microsoft SQL Server", ProgramVersion: [4]byte{16, 0, 0x03, 0xE8}}.Append(b)
		b = tds.EnvChange{Type: tds.EnvPacketSize, New: strconv.Itoa(size), Old: strconv.Itoa(p.PacketSize)}.Append(b)
		if len(acknowledged) > 0 {
			b = tds.AppendFeatureAck(b, acknowledged)
		}
		for _, token := range extra {
			b = append(b, token...)
		}
		err := p.Send(tds.Done{}.Append(b, p.Dialect))
		p.PacketSize = size
		return err
	}
}

// RefuseLogin answers LOGIN7 with error 18456, and hangs up.
func RefuseLogin() Step {
	return Steps(func(p *Peer) error {
		return p.Send(Error(18456, "Login failed for user '"+p.Login.User+"'."))
	}, HangUp())
}

func (p *Peer) multiplex() *smp.Server {
	// The multiplexer ends when the server closes the socket.
	return smp.NewServer(struct {
		io.ReadWriter
		io.Closer
	}{p.stream, p.socket})
}

// AcceptStream switches to MARS, and plays the rest of the script on the first stream.
func AcceptStream() Step {
	return func(p *Peer) error { return p.use(p.multiplex().Accept()) }
}

// OnEachStream switches to MARS, and plays the steps on every stream until the connection ends.
func OnEachStream(steps ...Step) Step {
	return func(p *Peer) error {
		mars := p.multiplex()
		var streams sync.WaitGroup
		defer streams.Wait()
		for {
			stream, err := mars.Accept()
			if errors.Is(err, smp.ErrProtocol) {
				return err
			} else if err != nil {
				return errHungUp
			}
			peer := *p
			peer.stream, peer.reader = stream, tds.NewReader(stream)
			streams.Go(func() {
				defer stream.Close()
				if err := p.server.play(&peer, steps, func() {}); err != nil {
					p.server.t.Errorf("scripted server, stream %d: %v", stream.ID(), err)
				}
			})
		}
	}
}
