package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
)

// streamWait is how long a new slot may wait for open writes, before the report says that it does.
const streamWait = 10 * time.Second

// openStream gives the monitor a change stream of its own, if there is a URL. A stream that does
// not start is no error: each table's source then says why.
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
