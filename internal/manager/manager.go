// Package manager wires the operator together.
package manager

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/certs"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/telemetry"
	"github.com/holdpoint/holdpoint/internal/version"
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
	if options.Retention < 0 || options.CertLifetime < 6*time.Second {
		return errors.New("--retention cannot be negative, nor --webhook-cert-lifetime under 6s")
	}
	level := slog.LevelInfo
	if options.Verbose {
		level = slog.LevelDebug
	}
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { giveBackMemory(ctx) })
	config, err := restConfig(options.Kubeconfig)
	if err != nil {
		return err
	}
	lock, err := newLease(config, options)
	if err != nil {
		return err
	}
	keeper := &certs.Keeper{Namespace: options.Namespace, Lifetime: options.CertLifetime}
	mgr, err := newManager(config, options, lock, keeper)
	if err != nil {
		return err
	}
	parts := &wiring{Manager: mgr, Options: options, lease: lock, keeper: keeper}
	if err := parts.wire(ctx); err != nil {
		return err
	}
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "" {
		flush, err := telemetry.Trace(ctx)
		if err != nil {
			return err
		}
		defer func() {
			flushing, done := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer done()
			_ = flush(flushing) // OpenTelemetry logs its own failures
		}()
	}
	logger.Info("Starting", "version", version.String())
	return parts.runToEnd(ctx)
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
	config.Wrap(kube.Fair())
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
	identity := cmp.Or(options.LeaderID, host+"_"+rand.Text())
	if _, port, _ := net.SplitHostPort(options.WebhookAddress); options.PeerHost != "" {
		identity += "@" + net.JoinHostPort(options.PeerHost, port)
	}
	return &lease{safeFor: options.LeaseDuration * 2 / 3, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}, nil
}

func newManager(config *rest.Config, options Options, lock *lease, keeper *certs.Keeper) (ctrl.Manager, error) {
	host, portText, err := net.SplitHostPort(options.WebhookAddress)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("--webhook-address must be such as :9443, and is %q", options.WebhookAddress)
	}
	// An API server speaks HTTP/1.1 to a Service in any case, and it is the cheaper.
	admission := webhook.Options{Host: host, Port: port, CertDir: options.WebhookCertDir, TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} },
	}}
	ofRuns, _ := labels.Parse(v1alpha1.LabelRunUID) // it is a label's key
	firstSegments, _ := labels.Parse(v1alpha1.LabelStreamKind)
	ours := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", certs.Configuration)}
	watched := map[client.Object]cache.ByObject{
		&admissionv1.MutatingWebhookConfiguration{}: ours, &admissionv1.ValidatingWebhookConfiguration{}: ours,
		&batchv1.Job{}: {Label: ofRuns}, &corev1.Pod{}: {Label: ofRuns}, &v1alpha1.RunJournal{}: {Label: firstSegments},
	}
	if options.WebhookCertDir == "" {
		admission.TLSOpts = append(admission.TLSOpts, func(config *tls.Config) { config.GetCertificate = keeper.Certificate })
	}
	return ctrl.NewManager(config, ctrl.Options{
		Scheme: kube.Scheme(),
		Cache:  cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ReaderFailOnMissingInformer: true, ByObject: watched},
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&v1alpha1.RunJournal{}, &corev1.Secret{}}}},

		LeaderElection: true, LeaderElectionID: leaseName, LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &options.LeaseDuration, RenewDeadline: &lock.safeFor, RetryPeriod: new(options.LeaseDuration / 8),
		GracefulShutdownTimeout: new(releaseLeaseWithin),

		WebhookServer:    webhook.NewServer(admission),
		Metrics:          metricsserver.Options{BindAddress: options.MetricsAddress},
		PprofBindAddress: options.PprofAddress,
	})
}
