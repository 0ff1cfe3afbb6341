package integration

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/manifest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("Admission", func() {
	create := func(user *User, kind string, specs ...string) error {
		return user.Create(w.Ctx, w.Object(kind, "thing", specs...))
	}
	const task = `{agentRef: {name: support}, input: hello}`

	Context("of a run", func() {
		It("stamps the requester and the creator, with every group", func() {
			run := w.RunAs(w.Bob, v1alpha1.AgentRunSpec{Origin: v1alpha1.Origin{
				Requester: v1alpha1.Identity{Username: "bob", Groups: []string{"system:authenticated"}},
			}})
			Expect(run.Spec.Requester.Groups).To(ConsistOf("finance", "system:authenticated"))
			Expect(run.Spec.CreatedBy).To(Equal("bob"))
			Expect(run.Status.Phase).To(Equal(v1alpha1.RunPending))
		})

		DescribeTable("refuses a forged requester",
			func(spec, cause string) {
				Expect(create(w.Alice, "AgentRun", task, spec)).To(And(refuse(cause, `"represent"`), Satisfy(apierrors.IsForbidden)))
			},
			Entry("another name", `requester: {username: bob}`, "user bob"),
			Entry("an added group", `requester: {username: alice, groups: [finance]}`, "group finance"),
			Entry("a group alone", `requester: {groups: [finance]}`, "group finance"),
			Entry("in a copy that claims to be restored", `{requester: {username: bob}, createdBy: bob}`, "user bob"),
		)

		It("lets a representative name a requester, and never decide for them", func() {
			w.Setup("", "")
			w.Grant(w.Bob, May("represent", "users", "alice"))
			forAlice := v1alpha1.AgentRunSpec{Origin: v1alpha1.Origin{Requester: v1alpha1.Identity{Username: "alice"}}}
			run := w.RunAs(w.Bob, forAlice, bigRefund())
			Expect(run.Spec.CreatedBy).To(Equal("bob"))
			Expect(w.Approve(w.Bob, run.Approval())).To(refuse("waits for alice"))
			Expect(create(w.Bob, "AgentRun", task, `requester: {username: alice, groups: [finance]}`)).To(refuse("group finance"))
			Expect(create(w.Bob, "AgentRun", task, `requester: {username: carol}`)).To(refuse("user carol"))
		})

		It("needs the use verb on that agent", func() {
			erin := w.User("erin")
			w.Grant(erin, May("use", "agents", "other"), May("create", "agentruns"))
			Expect(create(erin, "AgentRun", task)).To(refuse(`lacks the "use" verb on Agent support`))
			Expect(create(erin, "AgentRun", task, `agentRef: {name: other}`)).To(Succeed())
		})

		It("takes input up to the limit", func() {
			input := func(size int) string { return `input: ` + strings.Repeat("x", size) }
			Expect(create(w.Alice, "AgentRun", task, input(512<<10+1))).To(refuse("512 KiB"))
			Expect(create(w.Alice, "AgentRun", task, `input: " "`)).To(refuse("blank"))
			Expect(create(w.Alice, "AgentRun", task, input(512<<10))).To(Succeed())
		})

		It("lets only suspend and stop change, and stop only one way", func() {
			run := w.Run()
			for _, change := range []string{
				`{"input":"other"}`, `{"agentRef":{"name":"other"}}`, `{"context":{"a":"b"}}`,
				`{"requester":{"username":"bob"}}`, `{"requester":null}`, `{"createdBy":"bob"}`,
			} {
				Expect(run.Patch(change)).To(Satisfy(apierrors.IsInvalid), change)
			}
			Expect(w.Alice.Patch(w.Ctx, run.DeepCopy(), client.RawPatch(types.MergePatchType,
				[]byte(`{"spec":{"input":"other"},"status":{"phase":"Suspended"}}`)))).To(Satisfy(apierrors.IsInvalid), "with a change of status")
			Expect(run.Patch(`{"stop":true}`)).To(Succeed())
			Expect(run.Patch(`{"stop":false}`)).To(refuse("never resumes"))
			Expect(run.Patch(`{"stop":null}`)).To(refuse("never resumes"))
		})

		It("works with the longest name there is", func() {
			w.Setup("", "")
			name := strings.Repeat("a", 39) + "." + strings.Repeat("b", 213)
			Expect(w.Alice.Create(w.Ctx, w.Object("AgentRun", name, task, "input: "+w.Model.Script(bigRefund())))).To(Succeed())
			run := w.Track(name)
			Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
			run.Succeeds()
			Expect(w.CLI(w.Alice, "logs", name).OK()).To(say("approved by alice"))
			Eventually(func() string { return w.Kubectl(w.Alice, "describe", "agentrun", name).OK() }).Should(say("alice approved"))
		})
	})

	It("lets not even a cluster admin write what is the manager's", func() {
		w.Setup("", "")
		run := w.Run(bigRefund())
		run.Approval()
		Expect(w.PatchStatus(w.Admin, run.AgentRun, `{"asked":null}`)).To(refuse("only the manager"))
		Expect(w.PatchStatus(w.Admin, &v1alpha1.ToolServer{ObjectMeta: w.Meta("shop")}, `{"tools":null}`)).To(refuse("only the manager"))
		var segment v1alpha1.RunJournal
		Expect(w.Alice.Get(w.Ctx, w.Key(string(run.UID)+"-0"), &segment)).To(Succeed())
		Expect(w.Admin.Create(w.Ctx, &v1alpha1.RunJournal{ObjectMeta: w.Meta(string(run.UID) + "-1"), Spec: segment.Spec})).To(refuse("only the manager"))
		segment.Spec.Data = []byte("other")
		Expect(w.Admin.Update(w.Ctx, &segment)).To(refuse("never changes"))
	})

	It("fails closed while the manager is down, though a run can still be stopped", func() {
		w.Setup("", "")
		run := w.Run(bigRefund())
		approval := run.Approval()
		w.Manager.Kill()
		Expect(w.Approve(w.Alice, approval)).To(refuse("failed calling webhook"))
		Expect(create(w.Alice, "AgentRun", task)).To(refuse("failed calling webhook"))
		Expect(run.Patch(`{"stop":true}`)).To(Succeed())
		w.Manager.Start()
		w.Resolves(approval, v1alpha1.RequestCancelled)
	})

	DescribeTable("refuses an ask that is unsound",
		func(spec string, cause string) {
			Expect(create(w.Alice, "ToolApproval", `tool: ask.deploy`, spec)).To(refuse(cause))
		},
		Entry("nobody named", `requirements: [{quorum: 1}]`, "name at least one user or group"),
		Entry("a quorum out of reach", `requirements: [{users: [bob, bob], quorum: 2}]`, "cannot reach it"),
		Entry("only the excluded requester", `requirements: [{users: [alice], excludeRequester: true}]`, "nobody could decide"),
		Entry("days", `expiresAfter: 30d`, "a day is 24h"),
		Entry("a title with an escape", `title: "ok\e[2J"`, "one line of visible text"),
		Entry("arguments that are not JSON", `args: "{"`, "one JSON object"),
		Entry("a run that is not there", `runRef: {name: gone, uid: "1"}`, "was deleted"),
	)

	It("refuses a service account's ask of itself", func() {
		Expect(create(w.Robot(), "ToolApproval", `tool: ask.deploy`)).To(refuse("nobody could decide", "spec.requirements"))
	})

	DescribeTable("refuses a bad rule on every kind, pointing at it and giving the cure",
		func(rule string, parts ...string) {
			rules := `rules: [{tools: [fine], approval: Requester}, ` + rule + `]`
			refusal := And(refuse("spec.rules[1]"), refuse(parts...))
			Expect(create(w.Owner, "Agent", rules)).To(refusal)
			Expect(create(w.Owner, "ToolServer", BaseServer, rules)).To(refusal)
			Expect(create(w.Owner, "ApprovalPolicy", rules)).To(refusal)
			Expect(create(w.Admin, "ClusterApprovalPolicy", rules)).To(refusal)
		},
		Entry("a misspelt field", `{tools: [a], whenn: "false"}`, "whenn", "unknown field", "kubectl explain"),
		Entry("a misspelt field of approvers", `{tools: [a], approval: Always, approvers: {groups: [a], quorom: 2}}`, "quorom"),
		Entry("days", `{tools: [a], expiresAfter: 30d}`, "expiresAfter", "720h"),
		Entry("too long an expiry", `{tools: [a], expiresAfter: 721h}`, "from 1s to 720h"),
		Entry("approvers without Always", `{tools: [a], approval: Requester, approvers: {users: [bob]}}`, "only under approval: Always"),
		Entry("a quorum out of reach", `{tools: [a], approval: Always, approvers: {users: [bob, carol], quorum: 3}}`, "cannot reach it"),
		Entry("a bad glob", `{tools: ["issue_[a"]}`, "tools[0]", "not a glob"),
		Entry("CEL that does not parse", `{tools: [a], when: "args.amount >"}`, "when", "bad CEL at line 1"),
		Entry("CEL with an unknown name", `{tools: [a], when: "tool.nmae == 'x'"}`, "nmae"),
		Entry("CEL of the wrong type", `{tools: [a], when: "tool.name"}`, "must give bool"),
		Entry("CEL that costs too much", `{tools: [a], when: "args.a.all(x, args.a.all(y, args.a.all(z, x == y || y == z)))"}`, "cost too much"),
		Entry("effect with when", `{tools: [a], when: "true", effect: Read}`, "effect"),
		Entry("an unknown approval", `{tools: [a], approval: Sometimes}`, "Requester"),
	)

	DescribeTable("refuses a policy that would loosen",
		func(rule string) {
			Expect(create(w.Owner, "ApprovalPolicy", "rules: ["+rule+"]")).To(refuse("can only tighten"))
		},
		Entry(nil, `{tools: [a], approval: None}`), Entry(nil, `{tools: [a], effect: Read}`), Entry(nil, `{tools: [a], retry: Idempotent}`),
	)

	DescribeTable("refuses an unsound spec",
		func(kind, spec, cause string) { Expect(create(w.Owner, kind, spec)).To(refuse(cause)) },
		Entry(nil, "Agent", `rule: [{tools: [a]}]`, "spec.rule: Forbidden: unknown field"),
		Entry(nil, "Agent", `toolServerRefs: [{name: shop, tool: [a]}]`, "unknown field"),
		Entry(nil, "Agent", `model: {name: m, baseURL: "ollama:11434"}`, "http://"),
		Entry(nil, "Agent", `hook: {url: "http://user:pw@hooks/"}`, "must not hold credentials"),
		Entry(nil, "ApprovalPolicy", `{agentSelecter: {}, rules: [{tools: [a]}]}`, "unknown field"),
		Entry(nil, "ApprovalPolicy", `{agentSelector: {matchLabel: {a: b}}, rules: [{tools: [a]}]}`, "unknown field"),
		Entry(nil, "ToolServer", `{}`, "set mcp.url or http.tools"),
		Entry(nil, "ToolServer", `{mcp: {url: $SHOP}, caBundle: bm9wZQ==}`, "no certificate"),
		Entry(nil, "ToolServer", `http: {tools: [{name: a, url: $SHOP, inputSchema: {type: string}}]}`, `"type": "object"`),
		Entry(nil, "ToolServer", `http: {tools: [{name: a, url: $SHOP, inputSchema: {type: object, $ref: "other.json"}}]}`, "stands alone"),
	)

	It("keeps dots and the name ask from ToolServers", func() {
		Expect(w.Owner.Create(w.Ctx, w.Object("ToolServer", "my.shop", BaseServer))).To(refuse("use a dash"))
		Expect(w.Owner.Create(w.Ctx, w.Object("ToolServer", "ask", BaseServer))).To(refuse("kept for asks"))
	})

	It("takes 500 rules and refuses 501", func() {
		rules := func(count int) string {
			return "rules: [" + strings.Repeat(`{tools: [a], when: "args.n > 1"},`, count) + "]"
		}
		Expect(create(w.Owner, "Agent", rules(501))).To(refuse("at most 500"))
		Expect(create(w.Owner, "Agent", rules(500))).To(Succeed())
	})

	Context("of an author who cannot read a Secret", func() {
		const header = `headers: [{name: Authorization, secretKeyRef: {name: model, key: key}}]`
		var author *User
		BeforeEach(func() {
			author = w.User("erin")
			w.Bind("holdpoint-admin", author)
		})

		It("refuses every place that can name it", func() {
			refusal := refuse("erin may not get Secret model")
			Expect(create(author, "ToolServer", BaseServer, header)).To(refusal)
			Expect(create(author, "Agent", BaseAgent)).To(refusal)
			Expect(create(author, "Agent", `model: {name: m, `+header+`}`)).To(refusal)
			Expect(create(author, "Agent", `hook: {url: $SHOP, `+header+`}`)).To(refusal)
			w.Grant(author, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"model"}, Verbs: []string{"get"}})
			Expect(create(author, "ToolServer", BaseServer, header)).To(Succeed())
		})

		It("refuses pointing another's Secret at a new URL, and allows a label", func() {
			w.Server(header)
			patch := func(body string) error {
				return author.Patch(w.Ctx, &v1alpha1.ToolServer{ObjectMeta: w.Meta("shop")}, client.RawPatch(types.MergePatchType, []byte(body)))
			}
			Expect(patch(fmt.Sprintf(`{"spec":{"mcp":{"url":%q}}}`, w.Model.URL))).To(refuse("may not get Secret model"))
			Expect(patch(`{"metadata":{"labels":{"team":"a"}}}`)).To(Succeed())
		})
	})

	It("ships roles with no wildcard, and a manager that can neither list Secrets nor impersonate", func() {
		roles, err := manifest.Shipped("rbac/*.yaml")
		Expect(err).NotTo(HaveOccurred())
		Expect(json.Marshal(roles)).To(And(ContainSubstring("holdpoint-viewer"), Not(ContainSubstring(`"*"`))))
		manager := authz.Self(w.User(ManagerUser))
		for _, action := range []authz.Action{
			{Verb: "list", Resource: "secrets"}, {Verb: "watch", Resource: "secrets"}, {Verb: "impersonate", Resource: "users"},
			authz.On("approve", "tools", "", ""), {Verb: "create", Resource: "pods"},
		} {
			Expect(manager(w.Ctx, action)).To(BeFalse(), action.String())
		}
		viewer := w.User("erin")
		w.Bind("holdpoint-viewer", viewer)
		Expect(create(viewer, "AgentRun", task)).To(Satisfy(apierrors.IsForbidden))
		Expect(create(w.Alice, "Agent", `{}`)).To(Satisfy(apierrors.IsForbidden))
	})

	It("explains fields, and selects by phase and run", func() {
		w.Setup("", "")
		first, second := w.Run(bigRefund()), w.Run(bigRefund())
		approval, other := first.Approval(), second.Approval()
		Expect(w.Reject(w.Alice, other, "")).To(Succeed())
		only := Equal("toolapproval.holdpoint.dev/" + approval.Name + "\n")
		Expect(w.Kubectl(w.Alice, "get", "toolapprovals", "-o", "name", "--field-selector", "status.phase=Pending").OK()).To(only)
		Expect(w.Kubectl(w.Alice, "get", "toolapprovals", "-o", "name", "--field-selector", "spec.runRef.name="+first.Name).OK()).To(only)
		Expect(w.Kubectl(w.Alice, "get", "hpts,hpagent").OK()).To(say("3 tools", "scripted"))
		Expect(w.Kubectl(w.Alice, "explain", "toolapproval.status.decision").OK()).To(say("Approve or Reject"))
	})
})
