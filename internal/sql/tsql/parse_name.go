package tsql

import (
	"strconv"
	"strings"
)

func (p *parser) name() string {
	if !p.peek(0).isName() {
		p.expected("a name")
	}
	return p.next().Value()
}

func (p *parser) variable() string { return p.take(VariableToken, "a variable").Text }

// optionalNames reads (a, b) if it comes next.
func (p *parser) optionalNames() []string {
	if !p.is("(") || p.atParenQuery() {
		return nil
	}
	return parenList(p, p.name)
}

// nameParts reads a.b..c, leaving a final .* unread.
func (p *parser) nameParts() []string {
	var parts []string
	for p.is(".") {
		p.next()
		parts = append(parts, "")
	}
	parts = append(parts, p.name())
	for p.is(".") && !p.is(".", "*") {
		p.next()
		switch {
		case p.is("."):
			parts = append(parts, "")
		case pseudoColumns[p.word()]:
			parts = append(parts, p.keyword())
		default:
			parts = append(parts, p.name())
		}
	}
	return parts
}

var pseudoColumns = newWordSet("IDENTITYCOL ROWGUIDCOL")

func (p *parser) objectName() ObjectName {
	start := p.start()
	return p.toObjectName(start, p.nameParts())
}

func (p *parser) toObjectName(start int, parts []string) ObjectName {
	var four [4]string
	if len(parts) > len(four) {
		p.fail("a name of more than four parts")
	}
	if parts[len(parts)-1] == "" {
		p.fail("an empty name")
	}
	// SQL Server reads .t as t, and Babelfish as dbo.t.
	if len(parts) == 2 && parts[0] == "" {
		p.fail("a name that starts with one dot")
	}
	copy(four[len(four)-len(parts):], parts)
	return ObjectName{Span: p.from(start), Server: four[0], Database: four[1], Schema: four[2], Object: four[3]}
}

func (p *parser) columnRef() *ColumnRef {
	start := p.start()
	return finish(p, start, &ColumnRef{Parts: p.nameParts()})
}

var builtInTypes = newWordSet(`BIGINT BINARY BIT CHAR CURSOR DATE DATETIME DATETIME2 DATETIMEOFFSET DECIMAL FLOAT
	IMAGE INT JSON MONEY NCHAR NTEXT NUMERIC NVARCHAR REAL SMALLDATETIME SMALLINT SMALLMONEY SQL_VARIANT TEXT
	TIME TIMESTAMP TINYINT UNIQUEIDENTIFIER VARBINARY VARCHAR XML`)

// namedTypes come with the server but are looked up like a user's, so their case may matter.
var namedTypes = newWordSet("GEOGRAPHY GEOMETRY HIERARCHYID SYSNAME VECTOR")

// typeSynonyms has each phrase before any that it starts with.
var typeSynonyms = [][2]string{
	{"DOUBLE PRECISION", "float"}, {"BINARY VARYING", "varbinary"}, {"INTEGER", "int"}, {"DEC", "decimal"},
	{"CHAR VARYING", "varchar"}, {"CHARACTER VARYING", "varchar"}, {"CHARACTER", "char"},
	{"NATIONAL CHAR VARYING", "nvarchar"}, {"NATIONAL CHARACTER VARYING", "nvarchar"}, {"NCHAR VARYING", "nvarchar"},
	{"NATIONAL CHAR", "nchar"}, {"NATIONAL CHARACTER", "nchar"}, {"NATIONAL TEXT", "ntext"},
	{"ROWVERSION", "timestamp"}, {"CURSOR VARYING", "cursor"}, {"CURSOR", "cursor"},
}

func (p *parser) dataType() *DataType {
	start := p.start()
	t := p.typeName()
	if p.is("(") && !p.atParenQuery() {
		p.next()
		p.typeArguments(t)
		p.expect(")")
	}
	return finish(p, start, t)
}

func (p *parser) typeName() *DataType {
	if !p.peek(1).Is(".") {
		for _, synonym := range typeSynonyms {
			if p.acceptOne(synonym[0]) != "" {
				return &DataType{Name: synonym[1], BuiltIn: true}
			}
		}
		if builtInTypes[p.word()] {
			return &DataType{Name: strings.ToLower(p.keyword()), BuiltIn: true}
		}
	}
	name := p.objectName()
	upper := upperASCII(name.Object)
	if (name.Schema == "" || upperASCII(name.Schema) == "SYS") && (builtInTypes[upper] || namedTypes[upper]) {
		return &DataType{Name: strings.ToLower(upper), BuiltIn: true}
	}
	return &DataType{Schema: name.Schema, Name: name.Object}
}

func (p *parser) typeArguments(t *DataType) {
	switch {
	case t.Name == "xml":
		p.acceptOne("CONTENT", "DOCUMENT")
		p.objectName()
	case p.accept("MAX"):
		t.Max = true
	default:
		t.Args = []int{int(p.integer())}
		if !p.accept(",") {
			return
		}
		if t.Name == "vector" {
			p.unreserved("an element type")
		} else {
			t.Args = append(t.Args, int(p.integer()))
		}
	}
}

func (p *parser) integer() int64 {
	sign := p.acceptOne("-", "+")
	n, err := strconv.ParseInt(sign+p.peek(0).Text, 10, 64)
	if err != nil {
		p.expected("an integer")
	}
	p.next()
	return n
}
