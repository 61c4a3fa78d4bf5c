package tsql

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	teesqlast "github.com/sqlc-dev/teesql/ast"
	teesql "github.com/sqlc-dev/teesql/parser"
)

const corpusPath = "../../../../shared/data/selects/selects.jsonl"

func corpus(t *testing.T) []string {
	t.Helper()
	file, err := os.Open(corpusPath)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("no public queries at " + corpusPath)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var queries []string
	for decoder := json.NewDecoder(file); decoder.More(); {
		var record struct{ SQL string }
		if err := decoder.Decode(&record); err != nil {
			t.Fatal(err)
		}
		queries = append(queries, record.SQL)
	}
	return queries
}

func TestUnderstandsPublicQueries(t *testing.T) {
	queries := corpus(t)
	understood := 0
	for _, query := range queries {
		if _, err := Parse(query, Options{}); err != nil {
			t.Logf("%v\n%.300s", err, query)
			continue
		}
		understood++
		checkProperties(t, query, Options{})
	}
	t.Logf("understood %d of %d", understood, len(queries))
	if understood*100 < len(queries)*99 {
		t.Error("that is under 99%")
	}
}

func TestFindsEveryTableThatTeesqlFinds(t *testing.T) {
	compared := 0
	for _, query := range corpus(t) {
		batch, err := Parse(query, Options{})
		script, theirErr := teesql.Parse(context.Background(), strings.NewReader(query))
		if err != nil || theirErr != nil {
			continue
		}
		ours := map[string]bool{}
		for _, read := range Reads(batch) {
			ours[read.Name.Object] = true
		}
		Inspect(batch, func(node Node) bool {
			if cte, ok := node.(*CTE); ok { // teesql does not tell a CTE from a table
				ours[cte.Name] = true
			}
			return true
		})
		for _, table := range teesqlTables(reflect.ValueOf(script)) {
			compared++
			if !ours[table] {
				t.Errorf("missed %s in %s", table, query)
			}
		}
	}
	t.Logf("compared %d table references", compared)
	if compared < 2000 {
		t.Error("too few to mean anything")
	}
}

func teesqlTables(v reflect.Value) (tables []string) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return teesqlTables(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			tables = append(tables, teesqlTables(v.Index(i))...)
		}
	case reflect.Struct:
		if !v.CanInterface() {
			return nil
		}
		if table, ok := reflect.TypeAssert[teesqlast.NamedTableReference](v); ok && table.SchemaObject != nil {
			tables = append(tables, table.SchemaObject.BaseIdentifier.Value)
		}
		for i := range v.NumField() {
			tables = append(tables, teesqlTables(v.Field(i))...)
		}
	}
	return tables
}
