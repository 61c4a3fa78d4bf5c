package insights_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// confirm presses a button and agrees to its question.
func (b *browser) confirm(selector, outcome string) {
	b.t.Helper()
	b.click(selector)
	b.click("#confirm-proceed")
	b.awaitMention("#confirm-outcome", outcome)
	b.fits()
	b.click("#confirm-cancel")
}

func TestPageInAnIncidentOnAPhone(t *testing.T) {
	const odd = "SELECT COUNT(*) AS n FROM dbo.[a.b c]"
	b := openBrowser(t)
	path, save := configFile(t)
	bed := testbed.New(t, "--config", path, testbed.Traffic.Flag())
	s := bed.Session(t)
	s.Exec("CREATE TABLE dbo.[a.b c] (id int)")
	s.Warm(total)
	s.Warm(odd)
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch), chromedp.Navigate(bed.URL))
	b.await("#state", "Live")
	b.fits()
	expect(t, "buttons too small for a finger", b.eval(`[...document.querySelectorAll("button")].filter((e) => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).length`), "0")

	b.click("[data-action=bypass]")
	expect(t, "the button that Enter would press", b.focused(), "Cancel")
	s.Hit(total)
	b.click("#confirm-cancel")
	s.Hit(total)

	b.confirm("[data-action=bypass]", "Nothing is served")
	b.await("#state", "Bypassed")
	s.Relayed(eligibility.BypassSwitch, total)
	b.confirm("[data-action=resume]", "resumed")
	s.Hit(total)

	b.confirm("#tables [data-table='dbo.a.b c']", "cleared")
	s.Miss(odd)
	s.Hit(total)
	b.confirm("#databases [data-database='"+bed.Database+"']", "cleared")
	s.Miss(total)

	save("rules: extnded")
	b.confirm("[data-action=reload]", "Nothing has changed")
	s.Relayed(eligibility.WindowFunction, ranked)
	save("rules: extended\nmemory-size: 99MiB")
	b.confirm("[data-action=reload]", "Now in force: rules. These need a restart: memory-size.")
	s.Warm(ranked)

	b.click("#queries [data-action=detail]")
	b.awaitMention("#detail", "Why it missed")
	b.fits()
	b.click("#detail [data-action=close]")

	bed.Shim.Close()
	b.await("#state", "Backend unreachable")
	mentions(t, b.text("#notices"), "The monitor cannot query the backend")
}

func TestPageByKeyboardAndMouseWhileItIsRedrawn(t *testing.T) {
	b := openBrowser(t)
	p := demoSite(t, "--min-table-rows", "0")
	s := p.Session(t)
	numbered := func(i int) string { return fmt.Sprintf("SELECT COUNT(*) AS n%d FROM dbo.stores", i) }
	for i := range 11 {
		s.Miss(numbered(i))
	}
	long := "SELECT COUNT(*) AS long_one FROM dbo.stores /* " + strings.Repeat("x", 8000) + " */"
	s.Miss(long)
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(p.URL))
	b.await("#queries .more", "10 of 13 Show more") // with the ALTER DATABASE

	b.tabTo("Show more queries")
	b.do(chromedp.KeyEvent(" "))
	b.awaitTrue(`document.querySelectorAll("#queries tbody tr").length === 13`)
	b.tabTo("Details of SELECT COUNT(*) AS long_one")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitMention("#detail", "The text is cut here")
	b.tabTo("Copy the query")
	b.do(chromedp.KeyEvent(kb.Enter))
	expect(t, "the copied text", b.clipboard() == long[:8000], "true")
	b.do(chromedp.KeyEvent(kb.Escape))
	mentions(t, b.focused(), "long_one")

	// The focused row climbs in a list that goes on being redrawn.
	b.eval(`[...document.querySelectorAll("#queries [aria-label*='AS n']")].at(-1).focus()`)
	focus := b.focused()
	last := strings.TrimPrefix(focus, "Details of ")
	const place = `document.activeElement.closest("tr")?.rowIndex`
	start := b.eval(place)
	testbed.Eventually(t, "the row to move", func() bool {
		for range 20 {
			s.Query(last)
		}
		return b.eval(place) != start
	})
	expect(t, "the focus", b.focused(), focus)

	// A selection holds its own panel, and no other.
	selected := b.eval(`(getSelection().selectAllChildren(document.querySelector("#queries .sql")), getSelection())`)
	s.Miss(numbered(20))
	b.awaitTrue(`getComputedStyle(document.getElementById("queries"), "::after").content.includes("Paused")`)
	b.awaitMention("#reasons", "first_run 13")
	b.do(chromedp.KeyEvent("c", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	expect(t, "what Ctrl+C copies", b.clipboard(), selected)
	b.awaitMention("#queries", numbered(20))

	// A slow click spans a redraw that would have changed the list.
	x, y := b.centre("#queries tbody tr:nth-child(2) button")
	hash := b.eval(`document.querySelector("#queries tbody tr:nth-child(2)").dataset.key`)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	s.Miss("SELECT COUNT(*) AS n FROM dbo.stores a, dbo.stores b, dbo.stores c")
	p.Post(t, "/api/bypass", `{"bypass": true}`)
	b.await("#state", "Bypassed")
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.awaitMention("#detail", hash)
	b.do(chromedp.KeyEvent(kb.Escape))

	b.tabTo("Metrics")
	b.eval("document.querySelector('#controls button').focus()")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.tabTo("Resume")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await("#state", "Live")
	s.Hit(numbered(20))
	console, _ := b.seen()
	expect(t, "the console", console, "[]")
}

func TestPageLeadsWithTheShareOfAllBackendTime(t *testing.T) {
	b := openBrowser(t)
	p, _ := testbed.Demo(t, "--sales-rows", "5000", "--min-table-rows", "0")
	p.Enable(t)
	s := p.Session(t)
	s.Warm(byRegion)
	for range 3 {
		s.Hit(byRegion)
		s.Same(strings.Replace(byRegion, "GROUP BY", "WHERE f.sale_date < GETDATE() GROUP BY", 1))
	}
	b.do(chromedp.Navigate(p.URL))
	b.await("#state", "Live")
	var saved, relayed float64
	_, err := fmt.Sscanf(fmt.Sprint(s.Query(`SELECT CAST(SUM(CASE WHEN result_cache_hit = 2 THEN result_cache_saved_ms END) AS float),
		CAST(SUM(CASE WHEN result_cache_hit < 2 THEN total_elapsed_time_us END) AS float) / 1000 FROM `+requests).Rows()), "[[%g %g]]", &saved, &relayed)
	check(t, err)
	type status struct {
		Net     float64 `json:"net_time_saved_ms"`
		Backend float64 `json:"uncached_backend_time_ms"`
		Share   float64 `json:"net_share_saved"`
	}
	testbed.Eventually(t, "the headline to be the status's share", func() bool {
		shown, _ := strconv.ParseFloat(strings.NewReplacer("%", "", "−", "-").Replace(b.text(headline)), 64)
		return math.Abs(shown-100*getJSON[status](t, p, "/api/status").Share) <= 0.1
	})
	if got := getJSON[status](t, p, "/api/status"); got.Backend < saved+relayed-1 || got.Net >= saved || got.Share != got.Net/got.Backend {
		t.Errorf("%+v, where hits saved %g ms and the rest took %g", got, saved, relayed)
	}
}

func TestPageUnderObserve(t *testing.T) {
	b := openBrowser(t)
	p := demoSite(t, "--observe", "--min-table-rows", "0")
	s := p.Session(t)
	for range 4 {
		s.Query(byRegion)
	}
	b.do(chromedp.Navigate(p.URL))
	b.await("#state", "Observing")
	mentions(t, b.text("#figures"), "Backend time it would save", "3 of 5 requests; 4 were cacheable")
	mentions(t, b.text("#queries"), "Would hit", "Misses: first_run 4 75%")
	mentions(t, b.text("#rate-chart .legend"), "Of cacheable 75%")
	mentions(t, b.text("#what-if"), "As configured", "--rules extended --max-staleness 10s", "--max-staleness 5m", "3 hits")
	expect(t, "that the headline is the first scenario's share",
		b.eval(`document.querySelector("`+headline+`").textContent === document.querySelector("#what-if b").textContent`), "true")
}
