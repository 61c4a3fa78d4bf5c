package eligibility

// A Statement is what the rules need to know of one request. It is immutable.
type Statement struct{}

// Analyze reads a batch, or the text of a parameterized statement.
func Analyze(text string, quotedIdentifier bool) *Statement { return &Statement{} }

// AnalyzeCall describes a remote procedure call by name.
func AnalyzeCall(procedure string) *Statement { return &Statement{} }

// WithParameters returns the statement as run with these declarations, such as "@p1 int, @p2 date".
func (s *Statement) WithParameters(declarations string) *Statement { return s }

// Names returns the distinct, sorted, bracket-quoted names of the tables, views,
// functions and procedures that the text mentions. The caller must not change it.
func (s *Statement) Names() []string { return nil }

// Normal returns the SHA-256 of the text's normal form.
func (s *Statement) Normal() [32]byte { return [32]byte{} }

// Ordered reports whether every result has an ORDER BY.
func (s *Statement) Ordered() bool { return false }

// Avoids reports whether the statement provably needs none of these columns.
func (s *Statement) Avoids(deniedColumns []string) bool { return false }

// Needs says what serving the statement takes.
func (s *Statement) Needs(c *Closure) Needs { return Needs{} }

// A Closure is what the rules need to know of a set of objects and of everything
// that they reach. It is immutable, and serves every statement and Policy.
type Closure struct{}

// NewClosure reads the objects' definitions.
func NewClosure(objects []Object) *Closure { return &Closure{} }

// ReadOnly reports whether running the closure's procedures provably changes no data.
func (c *Closure) ReadOnly() bool { return false }
