package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/certs"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/channel/slack"
	chatwebhook "github.com/holdpoint/holdpoint/internal/channel/webhook"
	"github.com/holdpoint/holdpoint/internal/controller"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/server"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/server/peers"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/webhooks"
)

// wiring adds the operator's parts to a manager.
type wiring struct {
	ctrl.Manager
	Options
	lease  *lease
	keeper *certs.Keeper

	// direct has no cache.
	direct client.Client
	loop   *agent.Loop
	relay  *gate.Relay
	http   *http.Server
}

func (w *wiring) wire(ctx context.Context) (err error) {
	c := w.GetClient()
	if w.direct, err = client.New(w.GetConfig(), client.Options{Scheme: w.GetScheme(), Mapper: w.GetRESTMapper(), HTTPClient: w.GetHTTPClient()}); err != nil {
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
		&corev1.Namespace{}, &batchv1.Job{},
	} {
		if _, err := w.GetCache().GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("%w; are Holdpoint's CRDs installed?", err)
		}
	}
	out, auditLog := egress.New(w.direct, w.AllowLoopback), audit.NewLog(os.Stdout, c)
	w.loop = &agent.Loop{
		Gate: &gate.Gate{
			Client: c, Live: w.direct, Rules: policy.NewCompiler(), Tools: tools.NewClient(out), Egress: out,
			Audit: auditLog, Manager: self.Username, Leading: w.lease.Leading,
		},
		Journals: journal.NewShelf(c), Models: &model.Client{Egress: out}, Hub: &live.Hub{}, InternalURL: w.InternalURL,
	}
	w.relay = gate.NewRelay(w.loop.Gate)
	webhooks.Register(w.GetWebhookServer(), &webhooks.Admitter{Client: c, Live: w.direct, Manager: self.Username, OwnNamespace: w.Namespace})
	if w.Retention > 0 {
		err = controller.SetupRetention(w.Manager, w.Retention)
	}
	return errors.Join(err,
		controller.Setup(ctx, w.Manager, w.loop, w.relay),
		w.Add(w.relay),
		w.Add(auditLog),
		w.Add(&controller.Auditor{Cache: w.GetCache(), Log: auditLog, Handover: w.lease.Handover}),
		w.Add(telemetry.Census{Cache: c}),
		w.loop.Hub.Feed(ctx, w.GetCache()),
		w.serve(ctx),
	)
}

func (w *wiring) serve(ctx context.Context) error {
	authenticator, err := auth.New(ctx, w.direct, w.Namespace, w.Login)
	if err != nil {
		return err
	}
	backend := access.NewBackend(w.loop.Gate, w.relay, w.loop.Hub, w.direct)
	switchboard := &channel.Switchboard{
		Cache: w.GetCache(), Egress: w.loop.Gate.Egress, Connect: connectChannel,
		Desk: &channel.Desk{Backend: backend, Client: w.GetClient(), Live: w.direct, Namespace: w.Namespace},
	}
	replicas := &peers.Peers{Hub: w.loop.Hub, Sealer: authenticator.Sealer(), Leader: w.lease.Leader, Running: ctx}
	w.GetWebhookServer().Register(peers.Path, replicas)
	ready := map[string]healthz.Checker{"webhook": w.GetWebhookServer().StartedChecker(), "cache": w.cacheSynced, "api-server": w.lease.InTouch}
	if w.WebhookCertDir == "" {
		w.keeper.Client, w.keeper.Informers, ready["certificate"] = w.direct, w.GetCache(), w.keeper.Ready
		err = w.Add(w.keeper)
	}
	if err != nil {
		return err
	}
	w.http, err = server.Add(ctx, w.Manager, server.Config{
		Address: w.HTTPAddress, CertDir: w.HTTPCertDir, Backend: backend, Channels: switchboard, Authenticator: authenticator, Ready: ready,
	})
	return errors.Join(err,
		w.Add(replicas),
		controller.SetupChannels(ctx, w.Manager, &channel.Courier{Switchboard: switchboard, Audit: w.loop.Gate.Audit, ConsoleURL: w.Login.ExternalURL}),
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

func connectChannel(line *channel.Line) channel.Chat {
	if line.Channel.Spec.Slack != nil {
		return slack.New(line)
	}
	return chatwebhook.New(line)
}
