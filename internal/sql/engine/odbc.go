package engine

import "github.com/tdscache/tdscache/internal/sql/tsql"

// odbcNames are the functions of {fn ..} that T-SQL has under another name.
var odbcNames = map[string]string{
	"UCASE": "UPPER", "LCASE": "LOWER", "LENGTH": "LEN", "LOCATE": "CHARINDEX", "IFNULL": "ISNULL", "REPEAT": "REPLICATE",
	"DAYOFMONTH": "DAY", "NOW": "GETDATE", "CURDATE": "CURRENT_DATE", "USER": "USER_NAME", "DATABASE": "DB_NAME",
}

func (c *compiler) odbcFunction(sc *scope, e tsql.Expr) expr {
	call, ok := e.(*tsql.Call)
	if !ok {
		return c.scalar(sc, e)
	}
	renamed := *call
	switch name := call.BuiltIn; name {
	case "QUARTER", "WEEK", "DAYOFYEAR", "HOUR", "MINUTE", "SECOND":
		renamed.BuiltIn, renamed.Args = "DATEPART", append([]tsql.Expr{&tsql.Keyword{Word: name}}, call.Args...)
	default:
		if own, ok := odbcNames[name]; ok {
			renamed.BuiltIn, renamed.Name.Object = own, own
		}
	}
	return c.call(sc, &renamed)
}
