package changestream

import (
	"strings"
	"testing"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]bool{
		"postgres://u:Sesame@127.0.0.1/db":                       true,
		" postgresql://u:Sesame%40%2F@127.0.0.1:5432/db\r\n":     true,
		"postgres://u:Sesame@127.0.0.1/db?replication=database":  true,
		"postgres://127.0.0.1/db?user=u@corp&password=Sesame":    true,
		"host=127.0.0.1 user=u password='Sesame @/' dbname=db":   true,
		"postgres://u:open@Sesame@127.0.0.1/db":                  false,
		"postgres://u:12/Sesame@127.0.0.1/db":                    false,
		"postgres://u:Sesame%@127.0.0.1/db":                      false,
		"postgres://u:Sesame@127.0.0.1:port/db":                  false,
		"postgres://u:Sesame@127.0.0.1/db?sslmode=perhaps":       false,
		"sqlserver://u:Sesame@127.0.0.1?database=db":             false,
		"Server=127.0.0.1;User Id=u;Password=Sesame;Database=db": false,
		" ": false,
	} {
		_, err := parseURL(url)
		if (err == nil) != want || err != nil && strings.Contains(err.Error(), "Sesame") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}

func TestNamesStandby(t *testing.T) {
	for setting, want := range map[string]bool{
		"": false, "a, b": false, "FIRST 2 (a, b)": false, "*": true, `ANY 1 (a, "*")`: true, `2 ("TDSCACHE change stream", a)`: true,
	} {
		if got := namesStandby(setting, applicationName); got != want {
			t.Errorf("%q: got %t", setting, got)
		}
	}
}
