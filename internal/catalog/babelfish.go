package catalog

import "context"

var babelfish = dialect{platform: Babelfish}

func (g graph) resolveBodies(ctx context.Context, c *conn, level []int64) error { return nil }
