package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Settings are the facts of a session that SET statements can give to another.
type Settings struct {
	Options    int    `json:"options"`
	Language   string `json:"language"`
	DateFormat string `json:"date_format"`
	DateFirst  int    `json:"date_first"`
	Isolation  int    `json:"isolation"`
	TextSize   int64  `json:"text_size"`
}

// Settings returns the session's.
func (s *SessionFacts) Settings() Settings {
	return Settings{s.Options, s.Language, s.DateFormat, s.DateFirst, s.Isolation, s.TextSize}
}

// resultOptions are the bits of @@OPTIONS that can change a result. The others concern transactions.
var resultOptions = []struct {
	name string
	bit  int
}{
	{"ANSI_WARNINGS", tsql.ANSIWarningsBit}, {"ANSI_PADDING", tsql.ANSIPaddingBit}, {"ANSI_NULLS", tsql.ANSINullsBit},
	{"ARITHABORT", tsql.ArithAbortBit}, {"ARITHIGNORE", tsql.ArithIgnoreBit}, {"QUOTED_IDENTIFIER", tsql.QuotedIdentifierBit},
	{"NOCOUNT", tsql.NoCountBit}, {"ANSI_NULL_DFLT_ON", tsql.ANSINullDefaultOnBit}, {"ANSI_NULL_DFLT_OFF", tsql.ANSINullDefaultOffBit},
	{"CONCAT_NULL_YIELDS_NULL", tsql.ConcatNullYieldsNullBit}, {"NUMERIC_ROUNDABORT", tsql.NumericRoundAbortBit},
}

var isolationLevels = map[int]string{1: "READ UNCOMMITTED", 2: "READ COMMITTED", 3: "REPEATABLE READ", 4: "SERIALIZABLE", 5: "SNAPSHOT"}

// Toward returns the batch that turns these settings into others. It sets only what differs,
// because each platform rejects some SET statements even for the value that it has.
func (s Settings) Toward(want Settings) string {
	var batch strings.Builder
	set := func(differs bool, statement string) {
		if differs {
			batch.WriteString("SET " + statement + ";\n")
		}
	}
	for _, option := range resultOptions {
		set(want.Options&^s.Options&option.bit != 0, option.name+" ON")
		set(s.Options&^want.Options&option.bit != 0, option.name+" OFF")
	}
	// A language brings its own format and first day.
	otherLanguage := s.Language != want.Language
	set(otherLanguage, "LANGUAGE "+tsql.QuoteString(want.Language))
	set(otherLanguage || s.DateFormat != want.DateFormat, "DATEFORMAT "+tsql.QuoteString(want.DateFormat))
	set(otherLanguage || s.DateFirst != want.DateFirst, fmt.Sprint("DATEFIRST ", want.DateFirst))
	set(s.TextSize != want.TextSize, fmt.Sprint("TEXTSIZE ", want.TextSize))
	set(s.Isolation != want.Isolation, "TRANSACTION ISOLATION LEVEL "+isolationLevels[want.Isolation])
	return batch.String()
}

// GiveWay makes a session lose every deadlock and wait only briefly for a lock, and returns its id for Blocks.
func GiveWay(ctx context.Context, q Querier, platform Platform) (spid int, err error) {
	statements := "SET DEADLOCK_PRIORITY LOW; SET LOCK_TIMEOUT 1000; "
	if platform == Fabric || platform == Synapse { // Their readers take no locks on rows, and they lack these options.
		statements = ""
	}
	r := ask(ctx, q, statements+"SELECT @@SPID").one()
	return r.int(), r.end()
}

// A parallel query's workers wait for each other, and show as blocked by their own session.
var blocksSQL = map[Platform]string{
	SQLServer: sqlServerBlocks,
	AzureSQL:  sqlServerBlocks,
	Babelfish: `SELECT COUNT(*) FROM pg_catalog.pg_locks AS l
WHERE l.granted = 'false' AND pg_catalog.array_position(pg_catalog.pg_blocking_pids(l.pid), {spid}) IS NOT NULL`,
}

const sqlServerBlocks = `SELECT COUNT(*) FROM sys.dm_exec_requests WHERE blocking_session_id = {spid} AND session_id <> {spid}`

// Blocks reports whether another session waits for a lock that this one holds. On SQL Server, a
// monitor without VIEW SERVER STATE sees none.
func (d *Database) Blocks(ctx context.Context, spid int) (bool, error) {
	return with(ctx, d.facts, func(c *conn) (bool, error) {
		if blocksSQL[c.platform] == "" {
			return false, nil
		}
		r := ask(ctx, c, expand(blocksSQL[c.platform], "{spid}", fmt.Sprint(spid))).one()
		return r.bool(), r.end()
	})
}
