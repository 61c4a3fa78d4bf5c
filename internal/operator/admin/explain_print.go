package admin

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// excerptReach is how much of a line is shown on each side of a position.
const excerptReach = 50

func (x Explanation) print(w io.Writer, query string) error {
	var text strings.Builder
	verdict := "Not cacheable"
	if x.Cacheable {
		verdict = "Cacheable"
	}
	fmt.Fprintf(&text, "%s in database %s under --rules %s.\n", verdict, x.Database, x.Rules)
	if !x.Cacheable && x.CacheableUnderExtended != nil && *x.CacheableUnderExtended {
		text.WriteString("--rules extended would cache it, on the terms given below.\n")
	}
	x.printPolicy(&text)
	lines := strings.Split(query, "\n")
	for _, f := range x.Failures {
		fmt.Fprintf(&text, "\n%s\n", f.sentence)
		if f.Line > 0 {
			fmt.Fprintf(&text, "  line %d, column %d:\n%s", f.Line, f.Column, excerpt(lines[f.Line-1], f.Column))
		}
	}
	x.printTables(&text)
	if x.Cacheable {
		fmt.Fprintf(&text, "\nProvided that, when it runs:\n  %s\n", strings.Join(x.Conditions, "\n  "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (x Explanation) printPolicy(text *strings.Builder) {
	if x.Policy != "" {
		fmt.Fprintf(text, "The policy that applies is %q.\n", x.Policy)
	}
	if x.Cacheable && x.bound > 0 {
		fmt.Fprintf(text, "A hit is at most %v stale.\n", x.bound)
	}
}

func (x Explanation) printTables(text *strings.Builder) {
	if len(x.Tables) == 0 {
		return
	}
	width := 0
	for _, table := range x.Tables {
		width = max(width, len(table.Name))
	}
	text.WriteString("\nTables read, and their change source:\n")
	for _, table := range x.Tables {
		fmt.Fprintf(text, "  %-*s  %s\n", width, table.Name, cmp.Or(table.Source, "none"))
	}
}

// excerpt shows a line with a caret under a column. Control characters would move the caret, or the terminal.
func excerpt(line string, column int) string {
	shown := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line))
	start, end := max(0, column-1-excerptReach), min(len(shown), column-1+excerptReach)
	return fmt.Sprintf("    %s\n    %*s\n", strings.TrimRight(string(shown[start:end]), " "), column-start, "^")
}
