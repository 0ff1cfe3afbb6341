// Package framework runs the real manager, as a process under its shipped RBAC,
// against envtest's API server, with real MCP servers that count their calls.
package framework

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/devcluster"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

// ManagerUser is the manager's username in the shipped manifests.
const ManagerUser = "system:serviceaccount:holdpoint-system:holdpoint-manager"

// Cluster is a control plane with Holdpoint on it.
type Cluster struct {
	// Admin arranges what only a cluster admin can. Ordinary users act.
	Admin *User
	// Manager is the one that serves admission.
	Manager *Manager
	// Assets holds the control plane's programs, and Bin ours.
	Assets, Bin string

	env *envtest.Environment
	dir string

	mu    sync.Mutex
	users map[string]*User
}

// User is a login.
type User struct {
	client.WithWatch
	Name       string
	Config     *rest.Config
	Kubeconfig string
	// issued is a pod's token, which is all that a pod has.
	issued string
}

// Root is the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Patience sets timeouts that a slow machine meets, and a fast one never waits for.
func Patience() {
	log.SetLogger(logr.Discard())
	if os.Getenv("GOMEGA_DEFAULT_EVENTUALLY_TIMEOUT") == "" {
		SetDefaultEventuallyTimeout(time.Minute)
	}
	SetDefaultEventuallyPollingInterval(10 * time.Millisecond)
}

// Build compiles our programs into a new folder. With HOLDPOINT_RACE set, they have the race detector.
func Build(flags ...string) string {
	bin := GinkgoT().TempDir()
	args := append([]string{"build", "-o", bin + string(filepath.Separator)}, flags...)
	env := os.Environ()
	if os.Getenv("HOLDPOINT_RACE") != "" {
		args, env = append(args, "-race"), append(env, "CGO_ENABLED=1")
	}
	build := exec.CommandContext(context.Background(), "go", append(args, "./cmd/...")...)
	build.Dir, build.Env = Root(), env
	output, err := build.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return bin
}

// StartCluster is for BeforeSuite, and cleans up after the suite.
func StartCluster(ctx context.Context) *Cluster {
	Patience()
	Expect(os.Unsetenv("KUBERNETES_SERVICE_HOST")).To(Succeed())
	assets, err := devcluster.Assets(ctx, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	c := &Cluster{Assets: assets, Bin: Build(), dir: GinkgoT().TempDir(), users: map[string]*User{}}
	c.env = &envtest.Environment{
		BinaryAssetsDirectory: assets, UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute,
		CRDDirectoryPaths: []string{filepath.Join(Root(), "config", "crd", "bases")}, ErrorIfCRDPathMissing: true,
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{filepath.Join(Root(), "config", "webhook", "manifests.yaml")}},
	}
	tokens := filepath.Join(c.dir, "tokens.csv")
	Expect(os.WriteFile(tokens, []byte(tokenUsers), 0o600)).To(Succeed())
	c.env.ControlPlane.GetAPIServer().CertDir = GinkgoT().TempDir() // so that it outlasts a restart
	c.env.ControlPlane.GetAPIServer().Configure().Set("token-auth-file", tokens).
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").Set("shutdown-watch-termination-grace-period", "1s")
	_, err = c.env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.env.Stop)

	c.Admin = c.User("admin", "system:masters")
	for _, pattern := range []string{"namespace/namespace.yaml", "rbac/*.yaml"} {
		objects, err := manifest.Shipped(pattern)
		Expect(err).NotTo(HaveOccurred())
		Expect(manifest.Apply(ctx, c.Admin, "", objects...)).To(Succeed())
	}

	webhooks := c.env.WebhookInstallOptions
	c.Manager = c.newManager("primary", fmt.Sprintf("%s:%d", webhooks.LocalServingHost, webhooks.LocalServingPort))
	c.Manager.Start()
	return c
}

// User gives a login with no rights until a role is bound to it.
func (c *Cluster) User(name string, groups ...string) *User {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fmt.Sprint(name, groups)
	if c.users[key] == nil {
		issued, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{QPS: -1, WarningHandler: rest.NoWarnings{}})
		Expect(err).NotTo(HaveOccurred())
		user := &User{Name: name, Config: issued.Config(), Kubeconfig: filepath.Join(c.dir, fmt.Sprintf("user-%d", len(c.users)))}
		user.WithWatch, err = kube.NewClient(user.Config)
		Expect(err).NotTo(HaveOccurred())
		Expect(devcluster.WriteKubeconfig(user.Kubeconfig, user.Config, "user", "default", "")).To(Succeed())
		c.users[key] = user
	}
	return c.users[key]
}

// TrustTestCertificate puts back the webhook configurations, after a manager has had them trust a certificate of its own.
func (c *Cluster) TrustTestCertificate(ctx context.Context) {
	webhooks := c.env.WebhookInstallOptions
	for _, config := range []client.Object{webhooks.MutatingWebhooks[0].DeepCopy(), webhooks.ValidatingWebhooks[0].DeepCopy()} {
		stored := config.DeepCopyObject().(client.Object)
		Expect(c.Admin.Get(ctx, client.ObjectKeyFromObject(config), stored)).To(Succeed())
		config.SetResourceVersion(stored.GetResourceVersion())
		Expect(c.Admin.Update(ctx, config)).To(Succeed())
	}
	Eventually(func() error {
		trial := &v1alpha1.ToolApproval{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "trial"}, Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.trial"}}
		return c.Admin.Create(ctx, trial, client.DryRunAll)
	}).Should(Succeed())
}
