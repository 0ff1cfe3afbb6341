// Package devcluster runs a real control plane and the manager on loopback, with
// everything that they store in one folder.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/kube"
)

// Options say where a cluster lives and how its manager is run.
type Options struct {
	Dir string
	// Manager is the command that runs the manager, to which flags are added.
	Manager  []string
	Progress io.Writer
}

// Cluster is a running control plane with Holdpoint on it.
type Cluster struct {
	Options
	// Admin is a client for the user admin.
	Admin client.WithWatch
	// Assets is the folder with the control plane's programs and kubectl.
	Assets string

	lock                     *flock.Flock
	state                    state
	certificate              []byte
	etcd, apiServer, manager *process
}

// Start returns when the manager admits requests. Call Stop unless it fails.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{Options: options}
	if err := c.claimDir(); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.prepare, c.startControlPlane, c.install, c.awaitKinds, c.startManager} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) claimDir() (err error) {
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	c.lock = flock.New(c.path("lock"))
	if locked, err := c.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("a cluster is already running in %s; stop that one, or give another --dir", c.Dir)
	}
	return os.RemoveAll(c.path("dev.json"))
}

func (c *Cluster) prepare(ctx context.Context) (err error) {
	if c.Assets, err = Assets(ctx, c.Progress); err != nil {
		return err
	}
	if err := c.loadState(); err != nil {
		return err
	}
	if err := c.reservePorts(ctx, "api", "webhook", "http", "metrics"); err != nil {
		return err
	}
	return errors.Join(c.writeCredentials(), c.writeJSON("state.json", c.state))
}

func (c *Cluster) startControlPlane(ctx context.Context) (err error) {
	// etcd has no login, so it listens on sockets that only our user can reach.
	// They are named like host:port, as etcd wants, and lie in its working folder.
	const clientSocket, peerSocket = "etcd:2379", "etcd:2380"
	const clientURL, peerURL = "unix://" + clientSocket, "unix://" + peerSocket
	sockets := c.path("pki")
	if err := errors.Join(os.RemoveAll(c.path("pki", clientSocket)), os.RemoveAll(c.path("pki", peerSocket))); err != nil {
		return err
	}
	c.etcd, err = spawn(c.Dir, sockets, "etcd", "", filepath.Join(c.Assets, "etcd"),
		"--data-dir="+c.path("etcd"), "--logger=zap", "--log-level=warn", "--enable-grpc-gateway=false",
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err == nil {
		err = c.etcd.await(ctx, func(context.Context) error {
			_, err := os.Stat(c.path("pki", clientSocket))
			return err
		})
	}
	if err != nil {
		return err
	}
	c.apiServer, err = spawn(c.Dir, sockets, "kube-apiserver", "", filepath.Join(c.Assets, "kube-apiserver"),
		"--etcd-servers="+clientURL, "--bind-address="+host, "--advertise-address="+host, "--endpoint-reconciler-type=none",
		"--secure-port="+strconv.Itoa(c.state.Ports["api"]), "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--anonymous-auth=false",
		"--service-account-issuer=https://holdpoint-dev.invalid", "--service-account-key-file=service-accounts.key",
		"--service-account-signing-key-file=service-accounts.key", "--service-cluster-ip-range=10.0.0.0/24",
		"--shutdown-watch-termination-grace-period=1s")
	if err != nil {
		return err
	}
	config := c.Config(Admin)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	if c.Admin, err = kube.NewClient(config); err != nil {
		return err
	}
	return c.apiServer.await(ctx, func(ctx context.Context) error {
		if err := getOK(ctx, httpClient, config.Host+"/readyz"); err != nil {
			return err
		}
		return c.Admin.Get(ctx, client.ObjectKey{Name: Namespace}, &corev1.Namespace{})
	})
}

func (c *Cluster) awaitKinds(ctx context.Context) error {
	return c.apiServer.await(ctx, func(ctx context.Context) error {
		for kind := range kube.Scheme().KnownTypes(v1alpha1.GroupVersion) {
			list := &metav1.PartialObjectMetadataList{}
			if list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind)); strings.HasSuffix(kind, "List") {
				if err := c.Admin.List(ctx, list, client.Limit(1)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (c *Cluster) startManager(ctx context.Context) (err error) {
	c.manager, err = spawn(c.Dir, c.Dir, "manager", "audit.jsonl", slices.Concat(c.Manager, []string{
		"--kubeconfig=" + c.Kubeconfig(manager), "--allow-loopback", "--leader-id=dev",
		"--webhook-address=" + c.address("webhook"), "--webhook-cert-dir=" + c.path("pki"),
		"--http-address=" + c.address("http"), "--metrics-address=" + c.address("metrics"), "--external-url=" + c.URL(),
	})...)
	if err != nil {
		return err
	}
	if err := c.writeFile("manager.pid", fmt.Appendln(nil, c.manager.command.Process.Pid)); err != nil {
		return err
	}
	return c.manager.await(ctx, func(ctx context.Context) error { return getOK(ctx, http.DefaultClient, c.URL()+"/readyz") })
}

func getOK(ctx context.Context, httpClient *http.Client, url string) error {
	_, err := fetch(ctx, httpClient, url)
	return err
}

// URL is the manager's HTTP server.
func (c *Cluster) URL() string { return "http://" + c.address("http") }

// MetricsURL is where the manager's metrics are served.
func (c *Cluster) MetricsURL() string { return "http://" + c.address("metrics") + "/metrics" }

// Info is the content of dev.json.
type Info struct {
	URL     string `json:"url"`
	Metrics string `json:"metrics"`
	// Shop is the example shop, with --demo.
	Shop string `json:"shop,omitempty"`
}

// Announce writes dev.json, which tells scripts that all is ready.
func (c *Cluster) Announce(shop string) error {
	return errors.Join(c.writeJSON("state.json", c.state), c.writeJSON("dev.json", Info{URL: c.URL(), Metrics: c.MetricsURL(), Shop: shop}))
}

// Supervise restarts the manager whenever it ends, until ctx ends or the control plane does.
func (c *Cluster) Supervise(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.etcd.exited:
			return c.etcd.died()
		case <-c.apiServer.exited:
			return c.apiServer.died()
		case <-c.manager.exited:
		}
		fmt.Fprintln(c.Progress, "The manager has ended; starting it again.")
		if err := c.startManager(ctx); err != nil && ctx.Err() == nil {
			fmt.Fprintln(c.Progress, err)
			c.manager.stop(0)
			time.Sleep(time.Second) // keeps a manager that cannot start from spinning
		}
	}
}

// Stop ends every process. The data stays.
func (c *Cluster) Stop() {
	_ = os.Remove(c.path("dev.json")) // neither may exist
	_ = os.Remove(c.path("manager.pid"))
	c.manager.stop(30 * time.Second)
	c.apiServer.stop(3 * time.Second)
	c.etcd.stop(3 * time.Second)
	_ = c.lock.Unlock() // it also ends with the process
}

// LinkCommands fills DIR/bin with kubectl, and with the CLI under each of its names.
func (c *Cluster) LinkCommands(cli string, names []string) (string, error) {
	bin := c.path("bin")
	err := os.MkdirAll(bin, 0o750)
	link := func(target, name string) {
		_ = os.Remove(filepath.Join(bin, name)) // from an earlier start, if at all
		err = errors.Join(err, os.Symlink(target, filepath.Join(bin, name)))
	}
	link(filepath.Join(c.Assets, "kubectl"), "kubectl")
	for _, name := range names {
		if filepath.Join(bin, name) != cli {
			link(cli, name)
		}
	}
	return bin, err
}
