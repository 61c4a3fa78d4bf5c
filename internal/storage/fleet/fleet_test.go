package fleet

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestURLs(t *testing.T) {
	const single, cluster, refused = "*redis.Client", "*redis.ClusterClient", "<nil>"
	for url, want := range map[string]string{
		"redis://127.0.0.1:1":                            single,
		" rediss://user:p%2Fw@127.0.0.1:1/3\r\n":         single,
		"redis://127.0.0.1:1?cluster=false":              single,
		"redis://127.0.0.1:1?cluster=true":               cluster,
		"redis://127.0.0.1:1?addr=127.0.0.1:2":           cluster,
		"redis://127.0.0.1:1?master_name=m&addr=[::1]:2": single,
		"127.0.0.1:1":                      refused,
		"http://127.0.0.1:1":               refused,
		"redis://127.0.0.1:1?clutser=true": refused,
		"redis://:12#34@127.0.0.1:1":       refused,
		"redis://user:12#34@127.0.0.1:1":   refused,
		"redis://user:12/34@127.0.0.1:1":   refused,
		"redis://user:12?34@127.0.0.1:1":   refused,
	} {
		client, err := newClient(url)
		if got := fmt.Sprintf("%T", client); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q gives %s, %v; want %s", url, got, err, want)
		}
		if client != nil {
			client.Close()
		}
	}
}

func TestOnlyRedissOwnErrorsLeaveTheBreakerClosed(t *testing.T) {
	if unreachable(nil) || unreachable(redis.Nil) || !unreachable(redis.ErrPoolTimeout) {
		t.Error("want only the timeout to count")
	}
}

func TestAFlappingRedisIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	f := &Fleet{ctx: t.Context(), options: Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}}
	for range 3 {
		if err := f.try(callTimeout, func(context.Context) error { return io.EOF }); err == nil || f.Up() {
			t.Fatalf("after a hang-up: %v, up = %v", err, f.Up())
		}
		if f.recovered(); !f.Up() {
			t.Fatal("still down after an answer")
		}
	}
	if strings.Count(log.String(), "cannot be reached") != 1 || strings.Count(log.String(), "answers again") != 1 {
		t.Errorf("want one warning and one all-clear:\n%s", &log)
	}
}

func TestAPeerIsGoneAfterMissedBeats(t *testing.T) {
	p := peers{known: map[string]*peer{}}
	if !p.heard("1", "a") || !p.heard("2", "b") || p.heard("1", "a") {
		t.Fatal("want each node new once")
	}
	for range missedBeats {
		p.age()
	}
	if p.heard("1", "a") || len(p.names()) != 2 {
		t.Fatalf("too early: %v", p.names())
	}
	if p.age(); fmt.Sprint(p.names()) != "map[1:a]" {
		t.Errorf("live nodes: %v", p.names())
	}
}
