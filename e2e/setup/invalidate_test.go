package setup_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestInvalidateNamesAMisspeltTable(t *testing.T) {
	bed := testbed.New(t, testbed.Traffic.Flag())
	s := bed.Session(t)
	s.Exec("CREATE VIEW dbo.regions AS SELECT region FROM dbo.stores", "CREATE TABLE dbo.[Odd. one] (n int NULL)")
	s.Warm(testbed.Total)
	bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database": %q, "tables": ["dbo.STORES", "[dbo].[regions]", "Odd. one", "dbo.[Odd. one]"]}`, bed.Database))
	s.Hit(testbed.Total)

	body := fmt.Sprintf(`{"database": %q, "tables": ["dbo.slaes", "dbo.sales"]}`, bed.Database)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, bed.URL+"/api/invalidate", strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	contains(t, response.Status+string(answer), "404", "named dbo.slaes;")
	s.Miss(testbed.Total)
}
