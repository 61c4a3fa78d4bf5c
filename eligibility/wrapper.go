package eligibility

import (
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// correlationID returns the id that Power BI sets in a batch's first statement and
// clears in its last, or nil if the batch is not of that shape.
func correlationID(statements []tsql.Statement) *tsql.Literal {
	if len(statements) < 3 {
		return nil
	}
	id, cleared := correlationValue(statements[0]), correlationValue(statements[len(statements)-1])
	// The server refuses a very long value, and a hit would hide that error.
	const longest = 128
	if id == nil || !id.IsString() || len(id.Value) > longest || cleared == nil || cleared.Kind != tsql.NullLiteral {
		return nil
	}
	return id
}

func correlationValue(statement tsql.Statement) *tsql.Literal {
	exec, ok := statement.(*tsql.Exec)
	if !ok || len(exec.Args) != 2 || exec.ReturnVariable != "" {
		return nil
	}
	name := exec.Procedure
	system := name.IsBare() || name.Server == "" && name.Database == "" && strings.EqualFold(name.Schema, "sys")
	key := literalArgument(exec.Args[0], "@key")
	if !system || !strings.EqualFold(name.Object, "sp_set_session_context") || key == nil || key.Value != "client_correlation_id" {
		return nil
	}
	return literalArgument(exec.Args[1], "@value")
}

func literalArgument(argument *tsql.Argument, name string) *tsql.Literal {
	if argument.Name != "" && !strings.EqualFold(argument.Name, name) {
		return nil
	}
	literal, _ := argument.Value.(*tsql.Literal)
	return literal
}
