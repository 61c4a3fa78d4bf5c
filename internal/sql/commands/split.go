package commands

import (
	"slices"
	"strings"
	"sync"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Steps returns what to run, in order, in place of a request's text. It returns
// none when the text is to be forwarded as it is. The batch is the parsed text,
// or nil if that was not understood. Any error is an *Error.
func Steps(text string, batch *tsql.Batch, options tsql.Options) ([]Step, error) {
	edits := hintEdits(text, options)
	if batch == nil {
		return editedWhole(text, edits), nil
	}
	if len(batch.Statements) > 0 && definesModule(batch.Statements[0]) {
		return editedWhole(text, markBypass(edits)), nil
	}
	s := splitter{text: text, options: options, edits: edits}
	s.bypassed = sync.OnceValue(func() bool { return hasBypassComment(text) })
	for _, statement := range batch.Statements {
		if err := s.add(statement); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.edits, func(a, b edit) int { return a.Start - b.Start })
	if !slices.ContainsFunc(s.steps, isCommand) {
		return editedWhole(text, s.edits), nil
	}
	if err := s.checkIndependent(); err != nil {
		return nil, err
	}
	s.shareEdits()
	return s.steps, nil
}

func editedWhole(text string, edits []edit) []Step {
	if len(edits) == 0 {
		return nil
	}
	return []Step{{Line: 1, Text: text, span: tsql.Span{End: len(text)}, edits: edits}}
}

func isCommand(s Step) bool { return s.Kind != Forward }

// definesModule reports a statement that is stored, not run: it takes up the whole batch.
func definesModule(statement tsql.Statement) bool {
	switch statement.(type) {
	case *tsql.CreateView, *tsql.CreateProcedure, *tsql.CreateFunction, *tsql.CreateTrigger:
		return true
	}
	return false
}

type splitter struct {
	text       string
	options    tsql.Options
	bypassed   func() bool
	edits      []edit
	steps      []Step
	statements [][]tsql.Statement // of each step
}

func (s *splitter) add(statement tsql.Statement) error {
	commands, err := s.recognize(statement)
	if err != nil {
		return err
	}
	for _, command := range commands {
		command.Line = tsql.Line(s.text, statement.Bounds().Start)
		s.steps = append(s.steps, command)
		s.statements = append(s.statements, []tsql.Statement{statement})
	}
	if len(commands) > 0 {
		return nil
	}
	if err := s.checkNested(statement); err != nil {
		return err
	}
	s.edits = append(s.edits, databasesEdits(s.text, statement)...)
	s.edits = append(s.edits, dynamicHintEdits(statement, s.options)...)
	s.forward(statement)
	return nil
}

func (s *splitter) forward(statement tsql.Statement) {
	if len(s.steps) == 0 || isCommand(s.steps[len(s.steps)-1]) {
		span := statement.Bounds()
		s.steps = append(s.steps, Step{Line: tsql.Line(s.text, span.Start), Text: s.text, span: span})
		s.statements = append(s.statements, nil)
	}
	last := len(s.steps) - 1
	s.steps[last].span.End = statement.Bounds().End
	s.statements[last] = append(s.statements[last], statement)
}

// shareEdits gives each Forward step its own edits, and the semicolon that a closing MERGE needs.
func (s *splitter) shareEdits() {
	for i := range s.steps {
		step := &s.steps[i]
		if isCommand(*step) {
			continue
		}
		for _, e := range s.edits {
			if e.Start >= step.span.Start && e.End <= step.span.End {
				step.edits = append(step.edits, e)
			}
		}
		step.edits = append(step.edits, edit{Span: tsql.Span{Start: step.span.End, End: step.span.End}, text: ";"})
	}
}

// checkNested refuses a command that the backend's control flow would have to decide on.
func (s *splitter) checkNested(outer tsql.Statement) (err error) {
	tsql.Inspect(outer, func(node tsql.Node) bool {
		if err != nil || node == outer {
			return err == nil
		}
		switch n := node.(type) {
		case tsql.Statement:
			var commands []Step
			if commands, err = s.recognize(n); len(commands) > 0 {
				err = errorAt(s.text, n, "%s is answered by tdscache, so it cannot be inside IF, WHILE, TRY or BEGIN..END. Send it alone.", commands[0].Kind)
			}
		case *tsql.Table:
			if s.isOurView(n.Name) {
				err = errorAt(s.text, n, "%s is a read-only view of tdscache that only a plain SELECT can read. Send that SELECT alone.", n.Name)
			}
		}
		return err == nil
	})
	return err
}

// checkIndependent refuses what would behave differently once the steps are separate batches.
func (s *splitter) checkIndependent() (err error) {
	setBy := map[string]int{}
	for step, statements := range s.statements {
		for i, statement := range statements {
			tsql.Inspect(statement, func(node tsql.Node) bool {
				obstacle := ""
				switch name, sets := variableOf(node); {
				case name != "":
					if first, known := setBy[strings.ToLower(name)]; known && first != step {
						obstacle = "the variable " + name
					} else if sets {
						setBy[strings.ToLower(name)] = step
					}
				case is[*tsql.Return](node) && step < len(s.steps)-1:
					obstacle = "RETURN"
				case readsLastStatus(node) && step > 0 && i == 0:
					obstacle = "@@ROWCOUNT or @@ERROR"
				}
				if obstacle != "" && err == nil {
					command := s.steps[slices.IndexFunc(s.steps, isCommand)].Kind
					err = errorAt(s.text, node, "%s is answered by tdscache, so it cannot share a batch with %s. Send it alone.", command, obstacle)
				}
				return err == nil
			})
		}
	}
	return err
}

// variableOf returns the variable that a node mentions, and whether it gives it a value.
func variableOf(node tsql.Node) (name string, sets bool) {
	switch n := node.(type) {
	case *tsql.Parameter:
		return n.Name, true
	case *tsql.SetVariable:
		return n.Name, true
	case *tsql.SelectItem:
		return n.Variable, true
	case *tsql.Assignment:
		return n.Variable, true
	case *tsql.Exec:
		if n.ReturnVariable != "" {
			return n.ReturnVariable, true
		}
		return n.ProcedureVariable, false
	case *tsql.Argument:
		if v, ok := n.Value.(*tsql.Variable); ok {
			return v.Name, n.Output
		}
	case *tsql.Variable:
		return n.Name, false
	case *tsql.Table:
		if n.IsVariable {
			return n.Name.Object, false
		}
	}
	return "", false
}

func readsLastStatus(node tsql.Node) bool {
	switch n := node.(type) {
	case *tsql.SystemVariable:
		return n.Name == "@@ROWCOUNT" || n.Name == "@@ERROR"
	case *tsql.Call:
		return n.BuiltIn == "ROWCOUNT_BIG"
	}
	return false
}

func is[T tsql.Node](node tsql.Node) bool {
	_, ok := node.(T)
	return ok
}
