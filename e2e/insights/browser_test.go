package insights_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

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
