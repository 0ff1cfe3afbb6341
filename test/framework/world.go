package framework

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

// World is one spec's namespace, with its people, its shop and its model.
type World struct {
	*Cluster
	Namespace string
	// Alice, Bob, Carol and Dana have holdpoint-user; all but Alice are in group finance.
	Alice, Bob, Carol, Dana *User
	// Owner has holdpoint-admin, and may write Secrets.
	Owner *User
	Shop  *Shop
	Model *Model

	// Ctx is for the spec's requests. The spec's own timeout bounds them.
	Ctx context.Context //nolint:containedctx // it spares every helper a parameter
}

// NewWorld makes a namespace, and empties it of work when the spec ends.
func (c *Cluster) NewWorld() *World {
	w := &World{
		Cluster: c, Ctx: context.Background(), Namespace: "spec-" + rand.String(8), Shop: NewShop(), Model: NewModel(),
		Alice: c.User("alice"), Bob: c.User("bob", "finance"), Carol: c.User("carol", "finance"), Dana: c.User("dana", "finance"),
		Owner: c.User("owner"),
	}
	Expect(c.Admin.Create(w.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}})).To(Succeed())
	w.Bind("holdpoint-user", w.Alice, w.Bob, w.Carol, w.Dana)
	w.Bind("holdpoint-admin", w.Owner)
	w.Grant(w.Owner, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "create", "patch", "delete"}})
	w.Secret("model", APIKey)
	DeferCleanup(func() {
		for _, kind := range []client.Object{&v1alpha1.AgentRun{}, &v1alpha1.ToolServer{}} {
			Expect(c.Admin.DeleteAllOf(w.Ctx, kind, client.InNamespace(w.Namespace))).To(Succeed())
		}
	})
	return w
}

// Meta names an object of the world.
func (w *World) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: name}
}

// Key names an object of the world.
func (w *World) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: w.Namespace, Name: name}
}

func bindingName(role string, user *User) string {
	return role + "-" + strings.ReplaceAll(user.Name, ":", "-")
}

// Bind gives users a shipped role here, and waits until it counts.
func (w *World) Bind(role string, users ...*User) {
	var shipped rbacv1.ClusterRole
	Expect(w.Admin.Get(w.Ctx, client.ObjectKey{Name: role}, &shipped)).To(Succeed())
	for _, user := range users {
		w.bind(bindingName(role, user), rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, user, shipped.Rules[len(shipped.Rules)-1])
	}
}

// Grant gives a user rights beyond the shipped roles.
func (w *World) Grant(user *User, rules ...rbacv1.PolicyRule) {
	role := &rbacv1.Role{ObjectMeta: w.Meta("grant-" + rand.String(6)), Rules: rules}
	Expect(w.Admin.Create(w.Ctx, role)).To(Succeed())
	w.bind(role.Name, rbacv1.RoleRef{Kind: "Role", Name: role.Name}, user, rules[0])
}

// May is a rule for a verb on one of our resources.
func May(verb, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"holdpoint.dev"}, Verbs: []string{verb}, Resources: []string{resource}, ResourceNames: names}
}

func (w *World) bind(name string, role rbacv1.RoleRef, user *User, proof rbacv1.PolicyRule) {
	Expect(w.Admin.Create(w.Ctx, &rbacv1.RoleBinding{
		ObjectMeta: w.Meta(name), RoleRef: role, Subjects: []rbacv1.Subject{{Kind: "User", Name: user.Name}},
	})).To(Succeed())
	action := authz.Action{Namespace: w.Namespace, Group: proof.APIGroups[0], Verb: proof.Verbs[0]}
	action.Resource, action.Subresource, _ = strings.Cut(proof.Resources[0], "/")
	if len(proof.ResourceNames) > 0 {
		action.Name = proof.ResourceNames[0]
	}
	Eventually(authz.Self(user)).WithArguments(w.Ctx, action).Should(BeTrue())
}

// Revoke takes holdpoint-user away, and waits until that counts.
func (w *World) Revoke(user *User) {
	Expect(w.Admin.Delete(w.Ctx, &rbacv1.RoleBinding{ObjectMeta: w.Meta(bindingName("holdpoint-user", user))})).To(Succeed())
	Eventually(authz.Self(user).MayApprove).WithArguments(w.Ctx, w.Namespace, "shop.issue_refund").Should(BeFalse())
}

// Secret stores a value under the key "key".
func (w *World) Secret(name, value string) {
	secret := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name}, "stringData": map[string]any{"key": value},
	}}
	Expect(manifest.Apply(w.Ctx, w.Owner, w.Namespace, secret)).To(Succeed())
}

// Object makes one of our kinds. Each spec is YAML that adds to, or replaces, fields of those before it.
func (w *World) Object(kind, name string, specs ...string) *unstructured.Unstructured {
	GinkgoHelper()
	spec := map[string]any{}
	for _, text := range specs {
		text = strings.NewReplacer("$SHOP", w.Shop.URL, "$MODEL", w.Model.URL+"/v1", "$SECRET", w.Namespace, "$CHANNEL", w.Namespace).Replace(text)
		Expect(yaml.Unmarshal([]byte(text), &spec)).To(Succeed(), text)
	}
	for field, value := range spec {
		if value == nil {
			delete(spec, field)
		}
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetName(name)
	if kind != v1alpha1.KindClusterApprovalPolicy && kind != v1alpha1.KindApprovalChannel {
		object.SetNamespace(w.Namespace)
	}
	return object
}

// The specs that Server and Agent start from.
const (
	BaseServer = `{mcp: {url: $SHOP/mcp}, rules: [{tools: [get_order], effect: Read}]}`
	BaseAgent  = `{model: {baseURL: $MODEL, name: scripted, apiKeySecretRef: {name: model, key: key}}, toolServerRefs: [{name: shop}]}`
	// PlainHTTP turns the server into one with the same tools as HTTP endpoints.
	PlainHTTP = `{mcp: null, http: {tools: [{name: get_order, url: $SHOP/http/get_order},
		{name: issue_refund, url: $SHOP/http/issue_refund}, {name: delete_order, url: $SHOP/http/delete_order}]}}`
	// Stateless turns it into one that speaks the newest MCP.
	Stateless = `{mcp: {url: $SHOP/stateless}}`
)

// Put applies an object as its owner, and gives its Ready condition once the manager has seen it.
func (w *World) Put(object *unstructured.Unstructured) metav1.Condition {
	GinkgoHelper()
	author := w.Owner
	if object.GetNamespace() == "" {
		author = w.Admin
		DeferCleanup(func() { Expect(client.IgnoreNotFound(author.Delete(w.Ctx, object))).To(Succeed()) })
	}
	Expect(manifest.Apply(w.Ctx, author, w.Namespace, object)).To(Succeed())
	var ready *metav1.Condition
	Eventually(func(g Gomega) {
		status, generation := w.ConfigStatus(object)
		g.Expect(status.ObservedGeneration).To(Equal(generation))
		ready = meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	}).Should(Succeed())
	return *ready
}

// ConfigStatus reads the status and the generation of an Agent, a ToolServer or a policy.
func (w *World) ConfigStatus(object *unstructured.Unstructured) (v1alpha1.ConfigStatus, int64) {
	live := object.DeepCopy()
	Expect(w.Admin.Get(w.Ctx, client.ObjectKeyFromObject(object), live)).To(Succeed())
	var status v1alpha1.ConfigStatus
	text, _ := yaml.Marshal(live.Object["status"])
	Expect(yaml.Unmarshal(text, &status)).To(Succeed())
	return status, live.GetGeneration()
}

// Server puts the ToolServer shop, whose get_order is a Read unless specs say otherwise.
func (w *World) Server(specs ...string) metav1.Condition {
	GinkgoHelper()
	return w.Put(w.Object(v1alpha1.KindToolServer, "shop", append([]string{BaseServer}, specs...)...))
}

// Agent puts the Agent support, on the scripted model and the shop.
func (w *World) Agent(specs ...string) metav1.Condition {
	GinkgoHelper()
	return w.Put(w.Object(v1alpha1.KindAgent, "support", append([]string{BaseAgent}, specs...)...))
}

// Setup puts the shop and the agent, each with some rules in YAML flow style.
func (w *World) Setup(serverRules, agentRules string) {
	GinkgoHelper()
	if serverRules != "" {
		serverRules = ", " + serverRules
	}
	Expect(w.Server(`rules: [{tools: [get_order], effect: Read}` + serverRules + `]`).Status).To(Equal(metav1.ConditionTrue))
	w.Agent(`rules: [` + agentRules + `]`)
}

// Policy puts an ApprovalPolicy with some rules.
func (w *World) Policy(name, rules string, specs ...string) {
	GinkgoHelper()
	w.Put(w.Object(v1alpha1.KindApprovalPolicy, name, append(specs, fmt.Sprintf("rules: [%s]", rules))...))
}

// Robot is a service account with holdpoint-agent.
func (w *World) Robot() *User {
	robot := w.User("system:serviceaccount:ci:robot", "system:serviceaccounts", "finance")
	w.Bind("holdpoint-agent", robot)
	return robot
}

// BindEverywhere gives a user a ClusterRole across the cluster, until the spec ends.
func (w *World) BindEverywhere(role string, user *User) {
	var shipped rbacv1.ClusterRole
	Expect(w.Admin.Get(w.Ctx, client.ObjectKey{Name: role}, &shipped)).To(Succeed())
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: w.Namespace + "-" + bindingName(role, user)},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user.Name}},
	}
	Expect(w.Admin.Create(w.Ctx, binding)).To(Succeed())
	DeferCleanup(func() { Expect(w.Admin.Delete(w.Ctx, binding)).To(Succeed()) })
	rule := shipped.Rules[0]
	Eventually(authz.Self(user)).WithArguments(w.Ctx, authz.On(rule.Verbs[0], rule.Resources[0], "", "")).Should(BeTrue())
}
