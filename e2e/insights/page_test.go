package insights_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	markup   = `<img src=x onerror="window.ran=1"></code><script>window.ran=1</script>`
	byRegion = "SELECT s.region, SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id GROUP BY s.region ORDER BY s.region"

	headline     = "#figures dd"
	hitRate      = "#figures .card:nth-child(2) dd"
	requestCount = "#figures .card:nth-child(4) dd"
)

func TestPage(t *testing.T) {
	b := openBrowser(t)
	p, warehouse := testbed.Demo(t, "--sales-rows", "2000", "--min-table-rows", "0", "--node", "<b>node")
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(p.URL))
	b.await("#state", "Live")
	expect(t, "the hit rate before any request", b.text(hitRate), "–")
	expect(t, "the queries before any request", b.text("#queries"), "No request in the last hour.")

	expect(t, "the headline before any request", b.text(headline), "–")
	mentions(t, b.text("#start"), "sqlcmd -S "+strings.Replace(p.Listen, ":", ",", 1), "It is off in every database", "SET RESULT_SET_CACHING ON", "tdscache explain")
	b.awaitMention("#databases", "demo off")

	p.Enable(t)
	s := p.Session(t)
	s.Warm(byRegion)
	s.Hit(byRegion)
	warehouse.Exec(t, testbed.Raise, "CREATE TABLE dbo.[<i>t] (id int)")
	s.Warm(byRegion)
	s.Warm("SELECT id FROM dbo.[<i>t]")
	s.Hit(byRegion)
	withMarkup := "SELECT '" + markup + strings.Repeat("w", 600) + "' AS html,\n  COUNT(*) AS n FROM dbo.sales WHERE sale_date < GETDATE()"
	s.Miss(withMarkup)

	t.Run("follows the traffic without a reload", func(t *testing.T) {
		b.await(requestCount, "10")
		expect(t, "the hit rate", b.text(hitRate), "50%")
		expect(t, "the steps to a first hit", b.text("#start"), "")
		mentions(t, b.text("#databases"), "demo on", "fabric rules · each hit is checked")
		mentions(t, b.text("#queries"), byRegion+" Details Misses: ", " 6 66.6%")
		mentions(t, b.text("#advice"), "runtime_constant 1 request", "GETDATE", "pass it as a parameter")
		if advice := b.text("#advice"); strings.Contains(advice, "tables_changed") || !strings.HasPrefix(b.text("#advice .sql"), "SELECT ") {
			t.Errorf("one write gets advice, or the example cannot be run: %s", advice)
		}
		mentions(t, b.text("#reasons"), "first_run 2", "tables_changed 1")
		mentions(t, b.text("#tiers"), "Memory", "of 256 MiB 2 results", "Disk")
		mentions(t, b.text("#tables"), "demo.dbo.sales change-tracking", "demo.dbo.stores counters none seen", "demo.dbo.<i>t counters")
		if sales := b.text("#tables tbody tr"); !strings.HasPrefix(sales, "demo.dbo.") || !strings.HasSuffix(sales, " s ago Clear") {
			t.Errorf("the table that changed last reads %q", sales)
		}
		expect(t, "the rate chart's legend", b.text("#rate-chart .legend"), "Of all requests 50% Of cacheable 62.5%")
		expect(t, "lines drawn", b.eval(`[...document.querySelectorAll("path.line")].filter((p) => /^M[\d.]+,[\d.]+/.test(p.getAttribute("d"))).length`), "5")
	})
	t.Run("text stays text", func(t *testing.T) {
		mentions(t, b.eval(`document.getElementById("queries").textContent`), markup)
		mentions(t, b.eval(`document.getElementById("advice").textContent`), markup)
		mentions(t, b.text("#facts"), "<b>node")
		expect(t, "injected", b.eval(`[window.ran, document.querySelectorAll("main img, main script, main i").length]`), ",0")
	})
	t.Run("controls", func(t *testing.T) {
		b.do(chromedp.Click("#range label:last-child"))
		mentions(t, b.text("#figures"), "over 60 min")
	})
	t.Run("a query's details", func(t *testing.T) {
		b.click("#queries [aria-label*='s.region']")
		b.awaitMention("#detail", byRegion)
		mentions(t, b.text("#detail"), "Tables dbo.sales, dbo.stores", "first_run 1 run", "was stored. dbo.sales Nothing to change.")
		b.click("#detail [data-action=close]")

		b.click("#advice [data-action=detail]")
		b.awaitMention("#detail", "runtime_constant")
		mentions(t, b.text("#detail"), markup, "Tables dbo.sales", "GETDATE", "--rules extended")
		expect(t, "injected", b.eval(`[window.ran, document.querySelectorAll("dialog img, dialog script").length]`), ",0")
		b.click("#detail [data-action=copy]")
		expect(t, "the copied text", b.clipboard(), withMarkup)
		b.click("#detail [data-action=close]")
	})
	t.Run("light and dark", func(t *testing.T) {
		for scheme, want := range map[string]string{"light": "rgb(244, 246, 248)", "dark": "rgb(13, 18, 24)"} {
			b.prefer(scheme)
			expect(t, scheme, b.eval("getComputedStyle(document.body).backgroundColor"), want)
		}
	})
	t.Run("fits a narrow screen", func(t *testing.T) {
		for _, width := range []int64{320, 700, 1000} {
			b.do(chromedp.EmulateViewport(width, 700))
			b.fits()
		}
	})
	t.Run("asks nothing of others, and breaks no policy", func(t *testing.T) {
		console, requested := b.seen()
		expect(t, "the console", console, "[]")
		mentions(t, fmt.Sprint(requested), "/api/dashboard")
		for _, address := range requested {
			if !strings.HasPrefix(address, p.URL+"/") {
				t.Errorf("the page asked for %s", address)
			}
		}
	})
	t.Run("says when the proxy is gone", func(*testing.T) {
		p.Kill()
		b.await("#state", "The proxy did not answer, retrying")
	})
}

func TestPageTakesTheTokenAsAPassword(t *testing.T) {
	b := openBrowser(t)
	p := testbed.NewEmbedded(t).Serve(t, nil, "--http-token", token)
	b.do(chromedp.Navigate(strings.Replace(p.URL, "://", "://me:"+token+"@", 1)))
	b.await("#state", "Live")
	b.confirm("[data-action=bypass]", "Nothing is served")
	b.confirm("[data-action=resume]", "resumed")

	// The browser now holds the token for that address, and would send it for any page.
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") }))
	defer foreign.Close()
	b.do(chromedp.Navigate(foreign.URL))
	expect(t, "a foreign page's read", b.eval(`fetch("`+p.URL+`/api/dashboard", {credentials: "include"}).then((r) => r.text(), () => "refused")`), "refused")
	b.eval(`fetch("` + p.URL + `/api/bypass", {method: "POST", mode: "no-cors", credentials: "include", body: '{"bypass": true}'}).catch(() => {})`)
	_, status := send(t, p, "GET /api/status", "Authorization", "Bearer "+token)
	mentions(t, status, `"bypass":false`)
}
