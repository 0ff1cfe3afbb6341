package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/certs"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/channel/slack"
	chatwebhook "github.com/holdpoint/holdpoint/internal/channel/webhook"
	"github.com/holdpoint/holdpoint/internal/controller"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/mcpsession"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/server"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/server/peers"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/workload"
	"github.com/holdpoint/holdpoint/webhooks"
)

// wiring adds the operator's parts to a manager.
type wiring struct {
	ctrl.Manager
	Options
	lease  *lease
	keeper *certs.Keeper

	// uncached reads from the API server.
	uncached client.Client
	egress   *egress.Egress
	tools    *tools.Client
	loop     *agent.Loop
	callers  *callers.Service
	http     *http.Server
}

func (w *wiring) wire(ctx context.Context) (err error) {
	c := w.GetClient()
	if w.uncached, err = client.New(w.GetConfig(), client.Options{Scheme: w.GetScheme(), Mapper: w.GetRESTMapper(), HTTPClient: w.GetHTTPClient()}); err != nil {
		return err
	}
	self, err := authz.WhoAmI(ctx, c)
	if err != nil {
		return err
	}
	// Informers that exist before the start are synced before any reconciler runs,
	// so no call is judged before the policies are loaded.
	for _, kind := range []client.Object{
		&v1alpha1.Agent{}, &v1alpha1.ToolServer{}, &v1alpha1.ApprovalPolicy{}, &v1alpha1.ClusterApprovalPolicy{}, &v1alpha1.ApprovalChannel{},
		&corev1.Namespace{}, &batchv1.Job{}, &admissionv1.MutatingWebhookConfiguration{},
	} {
		if _, err := w.GetCache().GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("%w; are Holdpoint's CRDs installed?", err)
		}
	}
	admission, err := actions.NewAdmissionReader(ctx, c, w.uncached, w.Namespace)
	if err != nil {
		return err
	}
	parts := w.build(self.Username, admission)
	webhooks.Register(w.GetWebhookServer(), &webhooks.Admitter{Client: c, APIReader: w.uncached, Admission: admission, Manager: self.Username, OwnNamespace: w.Namespace})
	if w.Retention > 0 {
		err = controller.SetupRetention(w.Manager, w.callers)
	}
	return errors.Join(err,
		controller.Setup(ctx, w.Manager, parts),
		w.Add(w.callers),
		w.Add(w.loop.Audit),
		w.Add(&controller.Auditor{Cache: w.GetCache(), Log: w.loop.Audit, LeaderChange: w.lease.PreviousRenewal}),
		w.Add(telemetry.Census{Cache: c}),
		w.loop.Hub.Feed(ctx, w.GetCache()),
		w.serve(ctx),
	)
}

// build makes the gate and its ways in. username is the manager's own.
func (w *wiring) build(username string, admission actions.AdmissionReader) controller.Parts {
	cluster := actions.Cluster{Client: w.GetClient(), APIReader: w.uncached}
	log := &store.Kubernetes{Client: w.uncached, Informers: w.GetCache()}
	auditLog, hub := audit.NewLog(os.Stdout, cluster.Client), &live.Hub{}
	w.egress = egress.New(w.uncached, w.AllowLoopback)
	w.tools = tools.NewClient(w.egress)
	sessions := mcpsession.New(log, w.tools)

	theGate := &gate.Gate{Cluster: cluster, Audit: auditLog, Manager: username, Admission: admission}
	judge := &gate.AgentJudge{Cache: cluster.Client, Compiler: policy.NewCompiler(), Egress: w.egress}
	toolExecutor := gate.ToolExecutor{Cache: cluster.Client, Tools: w.tools, Sessions: sessions}
	w.callers = &callers.Service{Gate: theGate, Judge: judge, Tools: toolExecutor.With, Sessions: sessions, Store: log, Hub: hub, Retention: w.Retention}
	w.loop = &agent.Loop{
		Cluster: cluster, Gate: theGate, Judge: judge, Tools: toolExecutor.With, Store: log, Journals: journal.NewCache(log),
		Models: &model.Client{Egress: w.egress}, Audit: auditLog, Hub: hub, Leading: w.lease.Leading,
		Workloads: &workload.Supervisor{Cluster: cluster, Leading: w.lease.Leading, InternalURL: w.InternalURL},
	}
	return controller.Parts{
		Loop: w.loop, Callers: w.callers, Tools: w.tools, Compiler: judge.Compiler,
		Sessions: &mcpsession.Closer{Cluster: cluster, Sessions: sessions, CallerWaits: w.callers.HasOpenRequest},
	}
}

func (w *wiring) serve(ctx context.Context) error {
	authenticator, err := auth.New(ctx, w.uncached, w.Namespace, w.Login)
	if err != nil {
		return err
	}
	backend := access.NewBackend(w.callers, w.uncached)
	channels := &channel.Registry{
		Cache: w.GetCache(), Egress: w.egress, NewChat: newChat,
		Replies: &channel.ReplyHandler{Cluster: w.loop.Cluster, Backend: backend, Store: w.callers.Store, Namespace: w.Namespace},
	}
	replicas := &peers.Peers{Hub: w.loop.Hub, Sealer: authenticator.Sealer(), Leader: w.lease.Leader, Running: ctx}
	w.GetWebhookServer().Register(peers.Path, replicas)
	ready := map[string]healthz.Checker{"webhook": w.GetWebhookServer().StartedChecker(), "cache": w.cacheSynced, "api-server": w.lease.InTouch}
	if w.WebhookCertDir == "" {
		w.keeper.Client, w.keeper.Informers, ready["certificate"] = w.uncached, w.GetCache(), w.keeper.Ready
		err = w.Add(w.keeper)
	}
	if err != nil {
		return err
	}
	w.http, err = server.Add(ctx, w.Manager, server.Config{
		Address: w.HTTPAddress, CertDir: w.HTTPCertDir, Backend: backend, Authenticator: authenticator, Ready: ready,
		Routes: map[string]http.Handler{channel.Pattern: channels},
	})
	return errors.Join(err,
		w.Add(replicas),
		controller.SetupChannels(ctx, w.Manager, &channel.Notifier{Cluster: w.loop.Cluster, Registry: channels, Audit: w.loop.Audit, ConsoleURL: w.Login.ExternalURL}),
	)
}

func (w *wiring) cacheSynced(request *http.Request) error {
	ctx, cancel := context.WithTimeout(request.Context(), time.Second)
	defer cancel()
	if !w.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the cache has not synced")
	}
	return nil
}

func newChat(connection *channel.Connection) channel.Chat {
	if connection.Channel.Spec.Slack != nil {
		return slack.New(connection)
	}
	return chatwebhook.New(connection)
}
