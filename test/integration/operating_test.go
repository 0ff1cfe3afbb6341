package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// restartWith runs the manager with more flags and variables until the spec ends.
func restartWith(flags []string, env ...string) {
	GinkgoHelper()
	manager := w.Manager
	DeferCleanup(func() {
		manager.Flags, manager.Env = nil, nil
		manager.Restart()
	})
	manager.Flags, manager.Env = flags, env
	manager.Restart()
}

var _ = Describe("Operating", func() {
	BeforeEach(func() { w.Setup("", "") })

	It("counts what waits and what was decided, and traces a run across a restart", func() {
		var (
			mu    sync.Mutex
			spans []*tracev1.Span
		)
		sink := Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			defer GinkgoRecover()
			body, _ := io.ReadAll(r.Body)
			Expect(string(body)).NotTo(say("private"))
			var request collector.ExportTraceServiceRequest
			Expect(proto.Unmarshal(body, &request)).To(Succeed())
			mu.Lock()
			defer mu.Unlock()
			spans = append(spans, request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()...)
		}))
		metrics := w.Manager.Scrape
		run := w.Run(Turn(refund(`{"note":"private"}`)))
		approval := run.Approval()
		// A new leader logs and counts the last moments of the one before, and so of the spec before.
		logged := w.Manager.AuditText()
		restartWith(nil, "OTEL_EXPORTER_OTLP_ENDPOINT="+sink.URL, "OTEL_BSP_SCHEDULE_DELAY=50")
		here := `{namespace="` + w.Namespace + `"}`
		Eventually(metrics).Should(say("holdpoint_pending_requests"+here+" 1\n", "holdpoint_oldest_pending_seconds"+here, `holdpoint_stored_objects{kind="AgentRun"}`))
		Expect(w.Approve(w.Bob, approval)).NotTo(Succeed())
		Expect(w.Approve(w.Alice, approval)).To(Succeed())
		run.Succeeds()
		Eventually(metrics).Should(And(Not(say("holdpoint_pending_requests"+here)), say(
			`holdpoint_resolutions_total{phase="Approved"} 1`, "holdpoint_time_to_decide_seconds_count 1", `holdpoint_admission_refusals_total{code="403"`, "holdpoint_tokens_total")))
		Eventually(func(g Gomega) {
			since := strings.TrimPrefix(w.Manager.AuditText(), logged)
			g.Expect(w.Manager.Audit(w.Namespace)).To(ContainElement(HaveField("Result", "Succeeded")))
			g.Expect(metrics()).To(say(fmt.Sprintf("holdpoint_calls_total{outcome=\"Succeeded\"} %d\n", strings.Count(since, `"result":"Succeeded"`))))
		}).Should(Succeed())

		Eventually(func(g Gomega) {
			mu.Lock()
			defer mu.Unlock()
			var root *tracev1.Span
			g.Expect(spans).To(ContainElement(And(HaveField("Name", "run"), WithTransform((*tracev1.Span).String, say(w.Namespace))), &root))
			for _, name := range []string{"wait", "tool", "model"} {
				g.Expect(spans).To(ContainElement(And(HaveField("Name", name), HaveField("TraceId", root.GetTraceId()), HaveField("ParentSpanId", root.GetSpanId()))), name)
			}
		}).Should(Succeed())
	})

	It("removes what is over, and keeps what waits, what a live run needs and what Flux would create again", func() {
		done, waiting, fromGit := w.Run(bigRefund()), w.Run(bigRefund(), bigRefund()), w.Run()
		decided, needed := done.Approval(), waiting.Approval()
		Expect(w.Approve(w.Alice, needed)).To(Succeed())
		w.Outcome(needed)
		fromGit.Succeeds()
		Expect(w.Admin.Patch(w.Ctx, fromGit.AgentRun, client.RawPatch(types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"apps"}}}`)))).To(Succeed())
		const drop = `{"tool":"drop","key":"k"}`
		local := &v1alpha1.ToolApproval{ObjectMeta: w.Meta(w.API(w.Alice).Post("/agents/support/calls", drop).Get(".id"))}
		Expect(w.Approve(w.Alice, local)).To(Succeed())
		Expect(w.API(w.Alice).Post("/agents/support/calls?wait=1m", drop).Get(".status")).To(Equal("run"))
		w.API(w.Alice).Send(204, "POST /calls/"+local.Name+"/outcome", `{"status":"succeeded"}`)
		i := slices.IndexFunc(storedSegments(), func(segment v1alpha1.RunJournal) bool { return segment.Labels[v1alpha1.LabelStreamKind] == "call" })
		callLog := &storedSegments()[i]
		restartWith([]string{"--retention", "2s"})
		Expect(w.Approve(w.Alice, decided)).To(Succeed())

		for _, over := range []client.Object{done.AgentRun, decided, local, callLog} {
			Eventually(func() error { return w.Admin.Get(w.Ctx, client.ObjectKeyFromObject(over), over) }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
		}
		Eventually(func() ([]v1alpha1.RunJournal, error) {
			var segments v1alpha1.RunJournalList
			err := w.Admin.List(w.Ctx, &segments, client.InNamespace(w.Namespace))
			return segments.Items, err
		}).ShouldNot(ContainElement(HaveField("OwnerReferences", ContainElement(HaveField("UID", done.UID)))))
		Expect(fromGit.Refresh().Phase).To(Equal(v1alpha1.RunSucceeded))
		Expect(w.Requests()).To(HaveLen(2))
		Expect(w.Shop.Calls()).To(HaveLen(2))
	})

	It("renews its own certificate with no decision refused", func() {
		var webhooks admissionv1.MutatingWebhookConfiguration
		Expect(w.Admin.Get(w.Ctx, client.ObjectKey{Name: "holdpoint"}, &webhooks)).To(Succeed())
		DeferCleanup(w.TrustTestCertificate)
		restartWith([]string{"--webhook-cert-dir=", "--webhook-cert-lifetime=9s"})
		admitted := func() error {
			return w.Alice.Create(w.Ctx, &v1alpha1.ToolApproval{ObjectMeta: w.Meta("trial"), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.trial"}}, client.DryRunAll)
		}
		Eventually(admitted).Should(Succeed())
		address, _ := url.Parse(*webhooks.Webhooks[0].ClientConfig.URL)
		served := map[time.Time]bool{}
		Eventually(func() map[time.Time]bool {
			Expect(admitted()).To(Succeed())
			Expect(w.Admin.Get(w.Ctx, client.ObjectKey{Name: "holdpoint"}, &webhooks)).To(Succeed())
			trusted := x509.NewCertPool()
			trusted.AppendCertsFromPEM(webhooks.Webhooks[0].ClientConfig.CABundle)
			connection, err := (&tls.Dialer{Config: &tls.Config{RootCAs: trusted}}).DialContext(w.Ctx, "tcp", address.Host)
			Expect(err).NotTo(HaveOccurred())
			defer connection.Close()
			served[connection.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter] = true
			return served
		}).WithPolling(100 * time.Millisecond).WithTimeout(time.Minute).Should(HaveLen(3))
	})

	It("streams a model's text from a replica that does not lead", func() {
		other := w.AnotherManager("other")
		other.Start()
		// A replica that has only just started may not have found the leader, and then gives the text with its turn.
		Eventually(func() bool {
			seen, late := make(chan struct{}), atomic.Bool{}
			stream := w.API(w.Alice).On(other).Stream(prompt(streamed, scripted.Reply{Text: "one two", Midway: func() {
				select {
				case <-seen:
				case <-time.After(3 * time.Second):
					late.Store(true)
				}
			}}))
			stream.Until("text_delta")
			close(seen)
			Expect(stream.Until("final").Get(".output")).To(Equal("one two"))
			return late.Load()
		}).Should(BeFalse())
	})

	It("has a doctor that says what to fix", func() {
		Expect(w.CLI(w.Alice, "doctor").OK()).To(say("knows you as alice", "approve every tool"))
		Expect(w.CLI(w.User("stranger"), "doctor")).To(And(HaveField("Code", 1), HaveField("Stdout", say("no Holdpoint role", "create rolebinding"))))
		DeferCleanup(w.Manager.Start)
		w.Manager.Kill()
		Expect(w.CLI(w.Alice, "doctor")).To(And(HaveField("Code", 1), HaveField("Stdout", say("admission does not answer", "get pods"))))
	})
})
