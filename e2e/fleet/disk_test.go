//go:build unix

package fleet

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/storage/disk"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func restart(t testing.TB, bed *testbed.Bed, flags ...string) *testbed.Session {
	t.Helper()
	bed.Stop(t)
	bed.Start(t, flags...)
	return bed.Session(t)
}

func TestARestartIsWarmOnlyIfNothingHasChanged(t *testing.T) {
	bed := testbed.New(t)
	bed.Session(t).Warm(testbed.Total)
	s := restart(t, bed)
	equal(t, "tier", s.Value("SELECT tier FROM queryinsights.result_cache_entries"), "disk")
	s.Hit(testbed.Total)
	s.Hit(testbed.Total)
	equal(t, "hits from disk, the second being from memory", sum(s, "disk_hits"), "1")

	bed.Exec(t, testbed.Raise)
	s = restart(t, bed)
	s.Miss(testbed.Total)
	s.Recorded(testbed.Created, eligibility.TablesChanged)
	restart(t, bed).Hit(testbed.Total)
	restart(t, bed, "--ttl=1ms").Miss(testbed.Total)
	restart(t, bed, "--idle-expiry=1ms").Miss(testbed.Total)
}

func TestADiskHitNeedsTheUsersRights(t *testing.T) {
	bed := testbed.New(t)
	ann := bed.NewLogin(t, "ann")
	bed.Session(t).Warm(testbed.Total)
	s := restart(t, bed)
	bed.Session(t, testbed.As(ann)).Fails(testbed.Total)
	s.Hit(testbed.Total)
}

func TestNothingIsWrittenWithoutADiskTierOrAProvableSource(t *testing.T) {
	for _, flag := range []string{"--disk-size=0", "--disk-size=0%", "--changes=proxy"} {
		bed := testbed.New(t, flag)
		bed.Session(t).Warm(testbed.Total)
		restart(t, bed).Miss(testbed.Total)
		equal(t, "files under "+flag, len(resultFiles(t, bed.DataDir)), 0)
	}
}

func TestAResultTooLargeForMemoryIsServedFromDisk(t *testing.T) {
	s := testbed.New(t, "--memory-size=1KiB", "--disk-size=50%").Session(t)
	s.Warm(twentyRows)
	s.Direct.Exec(testbed.Raise)
	s.Warm(twentyRows)
	equal(t, "entries in memory", sum(s, "entries"), "0")
}

func TestCommandsEmptyTheDisk(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	for _, command := range []string{"DBCC DROPRESULTSETCACHE", "ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF"} {
		s.Warm(testbed.Total)
		awaitFiles(t, bed.DataDir, 1)
		s.Exec(command)
		awaitFiles(t, bed.DataDir, 0)
	}
}

func TestFilesArePrivateAndSealed(t *testing.T) {
	bed := testbed.New(t)
	bed.Session(t).Warm(testbed.Stores)
	bed.Stop(t)
	must(t, filepath.Walk(bed.DataDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != bed.DataDir && info.Name() != "tls-cert.pem" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	content, err := os.ReadFile(awaitFiles(t, bed.DataDir, 1)[0])
	must(t, err)
	assertSealed(t, content)

	bed.Start(t, "--secret-file", writeFile(t, secret))
	bed.Session(t).Warm(testbed.Stores)
	contains(t, bed.Log(), "another secret")
}

func assertSealed(t *testing.T, content []byte) {
	t.Helper()
	for _, word := range []string{"North", "stores", "region", "tdscache_"} {
		if bytes.Contains(content, []byte(word)) || bytes.Contains(content, tds.AppendText(nil, word)) {
			t.Errorf("%q can be read in %q", word, content)
		}
	}
}

func TestDamagedFilesAreNeverServedAndCleanupRemovesThem(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	for n := range 4 {
		s.Warm(numbered(n))
	}
	damage := func() {
		bed.Stop(t)
		files := awaitFiles(t, bed.DataDir, 4)
		content, err := os.ReadFile(files[0])
		must(t, err)
		must(t, os.WriteFile(files[1], content, 0o600)) // another query's
		must(t, os.Truncate(files[2], 100))
		must(t, os.Rename(files[3], files[3]+".1.tmp"))
		content[len(content)/2] ^= 1
		must(t, os.WriteFile(files[0], content, 0o600))
	}
	damage()
	bed.Start(t)
	s = bed.Session(t)
	for n := range 4 {
		s.Warm(numbered(n))
	}
	awaitFiles(t, bed.DataDir, 4)
	contains(t, run(t, 0, "cleanup", "--data-dir", bed.DataDir, "--retain=0"), "Kept: 4 (16 KiB).\nA proxy is running")
	damage()
	contains(t, run(t, 0, "cleanup", "--data-dir", bed.DataDir), "unfinished 1 (4.0 KiB), damaged 3 (12 KiB), unused 0")
	contains(t, run(t, 1, "cleanup", "--data-dir", bed.DataDir+"/misspelt"), "no such file")
}

func run(t *testing.T, exitCode int, args ...string) string {
	t.Helper()
	p := testbed.Launch(t, args...)
	equal(t, fmt.Sprint("exit code of ", args), p.ExitCode(t), exitCode)
	return p.Log()
}

func TestASecondProcessOnTheFolderIsRefused(t *testing.T) {
	bed := testbed.New(t)
	log := run(t, 1, "serve", "--backend", bed.DSN(), "--listen=127.0.0.1:0", "--http=", "--data-dir", bed.DataDir)
	contains(t, log, "is in use by another tdscache; give each its own --data-dir")
	bed.Session(t).Warm(testbed.Total)
}

func TestAFailingDiskDegradesToMemoryWithOneWarning(t *testing.T) {
	bed := testbed.New(t)
	must(t, os.WriteFile(filepath.Join(bed.DataDir, "results"), nil, 0o600))
	s := bed.Session(t)
	for n := range 5 {
		s.Warm(numbered(n))
	}
	bed.Stop(t)
	equal(t, "warnings", strings.Count(bed.Log(), "level=WARN"), 1)
	contains(t, bed.Log(), "the disk tier is full or failing")
}

func TestAStartDoesNotWaitForTheFiles(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	s.Warm(twentyRows)
	bed.Stop(t)
	store := disk.Open(disk.Options{DataDir: bed.DataDir, Share: 1, Logger: slog.Default(), Now: time.Now})
	for n := range *entries - 1 {
		store.Put(disk.Name{Key: sha256.Sum256(fmt.Append(nil, n))}, make([]byte, 1000))
	}
	began := time.Now()
	bed.Start(t)
	s = bed.Session(t)
	s.Hit(twentyRows)
	t.Logf("first hit %v after the start, with %d entries", time.Since(began), *entries)
	testbed.Eventually(t, "the files to be listed", func() bool { return sum(s, "disk_entries") == fmt.Sprint(*entries) })
	t.Logf("all listed after %v", time.Since(began))
}

// Each round is killed while clients fill, and the next compares what is on disk with the backend's answers.
func TestKillsDuringFillsLeaveNoWrongResult(t *testing.T) {
	const queries, clients = 32, 4
	wide := func(n int) string {
		return fmt.Sprintf("SELECT a.id + %d AS n, a.amount, b.note, b.sold FROM dbo.sales a CROSS JOIN dbo.sales b ORDER BY n, b.sold", n)
	}
	bed := testbed.New(t)
	random := rand.New(rand.NewPCG(1, 2))
	var hits, misses, unfinished int
	for round := range *kills {
		bed.Exec(t, testbed.Raise)
		var answered atomic.Int64
		var filling sync.WaitGroup
		killAt, process := 1+random.Int64N(queries-1), bed.Process
		var conns []*testbed.Conn
		for range clients {
			conns = append(conns, bed.Connect(t, bed.Through))
		}
		for client, c := range conns {
			filling.Go(func() {
				defer c.Close()
				for n := client; n < queries && c.Run(wide(n)).Err == nil; n += clients {
					if answered.Add(1) == killAt {
						process.Kill()
					}
				}
			})
		}
		filling.Wait()
		if !process.Exited() {
			t.Fatalf("round %d: queries failed before the kill", round)
		}
		left, _ := filepath.Glob(filepath.Join(bed.DataDir, "results/*/*.tmp"))
		unfinished += len(left)
		bed.Start(t)
		s := bed.Session(t)
		for n := range queries {
			if s.Same(wide(n)).Hit {
				hits++
			} else {
				misses++
			}
		}
		s.Close()
		s.Direct.Close()
	}
	t.Logf("after %d kills: %d hits, %d misses, %d unfinished files", *kills, hits, misses, unfinished)
	if hits == 0 || misses == 0 {
		t.Error("want the kills to fall among the fills")
	}
}
