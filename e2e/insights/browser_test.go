package insights_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// browser is one tab of a headless Chromium that can resolve no name.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu                 sync.Mutex
	console, requested []string
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testbed.WaitLimit),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &browser{t: t, ctx: ctx}
	b.do()

	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for message, err := range messages {
			if err == nil {
				b.note(&b.console, message.Text)
			}
		}
	}()
	go func() {
		for event, err := range requests {
			if err == nil {
				b.note(&b.requested, event.Request.URL)
			}
		}
	}()
	return b
}

func (b *browser) note(list *[]string, item string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, item)
}

func (b *browser) seen() (console, requested []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.console), slices.Clone(b.requested)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

// eval returns the expression's value as text, once any promise has settled.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	check(b.t, err)
	return text
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(`document.querySelector("` + selector + `")?.innerText.replace(/\s+/g, " ").trim()`)
}

func (b *browser) await(selector, want string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector+" to read "+want, func() bool { return b.text(selector) == want })
}

func (b *browser) prefer(colorScheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: colorScheme}}})
	check(b.t, err)
}

func (b *browser) awaitMention(selector, part string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector+" to mention "+part, func() bool { return strings.Contains(b.text(selector), part) })
}

func (b *browser) awaitTrue(expression string) {
	b.t.Helper()
	testbed.Eventually(b.t, expression, func() bool { return b.eval(expression) == "true" })
}

// centre scrolls to an element, and returns its place in the window.
func (b *browser) centre(selector string) (x, y float64) {
	b.t.Helper()
	b.awaitTrue(`document.querySelector("` + selector + `")?.checkVisibility()`)
	place := decode[[2]float64](b.t, b.eval(`(() => {
		const element = document.querySelector("`+selector+`");
		element.scrollIntoView({block: "center"});
		const {x, y, width, height} = element.getBoundingClientRect();
		return JSON.stringify([x + width / 2, y + height / 2]);
	})()`))
	return place[0], place[1]
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.centre(selector)))
}

func (b *browser) focused() string {
	b.t.Helper()
	return b.eval("document.activeElement.ariaLabel ?? document.activeElement.textContent")
}

// tabTo presses Tab until the focus is on an element whose name has that start.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	for range 60 {
		if b.do(chromedp.KeyEvent(kb.Tab)); strings.HasPrefix(b.focused(), name) {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q, and ends on %.80q", name, b.focused())
}

// clipboard pastes into a field of its own, which must be inside any open dialog to take the focus.
func (b *browser) clipboard() string {
	b.t.Helper()
	b.eval(`(window.before = document.activeElement,
		(document.querySelector("dialog[open]") ?? document.body).appendChild(document.createElement("textarea")).focus())`)
	b.do(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	return b.eval(`(window.field = document.activeElement, field.remove(), before.focus(), field.value)`)
}

// fits waits until nothing reaches past its side of the window, of a card or of a dialog.
func (b *browser) fits() {
	b.t.Helper()
	b.awaitTrue(`[document.documentElement, ...document.querySelectorAll(".card, dialog")].every((e) => e.scrollWidth <= e.clientWidth)`)
}
