package tds

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

// The captures are other projects' files, and are kept outside this repository.
const capturesDir = "../../shared/data/captures"

// recorded is one message of a conversation.
type recorded struct {
	Header
	payload []byte
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unhex(s string) []byte { return must(hex.DecodeString(strings.ReplaceAll(s, " ", ""))) }

func readMessages(t testing.TB, wire []byte) (messages []recorded) {
	t.Helper()
	r := NewReader(iotest.OneByteReader(bytes.NewReader(wire)))
	for {
		h, payload, err := r.ReadMessage(nil, len(wire))
		if errors.Is(err, io.EOF) {
			return messages
		}
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, recorded{h, payload})
	}
}

// recordings returns each client's messages, by the name of its file.
func recordings(t testing.TB) map[string][]recorded {
	t.Helper()
	all := map[string][]recorded{}
	for _, path := range must(filepath.Glob("../testdata/recordings/*.jsonl")) {
		var wire []byte
		for line := range bytes.Lines(must(os.ReadFile(path))) {
			var message struct{ Hex string }
			if err := json.Unmarshal(line, &message); err != nil {
				t.Fatal(err)
			}
			wire = append(wire, unhex(message.Hex)...)
		}
		all[filepath.Base(path)] = readMessages(t, wire)
	}
	if len(all) != 7 {
		t.Fatalf("found %d recordings, want 7", len(all))
	}
	return all
}

func captures(t *testing.T, pattern string) []string {
	paths := must(filepath.Glob(filepath.Join(capturesDir, pattern)))
	if len(paths) == 0 {
		t.Skipf("no captures in %s", capturesDir)
	}
	return paths
}

func TestRecordingsDecodeAndRoundTrip(t *testing.T) {
	for name, messages := range recordings(t) {
		t.Run(name, func(t *testing.T) { checkConversation(t, messages, Dialect{}) })
	}
}

func TestCapturedTrafficDecodesAndRoundTrips(t *testing.T) {
	for _, path := range captures(t, "*.hex") {
		streams := map[string][]byte{}
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			if f := strings.Fields(line); f[0] != "#" {
				packet := unhex(f[3])
				wrapsTLS := PacketType(packet[0]) == PacketPrelogin && packet[HeaderSize] == recordHandshake
				if packet[0] != recordData && !wrapsTLS {
					streams[f[1]] = append(streams[f[1]], packet...)
				}
			}
		}
		for id, wire := range streams {
			t.Run(filepath.Base(path)+"/"+id, func(t *testing.T) {
				messages := readMessages(t, wire)
				var d Dialect
				// A fragment has no login; a request without ALL_HEADERS gives its version away.
				if first := messages[0]; first.Type != PacketPrelogin && le.Uint32(first.payload) != 22 {
					d.Version = Version71
				}
				checkConversation(t, messages, d)
			})
		}
	}
}

func TestSpecificationExamplesDecodeAndRoundTrip(t *testing.T) {
	for _, path := range captures(t, "ms-tds-examples/*.bin") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			checkConversation(t, readMessages(t, must(os.ReadFile(path))), Dialect{})
		})
	}
}

func checkConversation(t *testing.T, messages []recorded, d Dialect) {
	for i, m := range messages {
		switch {
		case m.Type == PacketPrelogin, i > 0 && messages[i-1].Type == PacketPrelogin:
			if p, err := ParsePrelogin(m.payload); err != nil || !bytes.Equal(p.Append(nil), m.payload) {
				t.Errorf("message %d: PRELOGIN %x came back as %x, %v", i, m.payload, p.Append(nil), err)
			}
		case m.Type == PacketLogin7:
			l, err := ParseLogin7(m.payload)
			if err != nil {
				t.Fatalf("message %d: %v", i, err)
			}
			checkLoginRoundTrip(t, l)
		case m.Type == PacketReply:
			d = checkRecordedReply(t, m.payload, d)
		case m.Type == PacketBulk:
			if table, err := ParseBulk(m.payload, d); err != nil || len(table.Rows) == 0 {
				t.Errorf("message %d: bulk load of %d rows, %v", i, len(table.Rows), err)
			}
		case m.Type == PacketBatch, m.Type == PacketRPC, m.Type == PacketTransaction:
			checkRecordedRequest(t, m, d)
		}
	}
}

func checkLoginRoundTrip(t *testing.T, l Login7) {
	t.Helper()
	again, err := ParseLogin7(l.Append(nil))
	l.OptionFlags3 |= loginHasExtension
	again.OptionFlags3 |= loginHasExtension
	if err != nil || !reflect.DeepEqual(l, again) {
		t.Errorf("%v came back as %v, %v", l, again, err)
	}
}

func checkRecordedRequest(t *testing.T, m recorded, d Dialect) {
	t.Helper()
	r, err := SplitRequest(m.Type, m.payload, d)
	if err != nil {
		t.Fatal(err)
	}
	var body []byte
	switch m.Type {
	case PacketBatch:
		text, _ := DecodeText(r.Body)
		body = AppendText(nil, text)
	case PacketTransaction:
		body = must(ParseTransactionRequest(r.Body)).Append(nil)
	default:
		calls, err := ParseRPC(r.Body, d)
		if err != nil {
			t.Fatalf("%x: %v", r.Body, err)
		}
		body = must(AppendRPC(nil, d, calls...))
		checkParamsEncodeFromValues(t, calls, d)
	}
	if got := append(r.Headers, body...); !bytes.Equal(got, m.payload) {
		t.Errorf("%s came back as\n%x, want\n%x", m.Type, got, m.payload)
	}
}

func checkParamsEncodeFromValues(t *testing.T, calls []Call, d Dialect) {
	t.Helper()
	for _, call := range calls {
		for _, p := range call.Params {
			p.Raw = nil
			body, err := AppendRPC(nil, d, Call{ID: ProcExecute, Params: []Param{p}})
			if err != nil {
				t.Fatal(err)
			}
			again := must(ParseRPC(body, d))[0].Params[0]
			if again.Raw = nil; !reflect.DeepEqual(p, again) {
				t.Errorf("parameter %+v came back as %+v", p, again)
			}
		}
	}
}

func checkRecordedReply(t *testing.T, payload []byte, d Dialect) Dialect {
	t.Helper()
	r, err := DecodeReply(payload, d)
	if err != nil {
		t.Fatalf("%x: %v", payload, err)
	}
	if last := r.Tokens[len(r.Tokens)-1]; !last.Type.IsDone() {
		t.Errorf("the reply ends with token %02X", last.Type)
	}
	checkAnySplit(t, payload, d)
	for _, token := range r.Tokens {
		if got := encodeAgain(token, r.Dialect); !bytes.Equal(got, token.Raw) {
			t.Errorf("token came back as\n%x, want\n%x", got, token.Raw)
		}
	}
	for _, result := range r.Results {
		for _, row := range result.Rows {
			c := cursor{rest: must(AppendRow(nil, result.Columns, row))[1:]}
			if again := c.row(result.Columns, nil, inReply); !reflect.DeepEqual(again, row) || len(c.rest) > 0 {
				t.Errorf("row %v came back as %v", row, again)
			}
		}
	}
	return r.Dialect
}

// encodeAgain passes a token through its parser and its encoder, where the pair keeps every byte.
func encodeAgain(token Token, d Dialect) []byte {
	switch token.Type {
	case TokenDone, TokenDoneProc, TokenDoneInProc:
		return must(ParseDone(token.Raw)).Append(nil, d)
	case TokenInfo, TokenError:
		return must(ParseMessage(token.Raw)).Append(nil, d)
	case TokenEnvChange:
		return must(ParseEnvChange(token.Raw)).Append(nil)
	case TokenLoginAck:
		return must(parseLoginAck(token.Raw)).Append(nil)
	case TokenFeatureAck:
		return AppendFeatureAck(nil, must(parseFeatureAck(token.Raw)))
	case TokenReturnStatus:
		return AppendReturnStatus(nil, must(parseReturnStatus(token.Raw)))
	case TokenColMetadata:
		return AppendColumns(nil, d, must(ParseColumns(token.Raw, d)))
	default:
		return token.Raw
	}
}

func TestRecordedValuesOfEveryType(t *testing.T) {
	var kinds ResultSet
	for _, m := range recordings(t)["sqlclient.jsonl"] {
		if r, err := DecodeReply(m.payload, Dialect{}); err == nil && len(r.Results) > 0 && len(r.Results[0].Columns) > 30 {
			kinds = r.Results[0]
		}
	}
	var got []string
	for i, column := range kinds.Columns {
		text := kinds.Rows[0][i].String()
		got = append(got, column.Type.String()+" "+text[:min(len(text), 40)])
		if null := kinds.Rows[len(kinds.Rows)-1][i]; i > 0 && !null.IsNull() {
			t.Errorf("%s: got %v, want NULL", column.Type, null)
		}
	}
	want := []string{
		"int 1",
		"bit 1",
		"tinyint 255",
		"smallint -32768",
		"bigint 9007199254740993",
		"real 1.5",
		"float 2.25",
		"money 12.3456",
		"smallmoney 1.5000",
		"numeric(38,10) 1234567890.0123456789",
		"date 2025-02-28 00:00:00",
		"time(7) 1900-01-01 12:34:56.123456",
		"datetime 2025-02-28 12:34:56.997",
		"smalldatetime 2025-02-28 12:34:00",
		"datetime2(6) 2025-02-28 12:34:56.123456",
		"datetimeoffset(6) 2025-02-28 12:34:56.123456 +05:30",
		"char(5) ab   ",
		"varchar(30) café",
		"nchar(3) 日本 ",
		"nvarchar(30) Zoë 😀",
		"varchar(max) xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
		"nvarchar(max) éééééééééééééééééééé",
		"binary(4) 0x01020304",
		"varbinary(10) 0xFF",
		"varbinary(max) 0xDEADBEEF",
		"uniqueidentifier 6F9619FF-8B86-D011-B42D-00C04FC964FF",
		"xml <a b=\"1\"/>",
		"text old text",
		"ntext old ntext",
		"image 0x0102",
		"sql_variant 42",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}
