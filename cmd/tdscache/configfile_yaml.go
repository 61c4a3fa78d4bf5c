package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The file is walked as nodes, since the library's decoding errors quote values, and a value may be a password.

const singleQuotes = "put the value in single quotes"

type yamlEntry struct {
	key   string
	line  int
	value *yaml.Node
}

var looksLikeName = regexp.MustCompile(`^[^=:;@]*$`)

// safeKey does not repeat a key that may be a piece of a connection string.
func (e yamlEntry) safeKey() string {
	if looksLikeName.MatchString(e.key) {
		return strconv.Quote(e.key)
	}
	return "the text before the colon"
}

// yamlDocument returns a file's top-level entries. The library reads UTF-8 and UTF-16.
func yamlDocument(content []byte) ([]yamlEntry, error) {
	all := yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return yamlEntries(&all)
		case err != nil:
			return nil, explainSyntax(withLine(err, content))
		}
		if _, err := yamlEntries(document.Content[0]); err != nil {
			return nil, err
		}
		all.Content = append(all.Content, document.Content[0].Content...) // a --- line must not hide what follows
	}
}

var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// withLine names the first line by which the file fails in this way. The library names no
// line for some errors, and for a wrong indentation the start of the whole list.
func withLine(err error, content []byte) error {
	text, _, _ := transform.Bytes(encoding.BOMOverride(transform.Nop), content) // What cannot be decoded has no line.
	lines := bytes.SplitAfter(text, []byte("\n"))
	at := sort.Search(len(lines), func(last int) bool {
		decoder := yaml.NewDecoder(bytes.NewReader(bytes.Join(lines[:last+1], nil)))
		for {
			if failure := decoder.Decode(new(yaml.Node)); failure != nil {
				return failure.Error() == err.Error()
			}
		}
	})
	if at == len(lines) {
		return err
	}
	return fmt.Errorf("line %d: %s", at+1, libraryPrefix.ReplaceAllString(err.Error(), ""))
}

func explainSyntax(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	mentions := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(message) }
	switch {
	case mentions("anchor|alphabetic or numeric"):
		message = regexp.MustCompile(`^line \d+: `).FindString(message) + "a value starts with * or &; " + singleQuotes
	case mentions("escape|hexdecimal"):
		message += `; \ starts an escape in double quotes, so ` + singleQuotes
	case mentions("tab character|cannot start any token"):
		message += "; indent with spaces, and if a value starts with punctuation, " + singleQuotes
	case mentions("mapping values|expected ':'"):
		message += "; check the indentation, and that a plain space follows each key's colon, here and on the line before"
	case mentions("expected key|'-' indicator"):
		message += "; check the indentation, and if a value starts with [ or holds a quote, " + singleQuotes
	case mentions("UTF|Unicode|control characters"):
		message += "; save the file as UTF-8"
	}
	return errors.New(message)
}

// yamlEntries returns a mapping's entries in order. A mapping may be left empty.
func yamlEntries(node *yaml.Node) ([]yamlEntry, error) {
	if node.Kind != yaml.MappingNode && node.ShortTag() != "!!null" {
		return nil, fmt.Errorf(`line %d: expected lines of the form "key: value", with a space after the colon`, node.Line)
	}
	var entries []yamlEntry
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		entry := yamlEntry{key: strings.TrimSpace(key.Value), line: key.Line, value: value}
		folded := strings.ToLower(entry.key)
		if first, repeated := lines[folded]; repeated {
			return nil, fmt.Errorf("line %d: %s is already set on line %d", entry.line, entry.safeKey(), first)
		}
		lines[folded] = entry.line
		entries = append(entries, entry)
	}
	return entries, nil
}

// yamlScalar refuses what YAML reads, without complaint, as something other than what was typed.
func yamlScalar(node *yaml.Node) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("expected a single value; if it starts with [ or {, " + singleQuotes)
	case node.Style&yaml.TaggedStyle != 0, node.Anchor != "" && node.Value == "":
		return "", errors.New("the value starts with ! or &; " + singleQuotes)
	case node.Style&yaml.DoubleQuotedStyle != 0 && strings.ContainsFunc(node.Value, unicode.IsControl): // as in "C:\tdscache\new"
		return "", errors.New(`\ starts an escape in double quotes; ` + singleQuotes)
	case node.ShortTag() == "!!null":
		return "", nil
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return strings.TrimSpace(node.Value), nil
	}
	return node.Value, nil
}
