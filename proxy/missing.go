package proxy

import (
	"context"
	"slices"
	"strings"
	"time"
)

// missingTimeout bounds what a load job waits for a backend that is slow to say whether its tables exist.
const missingTimeout = 3 * time.Second

// missing returns the names that mean nothing in a database. If the backend cannot tell, there are none.
func (s *Server) missing(ctx context.Context, database string, tables []string) []string {
	// A table that queries have read is spelt rightly, even while a load has dropped it.
	unknown := slices.Clone(tables)
	for name, d := range s.planner.Databases() {
		if !strings.EqualFold(name, database) {
			continue
		}
		database = name
		for _, read := range s.planner.Tables(d) {
			unknown = slices.DeleteFunc(unknown, func(table string) bool {
				return strings.EqualFold(table, read.Name) || strings.EqualFold(table, read.Schema+"."+read.Name)
			})
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, missingTimeout)
	defer cancel()
	missing, err := s.monitor.Database(database).Missing(ctx, unknown)
	if err != nil {
		s.config.Logger.Warn("cannot tell whether the invalidated tables exist", "database", database, "error", err)
	}
	return missing
}
