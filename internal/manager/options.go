package manager

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/holdpoint/holdpoint/internal/server/auth"
)

// Options are the manager's flags.
type Options struct {
	Kubeconfig     string
	Namespace      string
	LeaderID       string
	LeaseDuration  time.Duration
	AllowLoopback  bool
	WebhookAddress string
	WebhookCertDir string
	CertLifetime   time.Duration
	PeerHost       string
	InternalURL    string
	Retention      time.Duration
	HTTPAddress    string
	HTTPCertDir    string
	Login          auth.Options
	MetricsAddress string
	PprofAddress   string
	Verbose        bool
}

// Bind adds the options to a flag set.
func (o *Options) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "kubeconfig to use; when empty, the pod's service account")
	flags.StringVar(&o.Namespace, "namespace", "holdpoint-system", "namespace of the manager's lease and Secrets")
	flags.StringVar(&o.LeaderID, "leader-id", "",
		"name to hold the lease under, unique when empty; a restart under the same name need not wait, and no two may share one")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "how long another manager waits for a silent leader")
	flags.BoolVar(&o.AllowLoopback, "allow-loopback", false, "let tools, models and hooks be on the manager's own loopback")
	flags.StringVar(&o.WebhookAddress, "webhook-address", ":9443", "where admission is served")
	flags.StringVar(&o.WebhookCertDir, "webhook-cert-dir", "", "folder with admission's tls.crt and tls.key; when empty, the manager makes and renews its own")
	flags.DurationVar(&o.CertLifetime, "webhook-cert-lifetime", 365*24*time.Hour, "how long each of its own lasts")
	flags.StringVar(&o.PeerHost, "peer-host", "", "where other replicas reach this one's admission port, for live text, such as the pod's IP")
	flags.StringVar(&o.InternalURL, "internal-url", "http://holdpoint.holdpoint-system.svc", "the URL at which workloads' pods reach the manager")
	flags.DurationVar(&o.Retention, "retention", 0, "how long finished runs and requests are kept, such as 720h; for ever when 0")
	flags.StringVar(&o.HTTPAddress, "http-address", ":8080", "where the console, the API, /healthz and /readyz are served")
	flags.StringVar(&o.HTTPCertDir, "http-cert-dir", "", "folder with tls.crt and tls.key for that address; plain HTTP when empty")
	o.Login.Bind(flags)
	flags.StringVar(&o.MetricsAddress, "metrics-address", "0", `where /metrics is served, as plain HTTP; "0" for nowhere`)
	flags.StringVar(&o.PprofAddress, "pprof-address", "", "where Go's profiles are served; nowhere when empty")
	flags.BoolVar(&o.Verbose, "verbose", false, "log in detail")
}
