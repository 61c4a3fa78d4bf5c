package extended

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// spacedToken matches a token and the white space before it. The test has a lexer of its own,
// because the product's is under test.
var spacedToken = regexp.MustCompile(`(\s*)(N?'[^']*'|\[[^\]]*\]|"[^"]*"|[\pL\pN_@]+|[<>!]=|<>|\S)`)

// respace changes some of the gaps between a text's tokens, and the case of some keywords and of a few names.
func (g *traffic) respace(text string) string {
	var out strings.Builder
	oneIn := pick(g, 2, 4, 8)
	for _, match := range spacedToken.FindAllStringSubmatch(text, -1) {
		gap, token := match[1], match[2]
		if g.IntN(oneIn) == 0 {
			gap = pick(g, " ", " ", "  ", "\t", "\n", "\r\n", "/**/", " /* a /* nested */ remark */ ", " -- a remark\n")
		} else if strings.Contains("(),=+*<>", token) && g.IntN(oneIn) == 0 {
			gap = ""
		}
		if plainWord.MatchString(token) && g.IntN(4*oneIn) == 0 && (token == strings.ToUpper(token) || g.IntN(4) == 0) {
			token = strings.ToLower(token)
		}
		out.WriteString(gap + token)
	}
	return out.String() + pick(g, "", "", ";", " ;\n", " -- the end")
}

// spacedNames are those of playSpacing's columns. They are this long because Babelfish 4.2.0
// crashes on a column such as "i .ID", with no alias, if its name has fewer than 32 bytes.
var spacedNames = strings.NewReplacer("$ID", "Identifier_Of_The_Row_In_The_Ledger", "$N", "Amount_Of_The_Row_Before_Any_Returns")

func createSpacedTable(t *testing.T, b *testbed.Backend) {
	b.Exec(t, spacedNames.Replace("CREATE TABLE dbo.ledger ($ID int, $N int); INSERT INTO dbo.ledger VALUES (1, 10), (2, 20), (3, NULL)"),
		"GRANT SELECT ON dbo.ledger TO ann; GRANT SELECT ON dbo.ledger TO bob")
}

// playSpacing sends one query in several layouts. Most columns have no alias, because a
// server may take their names from the text as it was typed.
func (g *traffic) playSpacing() {
	columns := []string{
		"i.$ID", "i.$N", "i.[$N]", "($ID)", "i.*", "-i.$ID", "i.$ID Total", "Total = i.$N", "i.$N AS [Grand Total]", "i.$N 'Total'", "N'a  b'",
		"ABS(i.$N)", "COALESCE(i.$N, 0)", "CAST(i.$N AS DECIMAL(9, 2))", "CASE WHEN i.$N >= 20 THEN 1 END", "(SELECT MAX(j.$ID) FROM dbo.ledger j)",
	}
	text := spacedNames.Replace("SELECT " + pick(g, "", "", "DISTINCT ", "TOP 2 ") + "i.$ID AS k, " + pick(g, columns[:4]...) + ", " + pick(g, columns...) +
		" FROM " + pick(g, "dbo.ledger i", "ledger AS i", "(SELECT t.$ID, t.$N FROM dbo.ledger t) i") +
		" WHERE " + pick(g, "i.$ID <> 2", "i.$N IS NOT NULL", "i.$ID IN (1, 3)") + " ORDER BY k")
	layouts := []string{text, g.respace(text), g.respace(text), g.respace(text)}
	g.Shuffle(len(layouts), func(i, j int) { layouts[i], layouts[j] = layouts[j], layouts[i] })
	for _, layout := range append(layouts, layouts[0]) {
		g.ask(g.anySession(), pooled(batch(layout)))
	}
}
