package tsql

import "strings"

// The built-in functions that a cached query may call, separated by spaces. Not every server
// has all of them, and a user's function may have the same name.
const (
	// DeterministicFunctions depend only on their arguments and on the session's settings.
	DeterministicFunctions = `
		ABS ACOS ASIN ATAN ATN2 CEILING COS COT DEGREES EXP FLOOR LOG LOG10 PI POWER RADIANS ROUND SIGN SIN SQRT SQUARE TAN
		COALESCE ISNULL NULLIF IIF CHOOSE GREATEST LEAST ISNUMERIC DATALENGTH
		DAY MONTH YEAR DATEADD DATEDIFF DATEDIFF_BIG DATE_BUCKET EOMONTH SWITCHOFFSET TODATETIMEOFFSET
		DATEFROMPARTS DATETIMEFROMPARTS DATETIME2FROMPARTS DATETIMEOFFSETFROMPARTS SMALLDATETIMEFROMPARTS TIMEFROMPARTS
		DATEPART DATENAME DATETRUNC ISDATE
		ASCII CHAR CHARINDEX CONCAT CONCAT_WS DIFFERENCE LEFT LEN LOWER LTRIM NCHAR PATINDEX QUOTENAME REPLACE REPLICATE
		REVERSE RIGHT RTRIM SOUNDEX SPACE STR STRING_ESCAPE STUFF SUBSTRING TRANSLATE TRIM UNICODE UNISTR UPPER
		AVG CHECKSUM_AGG COUNT COUNT_BIG GROUPING GROUPING_ID MAX MIN PRODUCT STDEV STDEVP STRING_AGG SUM VAR VARP
		CHECKSUM BINARY_CHECKSUM HASHBYTES COMPRESS DECOMPRESS BASE64_ENCODE BASE64_DECODE
		BIT_COUNT GET_BIT SET_BIT LEFT_SHIFT RIGHT_SHIFT
		ISJSON JSON_VALUE JSON_QUERY JSON_MODIFY JSON_OBJECT JSON_ARRAY JSON_PATH_EXISTS JSON_ARRAYAGG JSON_OBJECTAGG
		OPENJSON STRING_SPLIT GENERATE_SERIES
		REGEXP_LIKE REGEXP_REPLACE REGEXP_SUBSTR REGEXP_INSTR REGEXP_COUNT REGEXP_MATCHES REGEXP_SPLIT_TO_TABLE
		EDIT_DISTANCE EDIT_DISTANCE_SIMILARITY JARO_WINKLER_DISTANCE JARO_WINKLER_SIMILARITY
		VECTOR_DISTANCE VECTOR_NORM VECTOR_NORMALIZE`
	// WindowFunctions need an OVER or WITHIN GROUP clause.
	WindowFunctions = `
		ROW_NUMBER RANK DENSE_RANK NTILE LAG LEAD FIRST_VALUE LAST_VALUE CUME_DIST PERCENT_RANK PERCENTILE_CONT PERCENTILE_DISC`
	// LocalClocks and UTCClocks can be cached all day where only their date is used.
	LocalClocks = "GETDATE SYSDATETIME CURRENT_TIMESTAMP CURRENT_DATE"
	UTCClocks   = "GETUTCDATE SYSUTCDATETIME"
	// OtherClocks can only be cached under a staleness bound.
	OtherClocks = "SYSDATETIMEOFFSET CURRENT_TIME CURRENT_TIMEZONE CURRENT_TIMEZONE_ID"

	// ConnectionFunctions change only with the session's own requests.
	ConnectionFunctions = "SESSION_CONTEXT CONTEXT_INFO APP_NAME HOST_NAME"
	// NameFunctions tell who the session's login or user is.
	NameFunctions = `SUSER_SNAME SUSER_NAME SUSER_SID SUSER_ID SYSTEM_USER ORIGINAL_LOGIN
		USER_NAME USER_ID DATABASE_PRINCIPAL_ID CURRENT_USER SESSION_USER USER`
	// RoleFunctions test the membership of a role or a group.
	RoleFunctions = "IS_MEMBER IS_ROLEMEMBER IS_SRVROLEMEMBER"

	// XMLMethods and TypeMethods are the deterministic methods of xml, and of hierarchyid, geometry and geography.
	XMLMethods  = "value query exist nodes"
	TypeMethods = `ToString GetLevel GetAncestor GetDescendant IsDescendantOf GetReparentedValue
		STAsText STAsBinary STArea STLength STDistance STBuffer STCentroid STContains STWithin STIntersects STIntersection
		STEquals STUnion STEnvelope STIsValid STGeometryType STNumPoints STPointN MakeValid`
)

// CacheableFunctions lists in lower case every function that a cached query may call.
func CacheableFunctions() []string {
	return strings.Fields(strings.ToLower(strings.Join([]string{
		DeterministicFunctions, WindowFunctions, LocalClocks, UTCClocks, OtherClocks,
		ConnectionFunctions, NameFunctions, RoleFunctions, "FORMAT FORMATMESSAGE PARSENAME DB_NAME",
	}, " ")))
}
