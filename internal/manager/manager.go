// Package manager wires the operator together.
package manager

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/agent"
	"github.com/holdpoint/holdpoint/internal/audit"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/channel/slack"
	chatwebhook "github.com/holdpoint/holdpoint/internal/channel/webhook"
	"github.com/holdpoint/holdpoint/internal/controller"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/server"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/version"
	"github.com/holdpoint/holdpoint/webhooks"
)

// Command runs the manager. Audit lines go to standard output, and logs to standard error.
func Command() *cobra.Command {
	var options Options
	command := &cobra.Command{
		Use: "manager", Short: "Run the Holdpoint operator", Args: cobra.NoArgs, SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error { return run(command.Context(), options) },
	}
	options.Bind(command.Flags())
	return command
}

func run(ctx context.Context, options Options) error {
	level := slog.LevelInfo
	if options.Verbose {
		level = slog.LevelDebug
	}
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)

	config, err := restConfig(options.Kubeconfig)
	if err != nil {
		return err
	}
	lock, err := newLease(config, options)
	if err != nil {
		return err
	}
	mgr, err := newManager(config, options, lock)
	if err != nil {
		return err
	}
	if err := wire(ctx, mgr, options, lock); err != nil {
		return err
	}
	logger.Info("Starting", "version", version.String())
	return mgr.Start(ctx)
}

// restConfig never falls back to the user's own kubeconfig.
func restConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run the manager in a pod, or give it --kubeconfig", err)
	}
	config.QPS, config.UserAgent = -1, "holdpoint-manager/"+version.String()
	return config, nil
}

func newLease(config *rest.Config, options Options) (*lease, error) {
	config = rest.CopyConfig(config)
	config.Timeout = options.LeaseDuration / 3
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only a hint for people who read the lease
	return &lease{safeFor: options.LeaseDuration * 2 / 3, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: cmp.Or(options.LeaderID, host+"_"+rand.Text())},
	}}, nil
}

func newManager(config *rest.Config, options Options, lock *lease) (ctrl.Manager, error) {
	host, portText, err := net.SplitHostPort(options.WebhookAddress)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("--webhook-address must be such as :9443, and is %q", options.WebhookAddress)
	}
	return ctrl.NewManager(config, ctrl.Options{
		Scheme: kube.Scheme(),
		Cache:  cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ReaderFailOnMissingInformer: true},
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&v1alpha1.RunJournal{}, &corev1.Secret{}}}},

		LeaderElection: true, LeaderElectionID: leaseName, LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &options.LeaseDuration, RenewDeadline: &lock.safeFor, RetryPeriod: new(options.LeaseDuration / 8),
		GracefulShutdownTimeout: new(25 * time.Second),

		WebhookServer:    webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: options.WebhookCertDir}),
		Metrics:          metricsserver.Options{BindAddress: options.MetricsAddress},
		PprofBindAddress: options.PprofAddress,
	})
}

func wire(ctx context.Context, mgr ctrl.Manager, options Options, lock *lease) error {
	c, uncached := mgr.GetClient(), mgr.GetAPIReader()
	self, err := authz.WhoAmI(ctx, c)
	if err != nil {
		return err
	}
	// Informers that exist before the start are synced before any reconciler runs,
	// so no call is judged before the policies are loaded.
	for _, kind := range []client.Object{
		&v1alpha1.Agent{}, &v1alpha1.ToolServer{}, &v1alpha1.ApprovalPolicy{}, &v1alpha1.ClusterApprovalPolicy{}, &corev1.Namespace{},
		&v1alpha1.ApprovalChannel{},
	} {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("%w; are Holdpoint's CRDs installed?", err)
		}
	}
	out := egress.New(uncached, options.AllowLoopback)
	hub := &live.Hub{}
	auditLog := audit.NewLog(os.Stdout, c)
	loop := &agent.Loop{
		Gate: &gate.Gate{
			Client: c, Live: uncached, Rules: policy.NewCompiler(), Tools: tools.NewClient(out), Egress: out,
			Audit: auditLog, Manager: self.Username, Leading: lock.Leading,
		},
		Journals: journal.NewShelf(c),
		Models:   &model.Client{Egress: out},
		Hub:      hub,
	}
	webhooks.Register(mgr.GetWebhookServer(), &webhooks.Admitter{Client: c, Live: uncached, Manager: self.Username, OwnNamespace: options.Namespace})
	relay := gate.NewRelay(loop.Gate)
	return errors.Join(
		controller.Setup(ctx, mgr, loop, relay),
		mgr.Add(relay),
		mgr.Add(auditLog),
		mgr.Add(&controller.Auditor{Cache: mgr.GetCache(), Log: auditLog, Handover: lock.Handover}),
		hub.Feed(ctx, mgr.GetCache()),
		serve(ctx, mgr, options, loop, relay),
	)
}

func connectChannel(line *channel.Line) channel.Chat {
	if line.Channel.Spec.Slack != nil {
		return slack.New(line)
	}
	return chatwebhook.New(line)
}

func serve(ctx context.Context, mgr ctrl.Manager, options Options, loop *agent.Loop, relay *gate.Relay) error {
	direct, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	authenticator, err := auth.New(ctx, direct, options.Namespace, options.Login)
	if err != nil {
		return err
	}
	backend := access.NewBackend(loop.Gate, relay, loop.Hub, direct)
	switchboard := &channel.Switchboard{
		Cache: mgr.GetCache(), Egress: loop.Gate.Egress, Connect: connectChannel,
		Desk: &channel.Desk{Backend: backend, Client: mgr.GetClient(), Live: direct, Namespace: options.Namespace},
	}
	if err := controller.SetupChannels(ctx, mgr, &channel.Courier{Switchboard: switchboard, Audit: loop.Gate.Audit, ConsoleURL: options.Login.ExternalURL}); err != nil {
		return err
	}
	return server.Add(ctx, mgr, server.Config{
		Address: options.HTTPAddress, CertDir: options.HTTPCertDir,
		Backend: backend, Channels: switchboard, Authenticator: authenticator,
		Ready: map[string]healthz.Checker{
			"webhook": mgr.GetWebhookServer().StartedChecker(),
			"cache": func(request *http.Request) error {
				ctx, cancel := context.WithTimeout(request.Context(), time.Second)
				defer cancel()
				if !mgr.GetCache().WaitForCacheSync(ctx) {
					return errors.New("the cache has not synced")
				}
				return nil
			},
		},
	})
}
