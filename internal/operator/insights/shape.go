package insights

// Shape returns the statement's query_hash, which texts share that differ only in their literals.
func (s *Statement) Shape() string { return s.describe().hash }

// NewStatement returns a Statement that belongs to no store, for a caller that needs only its Shape.
func NewStatement(text string) *Statement { return &Statement{size: int64(len(text)), text: text} }
