package insights_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// filesIn joins the content of every file in a folder.
func filesIn(t *testing.T, dir string) string {
	t.Helper()
	var all bytes.Buffer
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		all.Write(content)
		return err
	}))
	return all.String()
}

// everyTrace stops the proxy, and returns all that it showed, logged and stored.
func everyTrace(t *testing.T, bed *testbed.Bed) map[string]string {
	t.Helper()
	traces := map[string]string{}
	c := bed.Connect(t, bed.Through)
	for _, view := range []string{
		"exec_requests_history", "exec_sessions_history", "frequently_run_queries", "long_running_queries",
		"result_cache_entries", "result_cache_advice", "result_cache_stats",
	} {
		traces[view] = fmt.Sprint(c.Query("SELECT * FROM queryinsights." + view).Rows())
	}
	for _, path := range []string{"/api/status", "/api/dashboard", "/metrics"} {
		_, traces[path] = bed.Get(t, path)
	}
	c.Close()
	bed.Stop(t)
	traces["the log"], traces["the data folder"] = bed.Log(), filesIn(t, bed.DataDir)
	return traces
}

func expectNoTrace(t *testing.T, traces map[string]string, secret string) {
	t.Helper()
	for where, text := range traces {
		lower := strings.ToLower(text)
		at := strings.Index(lower, secret)
		if at >= 0 {
			t.Errorf("%s holds %q", where, lower[max(0, at-60):min(len(lower), at+60)])
		} else if strings.Contains(text, string(tds.AppendText(nil, secret))) {
			t.Errorf("%s holds %q as UTF-16", where, secret)
		}
	}
}

func TestSecretsLeaveNoTrace(t *testing.T) {
	bed := testbed.New(t, "--log-level=debug")
	login := bed.NewLogin(t, "ann")
	c := bed.Connect(t, bed.Through, testbed.As(login))
	// Most of these fail, as ann has no rights. The text has passed the proxy all the same.
	for _, statement := range []string{
		"CREATE LOGIN eve WITH PASSWORD = 'hunter2'",
		"ALTER LOGIN eve WITH PASSWORD = N'hunter2' OLD_PASSWORD = 'hunter2'",
		"CREATE LOGIN eve WITH PASSWORD = \"hunter2\"",
		"CREATE LOGIN eve WITH PASSWORD = 'hunter2",
		"CREATE LOGIN eve WITH PASWORD = 'hunter2'",
		"CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'me', SECRET = 'hunter2'",
		"OPEN MASTER KEY DECRYPTION BY PASSWORD = 'hunter2'",
		"EXEC ('CREATE LOGIN eve WITH PASSWORD = ''hunter2''')",
		"DECLARE @p sysname = 'hunter2'; EXEC sp_addlogin 'eve', @p",
		"EXEC sp_setapprole 'role', 'hunter2'",
		"EXEC sp_password NULL, hunter2, eve",
		"SELECT DECRYPTBYPASSPHRASE('hunter2', 0x01) AS plain FROM dbo.stores",
		"SELECT PWDCOMPARE('hunter2', 0x01) AS same",
		"SELECT 1 AS one -- password: hunter2",
	} {
		c.Run(statement)
	}
	c.Run("SELECT LEN(@p1) AS n", "hunter2")
	c.Close()
	s := bed.Session(t)
	s.Warm("SELECT id FROM dbo.stores WHERE region <> 'password=hunter2' ORDER BY id")
	s.Close()
	if _, err := bed.TryConnect(t, bed.Through, testbed.As(testbed.Login{Name: login.Name, Password: "hunter2"})); err == nil {
		t.Fatal("a wrong password was accepted")
	}
	traces := everyTrace(t, bed)
	expectNoTrace(t, traces, "hunter2")
	expectNoTrace(t, traces, strings.ToLower(login.Password))
	mentions(t, traces["exec_requests_history"], "CREATE LOGIN eve WITH PASSWORD")
	mentions(t, traces["the data folder"], "CREATE LOGIN eve WITH PASSWORD")
}

func TestHistoryWithoutLiterals(t *testing.T) {
	bed := testbed.New(t, "--history-literals=false")
	s := bed.Session(t)
	s.Warm("SELECT id FROM dbo.stores WHERE region <> 'diagnosis' AND id < 987654321 ORDER BY id /* diagnosis */")
	s.Same(byClock + " OPTION (LABEL = 'diagnosis')")
	s.Miss("SELECT id FROM dbo.stores WHERE region = 'diagnosis' AND GETDATE() IS NULL")
	s.Run("SELECT 1 'diagnosis' 'diagnosis' 987654321")
	s.Run("SELECT 'diagnosis")
	s.Close()
	traces := everyTrace(t, bed)
	expectNoTrace(t, traces, "diagnosis")
	expectNoTrace(t, traces, "987654321")
	for _, where := range []string{"exec_requests_history", "result_cache_entries", "the data folder"} {
		mentions(t, traces[where], "WHERE region <> ? AND id < ?")
	}
}

func TestHistorySurvivesRestartAndKill(t *testing.T) {
	bed := testbed.New(t)
	const outcomes = "SELECT DISTINCT program_name, result_cache_hit FROM " + requests + " WHERE program_name IN ('first', 'second') ORDER BY 1, 2"
	s := bed.Session(t, app("first"))
	s.Warm(total)
	s.Close()
	bed.Stop(t)

	bed.Start(t)
	s = bed.Session(t, app("second"))
	s.Warm(stores)
	s.Miss("SELECT 1 AS last_words")
	testbed.Eventually(t, "the row to be written", func() bool {
		return strings.Contains(filesIn(t, filepath.Join(bed.DataDir, "history")), "last_words")
	})
	bed.Kill()

	bed.Start(t)
	c := bed.Connect(t, bed.Through)
	expectRows(t, c, outcomes, "[[first 1] [first 2] [second 0] [second 1] [second 2]]")
	expectRows(t, c, "SELECT program_name, status FROM "+sessions+" WHERE program_name IN ('first', 'second') ORDER BY 1", "[[first Succeeded] [second Killed]]")
	mentions(t, filesIn(t, filepath.Join(bed.DataDir, "history")), "tdscache history\n\x02")
}
