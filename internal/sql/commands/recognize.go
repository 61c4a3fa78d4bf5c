package commands

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const (
	cachingOption = "RESULT_SET_CACHING"
	bypassComment = "tdscache:off"
)

var (
	fabricViews = []string{"exec_requests_history", "exec_sessions_history", "frequently_run_queries", "long_running_queries"}
	ownViews    = []string{"result_cache_entries", "result_cache_stats", "result_cache_advice", "result_cache_what_if"}
)

// String names the command as a user would.
func (k Kind) String() string {
	return [...]string{
		Forward:     "A statement for the backend",
		SetDatabase: "ALTER DATABASE SET " + cachingOption,
		SetSession:  "SET " + cachingOption,
		DropCache:   "DBCC DROPRESULTSETCACHE",
		ShowSpace:   "DBCC SHOWRESULTCACHESPACEUSED",
		Insights:    "A query on queryinsights",
	}[k]
}

// recognize returns the commands that a statement amounts to: none if it is the backend's.
func (s *splitter) recognize(statement tsql.Statement) ([]Step, error) {
	switch n := statement.(type) {
	case *tsql.AlterDatabase:
		if option := tsql.FindOption(n.Options, cachingOption); option != nil {
			return s.toggle(Step{Kind: SetDatabase, Database: n.Name}, n, option.Value, len(n.Options))
		}
	case *tsql.SetOption:
		for _, setting := range n.Settings {
			if setting.Name == cachingOption {
				return s.toggle(Step{Kind: SetSession}, n, setting.Value, len(n.Settings))
			}
		}
	case *tsql.DBCC:
		return s.dbcc(n)
	case *tsql.SelectStatement:
		return s.insights(n)
	case *tsql.Exec:
		return s.dynamic(n)
	}
	return nil, nil
}

func (s *splitter) toggle(step Step, statement tsql.Statement, value tsql.Expr, options int) ([]Step, error) {
	if options > 1 {
		return nil, errorAt(s.text, statement, "%s is answered by tdscache, so it cannot be combined with other options. Send it alone.", step.Kind)
	}
	word, _ := value.(*tsql.Keyword)
	if word == nil || word.Word != "ON" && word.Word != "OFF" {
		return nil, errorAt(s.text, statement, "%s takes ON or OFF.", step.Kind)
	}
	step.On = word.Word == "ON"
	return []Step{step}, nil
}

func (s *splitter) dbcc(n *tsql.DBCC) ([]Step, error) {
	var kind Kind
	switch strings.ToUpper(n.Command) {
	case "DROPRESULTSETCACHE":
		kind = DropCache
	case "SHOWRESULTCACHESPACEUSED":
		kind = ShowSpace
	default:
		return nil, nil
	}
	if len(n.Args) > 0 || slices.ContainsFunc(n.Options, func(o *tsql.Option) bool { return o.Name != "NO_INFOMSGS" }) {
		return nil, errorAt(s.text, n, "%s takes no arguments, and no option but NO_INFOMSGS. It applies to the current database.", kind)
	}
	return []Step{{Kind: kind}}, nil
}

func (s *splitter) insights(n *tsql.SelectStatement) ([]Step, error) {
	reads := tsql.Reads(n)
	first := slices.IndexFunc(reads, func(r tsql.Reference) bool { return s.isOurView(r.Name) })
	if first < 0 {
		return nil, nil
	}
	step := Step{Kind: Insights, Query: n, Text: s.text}
	for _, read := range reads {
		if step.Database == "" {
			step.Database = read.Name.Database
		}
		if !s.isOurView(read.Name) || read.Name.Database != "" && !strings.EqualFold(read.Name.Database, step.Database) {
			return nil, errorAt(s.text, read.Name, "%s is a view of tdscache, so it cannot be combined with %s. Send a query on the views alone.", reads[first].Name, read.Name)
		}
	}
	if node := findOutlet(n); node != nil {
		return nil, errorAt(s.text, node, "%s is a view of tdscache, so its rows cannot go into a table or a variable. Send a plain SELECT alone.", reads[first].Name)
	}
	return []Step{step}, nil
}

// findOutlet finds where a SELECT puts its rows instead of returning them.
func findOutlet(n *tsql.SelectStatement) (outlet tsql.Node) {
	tsql.Inspect(n, func(node tsql.Node) bool {
		if sel, ok := node.(*tsql.Select); ok && sel.Into != nil {
			outlet = sel.Into
		}
		if item, ok := node.(*tsql.SelectItem); ok && item.Variable != "" {
			outlet = item
		}
		return outlet == nil
	})
	return outlet
}

// isOurView reports a view that we serve. The bypass comment leaves Fabric's names to the backend.
func (s *splitter) isOurView(name tsql.ObjectName) bool {
	if name.Server != "" || !strings.EqualFold(name.Schema, "queryinsights") {
		return false
	}
	view := strings.ToLower(name.Object)
	return slices.Contains(ownViews, view) || slices.Contains(fabricViews, view) && !s.bypassed()
}

func hasBypassComment(text string) bool {
	return slices.ContainsFunc(tsql.Comments(text), func(c string) bool { return strings.Contains(strings.ToLower(c), bypassComment) })
}

// dynamic looks inside EXEC ('..') and EXEC sp_executesql N'..'.
func (s *splitter) dynamic(n *tsql.Exec) ([]Step, error) {
	literal := dynamicText(n)
	if literal == nil {
		return nil, nil
	}
	// Each level of nesting doubles the quotes, so the text's length bounds this recursion.
	batch, _ := tsql.Parse(literal.Value, s.options)
	steps, err := Steps(literal.Value, batch, s.options)
	switch {
	case err != nil:
		return nil, errorAt(s.text, n, "%s", err)
	case !slices.ContainsFunc(steps, isCommand):
		return nil, nil
	case len(n.Args) > 1 || n.As != nil || n.ReturnVariable != "" || slices.ContainsFunc(steps, endsWithScope):
		command := steps[slices.IndexFunc(steps, isCommand)].Kind
		return nil, errorAt(s.text, n, "%s is answered by tdscache, so it cannot be run by this dynamic SQL. Send it alone.", command)
	}
	return steps, nil
}

// endsWithScope reports a step whose effects might have to end with the dynamic SQL around it.
func endsWithScope(s Step) bool { return s.Kind == Forward || s.Kind == SetSession }

// dynamicText returns the one literal that an EXEC runs on this server, or nil.
func dynamicText(n *tsql.Exec) *tsql.Literal {
	var text tsql.Expr
	switch {
	case len(n.Dynamic) == 1 && n.At == "":
		text = n.Dynamic[0]
	case len(n.Args) > 0 && n.Procedure.Server == "" && n.Procedure.Database == "" && strings.EqualFold(n.Procedure.Object, "sp_executesql"):
		text = n.Args[0].Value
	}
	if literal, ok := text.(*tsql.Literal); ok && literal.IsString() {
		return literal
	}
	return nil
}
