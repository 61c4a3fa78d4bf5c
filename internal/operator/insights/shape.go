package insights

// Shape returns the statement's query_hash, which texts share that differ only in their literals.
func (s *Statement) Shape() string { return s.describe().hash }
