// Package browser uses the console in real Chromium, against the real manager.
package browser

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/holdpoint/holdpoint/test/framework"
)

func TestBrowser(t *testing.T) {
	RunSuite(t, "The console in Chromium")
}

var (
	cluster *Cluster
	axe     string
	// w is new for each spec.
	w *World
)

var _ = BeforeSuite(func(ctx SpecContext) {
	source, err := os.ReadFile(filepath.Join(Root(), "test", "e2e", "node_modules", "axe-core", "axe.min.js"))
	Expect(err).NotTo(HaveOccurred(), "run these tests with `make test-e2e`")
	axe, cluster = string(source), StartCluster(ctx)
})

var _ = BeforeEach(func() { w = cluster.NewWorld() })

// tab is a browser of one person's.
type tab struct {
	ctx context.Context //nolint:containedctx // chromedp's handle on the tab
}

// signIn opens a login link, as `holdpoint dev` prints them.
func signIn(user *User) tab {
	GinkgoHelper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	DeferCleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	DeferCleanup(closeTab)
	Expect(chromedp.Do(ctx)).To(Succeed(), "these tests need Chromium on the PATH")
	t := tab{ctx}
	t.open("/login")
	t.check("login")
	t.do(chromedp.Navigate("about:blank"))
	_ = chromedp.Do(ctx, chromedp.Navigate(w.Manager.HTTP+"/login#token="+user.Token())) // the page may leave before it has loaded
	t.sees("Waiting for you")
	return t
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(t.ctx, time.Minute)
	defer cancel()
	Expect(chromedp.Do(ctx, steps...)).To(Succeed())
}

func (t tab) open(path string) {
	GinkgoHelper()
	t.do(chromedp.Navigate(w.Manager.HTTP + path))
}

// eval gives an expression's value as text. It tries again while a page is being replaced.
func (t tab) eval(expression string) (value string) {
	GinkgoHelper()
	Eventually(func() (err error) {
		value, err = chromedp.Run(t.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
		return err
	}).Should(Succeed())
	return value
}

func (t tab) text() string {
	return t.eval(`document.readyState === "complete" ? document.body.innerText : ""`)
}

func (t tab) sees(parts ...string) {
	GinkgoHelper()
	for _, part := range parts {
		Eventually(t.text).Should(ContainSubstring(part))
	}
}

// focus reaches a control with the Tab key alone.
func (t tab) focus(label string) {
	GinkgoHelper()
	Eventually(func() string {
		t.do(chromedp.KeyEvent(kb.Tab))
		return t.eval(`(e => e === document.body ? "" : e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText)(document.activeElement).trim()`)
	}).Should(HavePrefix(label))
}

func (t tab) press(label string) {
	GinkgoHelper()
	t.focus(label)
	t.enter()
}

// enter presses Enter, and waits for the page that it leads to.
func (t tab) enter() {
	GinkgoHelper()
	t.eval(`window.left = true`)
	t.do(chromedp.KeyEvent(kb.Enter))
	Eventually(t.eval).WithArguments(`!window.left && document.readyState`).Should(Equal("complete"))
}

func (t tab) write(label, text string) {
	GinkgoHelper()
	t.focus(label)
	t.do(chromedp.KeyEvent(text))
}

// check runs axe-core on the page, in the dark on a phone and in the light at a desk.
// With HOLDPOINT_SCREENSHOTS naming a folder, it leaves a picture of each there.
func (t tab) check(name string) {
	GinkgoHelper()
	_, err := chromedp.Run(t.ctx, chromedp.Evaluate[int](axe+";0"))
	Expect(err).NotTo(HaveOccurred())
	for _, look := range []struct {
		scheme string
		width  int64
	}{{"dark", 360}, {"light", 1180}} {
		t.do(chromedp.EmulateViewport(look.width, 740), chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
			_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
			})
			return err
		}))
		if dir := os.Getenv("HOLDPOINT_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(t.ctx, chromedp.FullScreenshot(100))
			Expect(err).NotTo(HaveOccurred())
			Expect(os.WriteFile(filepath.Join(dir, name+"-"+look.scheme+".png"), picture, 0o600)).To(Succeed())
		}
		Expect(t.eval(`axe.run().then(r => r.violations.map(v => v.id + ": " + v.nodes.map(n => n.html + n.failureSummary)))`)).To(BeEmpty(), name)
		Expect(t.eval(`document.documentElement.scrollWidth <= `+strconv.FormatInt(look.width, 10))).To(Equal("true"), "%s scrolls sideways", name)
	}
}
