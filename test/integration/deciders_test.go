package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	. "github.com/holdpoint/holdpoint/test/framework"
)

const twoOfFinance = `{tools: ["*.issue_refund"], approval: Always, approvers: {groups: [finance], quorum: 2, excludeRequester: true}}`

func applyStatus(user *User, approval *v1alpha1.ToolApproval, owner, status string) error {
	body := fmt.Sprintf(`{"apiVersion":"holdpoint.dev/v1alpha1","kind":"ToolApproval","metadata":{"name":%q},"status":%s}`, approval.Name, status)
	return user.Status().Patch(w.Ctx, approval.DeepCopy(), client.RawPatch(types.ApplyPatchType, []byte(body)), client.FieldOwner(owner), client.ForceOwnership)
}

var _ = Describe("Only the right person decides", func() {
	Context("an approval for the requester", func() {
		var (
			run      *Run
			approval *v1alpha1.ToolApproval
		)
		BeforeEach(func() {
			w.Setup("", "")
			run = w.Run(bigRefund())
			approval = run.Approval()
		})
		untouched := func() {
			GinkgoHelper()
			Expect(w.Now(approval)).To(Equal(approval.Status))
			Expect(w.Shop.Calls()).To(BeEmpty())
		}

		It("refuses another user with the same role, and a cluster admin, naming who may", func() {
			for _, user := range []*User{w.Bob, w.Owner, w.Admin} {
				Expect(w.Approve(user, approval)).To(And(refuse(user.Name+" may not decide", "waits for alice"), Satisfy(apierrors.IsForbidden)))
				Expect(w.Reject(user, approval, "")).To(refuse("waits for alice"))
			}
			untouched()
		})

		It("records who decided, and never stores the decision field", func() {
			Expect(w.PatchStatus(w.Alice, approval, `{"decision":{"verdict":"Approve","reason":" checked "}}`)).To(Succeed())
			status := w.Now(approval)
			Expect(status.Decision).To(BeNil())
			Expect(status.Decisions).To(HaveExactElements(And(HaveField("Username", "alice"), HaveField("Reason", "checked"))))
			w.Kubectl(w.Alice, "wait", "toolapproval/"+approval.Name, "--for=condition=Approved").OK()
		})

		It("refuses a second decision, even the same one", func() {
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Approve(w.Alice, approval)).To(And(refuse("already Approved", "by alice"), Satisfy(apierrors.IsConflict)))
			Expect(w.Reject(w.Alice, approval, "")).To(refuse("already Approved"))
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("has one winner among 32 racing decisions", func() {
			var racers sync.WaitGroup
			errs := make([]error, 32)
			for i := range errs {
				verdict := []v1alpha1.Verdict{v1alpha1.Approve, v1alpha1.Reject}[i%2]
				racers.Go(func() {
					errs[i] = actions.Decide(w.Ctx, w.Alice, approval.DeepCopy(), v1alpha1.Decision{Verdict: verdict})
				})
			}
			racers.Wait()
			winner := slices.Index(errs, nil)
			Expect(slices.Delete(errs, winner, winner+1)).To(HaveEach(refuse("already")))
			run.Succeeds()
			Expect(w.Now(approval).Decisions).To(HaveLen(1))
			Expect(w.Shop.Calls()).To(HaveLen(1 - winner%2))
		})

		It("decides nothing on a server-side dry run", func() {
			Expect(actions.Decide(w.Ctx, client.NewDryRunClient(w.Alice), approval.DeepCopy(), v1alpha1.Decision{Verdict: v1alpha1.Approve})).To(Succeed())
			untouched()
		})

		It("refuses every direct change of the status, by every kind of write, showing the right patch", func() {
			const now = `"2027-01-01T00:00:00Z"`
			rightPatch := refuse(`--subresource=status --type=merge -p '{"status":{"decision":{"verdict":"Approve"`)
			for field, value := range map[string]string{
				"phase":      `"Approved"`,
				"decisions":  `[{"username":"alice","verdict":"Approve","decidedAt":` + now + `}]`,
				"conditions": `[{"type":"Approved","status":"True","reason":"Approved","message":"","lastTransitionTime":` + now + `}]`,
				"execution":  `{"state":"Started"}`,
			} {
				status := fmt.Sprintf(`{%q:%s}`, field, value)
				for _, user := range []*User{w.Alice, w.Admin, w.User(ManagerUser)} {
					Expect(w.PatchStatus(user, approval, status)).To(rightPatch, "merge patch of %s", field)
				}
				Expect(w.PatchStatus(w.Alice, approval, `{"decision":{"verdict":"Approve"},`+status[1:])).To(rightPatch, "with a decision")
				Expect(applyStatus(w.Alice, approval, "mine", status)).To(rightPatch, "apply of %s", field)
				jsonPatch := fmt.Appendf(nil, `[{"op":"add","path":"/status/%s","value":%s}]`, field, value)
				Expect(w.Alice.Status().Patch(w.Ctx, approval.DeepCopy(), client.RawPatch(types.JSONPatchType, jsonPatch))).To(rightPatch)
			}
			replaced := approval.DeepCopy()
			replaced.Status.Phase = v1alpha1.RequestApproved
			Expect(w.Alice.Status().Update(w.Ctx, replaced.DeepCopy())).To(rightPatch)
			Expect(w.Owner.Update(w.Ctx, replaced)).To(Succeed(), "the status is no part of this write")
			untouched()
		})

		It("judges a PUT by the stored spec and not by the one sent", func() {
			forged := approval.DeepCopy()
			forged.Spec.Requirements[0].Users = []string{"bob"}
			forged.Status.Decision = &v1alpha1.Decision{Verdict: v1alpha1.Approve}
			Expect(w.Bob.Status().Update(w.Ctx, forged)).To(refuse("bob may not decide"))
			untouched()
		})

		DescribeTable("refuses a malformed decision, showing the right patch",
			func(status string) {
				Expect(w.PatchStatus(w.Alice, approval, status)).To(refuse(`{"decision":{"verdict":"Approve"`))
				untouched()
			},
			Entry("no verdict", `{"decision":{"reason":"ok"}}`),
			Entry("an empty decision", `{"decision":{}}`),
			Entry("a misspelt verdict", `{"decision":{"verdict":"Aprove"}}`),
			Entry("a verdict in lower case", `{"decision":{"verdict":"approve"}}`),
			Entry("a misspelt key", `{"decision":{"verdit":"Approve"}}`),
			Entry("a misspelt field", `{"decison":{"verdict":"Approve"}}`),
			Entry("a verdict of the wrong type", `{"decision":{"verdict":true}}`),
			Entry("a decision of the wrong type", `{"decision":"Approve"}`),
		)

		It("refuses a reason past the limit", func() {
			Expect(w.Reject(w.Alice, approval, strings.Repeat("é", 2049))).To(refuse("2048 characters"))
			Expect(w.Reject(w.Alice, approval, strings.Repeat("é", 2048))).To(Succeed())
		})

		It("lets nobody but the manager decide on another's behalf", func() {
			for _, user := range []*User{w.Bob, w.Admin, w.Alice} {
				Expect(w.PatchStatus(user, approval, `{"decision":{"verdict":"Approve","onBehalfOf":{"username":"alice"}}}`)).To(refuse("only the manager"))
			}
			Expect(w.PatchStatus(w.Alice, approval, `{"decision":{"verdict":"Approve","via":"slack"}}`)).To(refuse("only the manager"))
			manager := w.User(ManagerUser)
			Expect(w.Approve(manager, approval)).To(refuse("may not decide"))
			Expect(w.PatchStatus(manager, approval, `{"decision":{"verdict":"Approve","onBehalfOf":{"username":"bob"}}}`)).To(refuse("bob may not"))
			Expect(w.PatchStatus(manager, approval, `{"phase":"TimedOut"}`)).To(HaveOccurred(), "it has not expired")
			untouched()
		})

		It("lets the manager change nothing of an approved one but its execution", func() {
			Expect(w.Approve(w.Alice, approval)).To(Succeed())
			w.Outcome(approval)
			for _, status := range []string{`{"message":"approved by bob"}`, `{"conditions":null}`, `{"decision":{"verdict":"Reject"}}`} {
				Expect(w.PatchStatus(w.User(ManagerUser), approval, status)).To(refuse("admission webhook"), status)
			}
			Expect(w.PatchStatus(w.Admin, approval, `{"execution":{"message":"fine"}}`)).To(refuse("admission webhook"))
		})

		It("keeps the spec as it was shown", func() {
			changed := approval.DeepCopy()
			changed.Spec.Args = `{"amount":5000}`
			Expect(w.Owner.Update(w.Ctx, changed)).To(refuse("immutable"))
			changed.Status.Phase = v1alpha1.RequestApproved
			Expect(w.Owner.Update(w.Ctx, changed)).To(refuse("immutable"), "with a change of status")
		})

		It("refuses a decision meant for a deleted approval of the same name", func() {
			ask := func() *v1alpha1.ToolApproval {
				made := &v1alpha1.ToolApproval{ObjectMeta: w.Meta("deploy"), Spec: v1alpha1.ToolApprovalSpec{Tool: "ask.deploy"}}
				Expect(w.Alice.Create(w.Ctx, made)).To(Succeed())
				return made
			}
			read := ask()
			Expect(w.Owner.Delete(w.Ctx, read)).To(Succeed())
			replacement := ask()
			Expect(w.Approve(w.Alice, read)).To(refuse("another of the same name"))
			Expect(w.Now(replacement).Phase).To(Equal(v1alpha1.RequestPending))
		})

		It("needs the approve verb to approve, and not to reject one's own", func() {
			w.Revoke(w.Alice)
			w.Grant(w.Alice, May("patch", "toolapprovals/status"))
			Expect(w.Approve(w.Alice, approval)).To(refuse(`lacks the "approve" verb on tool shop.issue_refund`, "holdpoint-user"))
			Expect(w.Reject(w.Alice, approval, "")).To(Succeed())
		})

		DescribeTable("scopes the approve verb by tool or server",
			func(name string, allowed bool) {
				w.Revoke(w.Alice)
				w.Grant(w.Alice, May("approve", "tools", name), May("patch", "toolapprovals/status"))
				Expect(w.Approve(w.Alice, approval) == nil).To(Equal(allowed))
			},
			Entry("this tool", "shop.issue_refund", true),
			Entry("its server", "shop.*", true),
			Entry("another tool", "shop.get_order", false),
			Entry("another server", "bank.*", false),
		)

	})

	Context("an approval for two of finance", func() {
		BeforeEach(func() { w.Setup("", twoOfFinance) })

		It("counts one person once, and says who is still needed", func() {
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Alice, approval)).To(refuse("waits for 2 of group finance"))
			Expect(w.Approve(w.Bob, approval)).To(Succeed())
			Expect(w.Approve(w.Bob, approval)).To(refuse("bob has already approved"))
			Expect(w.PatchStatus(w.User(ManagerUser), approval,
				`{"decision":{"verdict":"Approve","onBehalfOf":{"username":"bob","groups":["finance"]}}}`)).To(refuse("bob has already approved"))
			Expect(w.Kubectl(w.Alice, "get", "toolapprovals").OK()).To(say("Pending", "approved by bob; still needs 1 of group finance"))
			Expect(w.CLI(w.Alice, "show", approval.Name).OK()).To(say("bob approved at", "waiting for 1 of group finance"))
			Expect(w.Shop.Calls()).To(BeEmpty())

			Expect(w.Approve(w.Carol, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("counts both of two voters who use server-side apply", func() {
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(applyStatus(w.Bob, approval, "bobs-tool", `{"decision":{"verdict":"Approve","reason":"one"}}`)).To(Succeed())
			Expect(applyStatus(w.Carol, approval, "carols-tool", `{"decision":{"verdict":"Approve","reason":"two"}}`)).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})

		It("leaves the requester out, who may still reject", func() {
			run := w.RunAs(w.Bob, v1alpha1.AgentRunSpec{}, bigRefund())
			approval := run.Approval()
			Expect(w.Approve(w.Bob, approval)).To(refuse("not the requester"))
			Expect(w.Approve(w.Carol, approval)).To(Succeed())
			Expect(w.Reject(w.Bob, approval, "never mind")).To(Succeed())
			Expect(run.Succeeds()).To(Equal([]string{rejectedFor("never mind")}))
			Expect(w.Shop.Calls()).To(BeEmpty())
		})

		It("does not count a service account by its group, whatever its rights", func() {
			robot := w.Robot()
			approval := w.Run(bigRefund()).Approval()
			Expect(w.Approve(robot, approval)).To(Satisfy(apierrors.IsForbidden))
			w.Bind("holdpoint-user", robot)
			Expect(w.Approve(robot, approval)).To(refuse("may not decide"))
		})

		It("needs every requirement, and counts a vote toward each that it fits", func() {
			w.Policy("dana-too", `{tools: ["*"], approval: Always, approvers: {users: [dana]}, expiresAfter: 10m}`)
			run := w.Run(bigRefund())
			approval := run.Approval()
			Expect(approval.Spec.ExpiresAfter).To(BeEquivalentTo("10m"))
			Expect(w.Approve(w.Bob, approval)).To(Succeed())
			Expect(w.Now(approval).Message).To(HaveSuffix("1 of group finance (not the requester) and dana"))
			Expect(w.Approve(w.Dana, approval)).To(Succeed())
			run.Succeeds()
		})
	})

	Context("a run that a service account starts", func() {
		It("is refused at once when nobody stands in", func() {
			w.Setup("", "")
			Expect(w.RunAs(w.Robot(), v1alpha1.AgentRunSpec{}, bigRefund()).Succeeds()).To(HaveExactElements(say("service account", "fallbackApprovers")))
			Expect(w.Requests()).To(BeEmpty())
			Expect(w.Shop.Calls()).To(BeEmpty())
		})

		It("goes to the fallback approvers, and never to its own token", func() {
			robot := w.Robot()
			w.Bind("holdpoint-user", robot)
			w.Server()
			w.Agent(fmt.Sprintf(`fallbackApprovers: {groups: [finance], users: [%q]}`, robot.Name))
			run := w.RunAs(robot, v1alpha1.AgentRunSpec{}, bigRefund())
			approval := run.Approval()
			Expect(w.Approve(robot, approval)).To(refuse("may not decide"))
			Expect(w.Reject(robot, approval, "")).To(refuse("may not decide"))
			Expect(w.Approve(w.Carol, approval)).To(Succeed())
			run.Succeeds()
			Expect(w.Shop.Calls()).To(HaveLen(1))
		})
	})

	It("refuses a call whose only approver is the excluded requester", func() {
		w.Setup("", `{tools: ["*"], approval: Always, approvers: {users: [alice], excludeRequester: true}}`)
		Expect(w.Run(bigRefund()).Succeeds()).To(HaveExactElements(say("nobody can give")))
		Expect(w.Requests()).To(BeEmpty())
	})
})
