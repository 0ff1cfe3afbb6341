package integration

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const (
	// storedAddress is where the fixtures' tools and model are. A tool's URL is part of what was
	// approved, so it must be the same in every run. The port is below those that the system hands out.
	storedAddress = "127.0.0.1:28461"
	storedServer  = `{mcp: {url: "http://` + storedAddress + `/stateless"}}`
	storedModel   = `{model: {baseURL: "http://` + storedAddress + `/v1", name: scripted, apiKeySecretRef: {name: model, key: key}}}`
	// storedNamespace stands for the spec's namespace in a fixture.
	storedNamespace = "NAMESPACE"
)

func serveAtStoredAddress() {
	listener, err := (&net.ListenConfig{}).Listen(w.Ctx, "tcp", storedAddress)
	Expect(err).NotTo(HaveOccurred())
	routes := http.NewServeMux()
	for path, to := range map[string]string{"/": w.Shop.URL, "/v1/": w.Model.URL} {
		target, _ := url.Parse(to)
		routes.Handle(path, httputil.NewSingleHostReverseProxy(target))
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends with the spec
	DeferCleanup(server.Close)
}

func saveStored(file string) {
	text, err := json.MarshalIndent(w.Stored(), "", " ")
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(file, []byte(strings.ReplaceAll(string(text), w.Namespace, storedNamespace)+"\n"), 0o600)).To(Succeed())
}

// readStored returns a fixture's text for this spec's namespace, with no request expired.
func readStored(file string) string {
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	text = regexp.MustCompile(`"expiresAt": "\d{4}`).ReplaceAll(text, []byte(`"expiresAt": "2200`))
	return strings.ReplaceAll(string(text), storedNamespace, w.Namespace)
}

// restoreStored puts a fixture in etcd while the manager is down, and checks that each object opens unchanged.
func restoreStored(text string) {
	var stored map[string]json.RawMessage
	Expect(json.Unmarshal([]byte(text), &stored)).To(Succeed())

	w.Manager.Kill() // or it would see a run before its journal
	DeferCleanup(w.Manager.Restart)
	for key, raw := range stored {
		w.Store(key, raw)
		was := &unstructured.Unstructured{}
		Expect(was.UnmarshalJSON(raw)).To(Succeed())
		typed, err := kube.Scheme().New(was.GroupVersionKind())
		Expect(err).NotTo(HaveOccurred())
		Expect(w.Admin.Get(w.Ctx, client.ObjectKeyFromObject(was), typed.(client.Object))).To(Succeed())
		if was.GetNamespace() == "" {
			DeferCleanup(func() { Expect(w.Admin.Delete(w.Ctx, was)).To(Succeed()) })
		}
		opened, _ := json.Marshal(typed)
		for _, part := range []string{"spec", "status"} { // a new request's status is a default, and is not stored
			if content := gjson.GetBytes(raw, part); content.Exists() {
				Expect(gjson.GetBytes(opened, part).Raw).To(MatchJSON(content.Raw), key)
			}
		}
	}
	w.Manager.Start()
}

// Each file in testdata/stored is etcd's content as some release left it. They are never changed.
// To add one, run this file's specs with HOLDPOINT_STORE_AS=<name>.
var _ = Describe("What an earlier release has stored", func() {
	var prompts map[string]string
	BeforeEach(func() {
		serveAtStoredAddress()
		prompts = map[string]string{}
		prompts["paused"] = w.Model.Script(Turn(Call("get_order", `{}`), refund(`{"amount":9007199254740993,"note":"<é>"}`)))
		prompts["asking"] = w.Model.Script(whichRegion())
		prompts["done"] = w.Model.Script(Turn(Call("delete_order", `{}`)))
	})

	if name := os.Getenv("HOLDPOINT_STORE_AS"); name != "" {
		It("is recorded", func() {
			w.Server(storedServer)
			w.Agent(storedModel, `questions: {}`)
			w.Policy("deletes", `{tools: [shop.delete_order], approval: Always, approvers: {groups: [finance]}}`)
			w.Put(w.Object(v1alpha1.KindClusterApprovalPolicy, w.Namespace, `{rules: [{tools: [never.called], approval: Deny}]}`))
			w.Channel("", w.Chat().Spec("Text"))
			w.API(w.Alice).Send(201, "POST /sessions", `{"agentId":"support","title":"Refunds"}`)
			for name, prompt := range prompts {
				Expect(actions.Start(w.Ctx, w.Alice, w.Key(name), v1alpha1.AgentRunSpec{AgentRef: v1alpha1.LocalRef{Name: "support"}, Input: prompt})).NotTo(BeNil())
				w.Track(name).Waits(1)
			}
			Expect(w.Approve(w.Bob, w.Track("done").Approval())).To(Succeed())
			w.Track("done").Succeeds()
			saveStored("testdata/stored/" + name + ".json")
		})
	}

	files, _ := filepath.Glob("testdata/stored/*.json")
	It("has an object of every kind", func() {
		var all []byte
		for _, file := range files {
			text, err := os.ReadFile(file)
			Expect(err).NotTo(HaveOccurred())
			all = append(all, text...)
		}
		crds, err := manifest.Shipped("crd/bases/*.yaml")
		Expect(crds, err).NotTo(BeEmpty())
		for _, crd := range crds {
			plural, _, _ := strings.Cut(crd.GetName(), ".")
			Expect(string(all)).To(say("/holdpoint.dev/"+plural+"/"), plural)
		}
	})
	for _, file := range files {
		It("opens whole and goes on, from "+file, func() {
			restoreStored(readStored(file))

			Expect(w.CLI(w.Alice, "logs", "done").OK()).To(say("approved by bob", "delete_order done"))
			paused, asking := w.Track("paused"), w.Track("asking")
			Expect(w.Approve(w.Alice, paused.Approval())).To(Succeed())
			Expect(paused.Succeeds()).To(Equal([]string{"get_order done", "issue_refund done"}))
			Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", `{"amount":9007199254740993,"note":"<é>"}`)))
			w.CLI(w.Alice, "answer", asking.Question().Name, "region=eu").OK()
			Expect(asking.Succeeds()).To(HaveExactElements(say(`"eu"`)))
		})
	}
})
