package admin

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
)

// streamWait is how long a new slot may wait for open writes, before the report says that it does.
const streamWait = 10 * time.Second

// openStream gives the monitor a change stream of its own, if there is a URL. A stream that does
// not start is no error: the report then says why.
func openStream(ctx context.Context, monitor *catalog.Monitor, url string) error {
	if url == "" {
		return nil
	}
	if err := monitor.OpenStream(url, slog.New(slog.DiscardHandler)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, streamWait)
	defer cancel()
	monitor.AwaitStream(ctx)
	return nil
}

// unloggedTables returns the statement that makes each unlogged table logged, by the table's T-SQL name.
func unloggedTables(ctx context.Context, db *catalog.Database, tables []catalog.Table) (map[string]string, error) {
	statements := map[string]string{}
	for some := range slices.Chunk(tables, tablesAtOnce) {
		relations, err := db.Relations(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, table := range some {
			if relation := relations[table.ID]; relation.Unlogged {
				statements[table.String()] = "ALTER TABLE " + quotePostgres(relation.Schema) + "." + quotePostgres(relation.Name) + " SET LOGGED;"
			}
		}
	}
	return statements, nil
}

func quotePostgres(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// streamCure says how the change stream can come to follow the tables.
func (c checker) streamCure(names []string) string {
	var cures, statements []string
	for _, name := range names {
		if statement, unlogged := c.setLogged[name]; unlogged {
			statements = append(statements, statement)
		}
	}
	switch {
	case c.ChangeStream == "":
		cures = append(cures, "start the proxy with --change-stream and the URL of the server's PostgreSQL port; see docs/change-stream.md")
	case c.streamProblem() != "":
		cures = append(cures, "mend the change stream, whose problem is at the top; see docs/change-stream.md")
	case len(statements) < len(names):
		cures = append(cures, "remove what keeps the change stream from them, which is shown above; see docs/change-stream.md")
	}
	if statements != nil {
		cures = append(cures, "run this on PostgreSQL's port, which locks and rewrites each table: "+strings.Join(statements, " "))
	}
	return strings.Join(cures, "; and ")
}
