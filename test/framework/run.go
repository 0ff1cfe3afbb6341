package framework

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/scripted"
)

// Run is an AgentRun under test. Its methods that wait also refresh it.
type Run struct {
	*v1alpha1.AgentRun
	w *World
}

// Run starts a run of the agent for Alice.
func (w *World) Run(replies ...scripted.Reply) *Run {
	GinkgoHelper()
	return w.RunAs(w.Alice, v1alpha1.AgentRunSpec{}, replies...)
}

// RunAs starts a run of the agent, whose model plays replies.
func (w *World) RunAs(user *User, spec v1alpha1.AgentRunSpec, replies ...scripted.Reply) *Run {
	GinkgoHelper()
	spec.AgentRef.Name, spec.Input = "support", w.Model.Script(replies...)
	run, err := actions.Start(w.Ctx, user, w.Key(""), spec)
	Expect(err).NotTo(HaveOccurred())
	return &Run{run, w}
}

// Track follows a run that was created some other way.
func (w *World) Track(name string) *Run { return &Run{&v1alpha1.AgentRun{ObjectMeta: w.Meta(name)}, w} }

// Refresh reads the run, and checks what must be true of any status.
func (r *Run) Refresh() v1alpha1.AgentRunStatus {
	GinkgoHelper()
	run := &v1alpha1.AgentRun{}
	Expect(r.w.Owner.Get(r.w.Ctx, r.w.Key(r.Name), run)).To(Succeed())
	r.AgentRun = run
	status := run.Status
	holds := func(condition string) bool { return meta.IsStatusConditionTrue(status.Conditions, condition) }
	if len(status.Conditions) > 0 {
		Expect(holds(v1alpha1.ConditionFinished)).To(Equal(status.Phase.Finished()))
		Expect(holds(v1alpha1.ConditionReconciling)).To(Equal(!status.Phase.Finished()))
		Expect(holds(v1alpha1.ConditionStalled)).To(Equal(status.Phase.Finished() && status.Phase != v1alpha1.RunSucceeded))
		Expect(holds(v1alpha1.ConditionWaiting)).To(Equal(status.Phase == v1alpha1.RunWaiting))
	}
	Expect(status.FinishedAt != nil).To(Equal(status.Phase.Finished()))
	return status
}

// Reaches waits for a phase, and gives the Finished condition.
func (r *Run) Reaches(phase v1alpha1.RunPhase) metav1.Condition {
	GinkgoHelper()
	Eventually(func() bool { return r.Refresh().Phase == phase || r.Status.Phase.Finished() }).Should(BeTrue(), r.describe)
	Expect(r.Status.Phase).To(Equal(phase), r.describe)
	return *meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionFinished)
}

func (r *Run) describe() string {
	said := "the run is " + string(r.Status.Phase)
	if finished := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionFinished); finished != nil {
		said += ": " + finished.Reason + ": " + finished.Message
	}
	log := r.w.Manager.Log()
	return said + "\nthe model was told: " + strings.Join(r.Told(), " | ") + "\nthe manager's log ends:\n" + log[max(0, len(log)-1500):]
}

// Shows waits for a reason on the Finished condition, and gives its message.
func (r *Run) Shows(reason string) string {
	GinkgoHelper()
	Eventually(func() *metav1.Condition {
		return meta.FindStatusCondition(r.Refresh().Conditions, v1alpha1.ConditionFinished)
	}).Should(And(Not(BeNil()), HaveField("Reason", reason)), r.describe)
	return meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionFinished).Message
}

// Succeeds waits for success, and gives every result that the model was told, in order.
func (r *Run) Succeeds() []string {
	GinkgoHelper()
	r.Reaches(v1alpha1.RunSucceeded)
	return r.Told()
}

// Told gives the results in the model's latest request.
func (r *Run) Told() []string {
	var results []string
	if requests := r.ModelRequests(); len(requests) > 0 {
		for _, turn := range requests[len(requests)-1].Turns {
			results = append(results, turn.Results...)
		}
	}
	return results
}

// ModelRequests lists what the model was sent for this run.
func (r *Run) ModelRequests() []scripted.Conversation { return r.w.Model.Requests(r.Spec.Input) }

// Waits gives the run's requests once it waits for exactly count, all pending.
func (r *Run) Waits(count int) []v1alpha1.Request {
	GinkgoHelper()
	var requests []v1alpha1.Request
	Eventually(func(g Gomega) {
		if r.Refresh().Phase.Finished() {
			StopTrying(r.describe()).Now()
		}
		g.Expect(r.Status.Phase).To(Equal(v1alpha1.RunWaiting))
		g.Expect(r.Status.WaitingFor).To(HaveLen(count))
		requests = nil
		for _, ref := range r.Status.WaitingFor {
			request := v1alpha1.NewRequest(ref.Kind)
			g.Expect(r.w.Owner.Get(r.w.Ctx, r.w.Key(ref.Name), request)).To(Succeed())
			g.Expect(request.RequestStatus().Phase).To(Equal(v1alpha1.RequestPending))
			requests = append(requests, request)
		}
	}).Should(Succeed(), r.describe)
	return requests
}

// Approval waits for the run's one pending approval.
func (r *Run) Approval() *v1alpha1.ToolApproval {
	GinkgoHelper()
	return r.Approvals(1)[0]
}

// Approvals waits for count pending approvals, in the order of their calls.
func (r *Run) Approvals(count int) []*v1alpha1.ToolApproval {
	GinkgoHelper()
	var approvals []*v1alpha1.ToolApproval
	for _, request := range r.Waits(count) {
		approvals = append(approvals, request.(*v1alpha1.ToolApproval))
	}
	return approvals
}

// Question waits for the run's one pending question.
func (r *Run) Question() *v1alpha1.ToolQuestion {
	GinkgoHelper()
	return r.Waits(1)[0].(*v1alpha1.ToolQuestion)
}

// Patch changes the run's spec as Alice.
func (r *Run) Patch(spec string) error {
	return r.w.Alice.Patch(r.w.Ctx, r.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`)))
}

// Approve approves as a user.
func (w *World) Approve(user *User, approval *v1alpha1.ToolApproval) error {
	return actions.Decide(w.Ctx, user, approval.DeepCopy(), v1alpha1.Decision{Verdict: v1alpha1.Approve})
}

// Reject rejects as a user.
func (w *World) Reject(user *User, approval *v1alpha1.ToolApproval, reason string) error {
	return actions.Decide(w.Ctx, user, approval.DeepCopy(), v1alpha1.Decision{Verdict: v1alpha1.Reject, Reason: reason})
}

// PatchStatus sends any merge patch to an object's status.
func (w *World) PatchStatus(user *User, object client.Object, status string) error {
	return user.Status().Patch(w.Ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`)))
}

// Now reads an approval's status.
func (w *World) Now(approval *v1alpha1.ToolApproval) v1alpha1.ToolApprovalStatus {
	GinkgoHelper()
	var live v1alpha1.ToolApproval
	Expect(w.Owner.Get(w.Ctx, w.Key(approval.Name), &live)).To(Succeed())
	return live.Status
}

// Resolves waits for a request to leave Pending, and checks for which phase.
func (w *World) Resolves(request v1alpha1.Request, phase v1alpha1.RequestPhase) {
	GinkgoHelper()
	live := v1alpha1.NewRequest(request.Ref().Kind)
	Eventually(func() (v1alpha1.RequestPhase, error) {
		err := w.Owner.Get(w.Ctx, w.Key(request.GetName()), live)
		return live.RequestStatus().Phase, err
	}).ShouldNot(Equal(v1alpha1.RequestPending))
	Expect(live.RequestStatus().Phase).To(Equal(phase))
}

// Outcome waits for an approved call's final state.
func (w *World) Outcome(approval *v1alpha1.ToolApproval) v1alpha1.Execution {
	GinkgoHelper()
	Eventually(func() bool { return w.Now(approval).Execution.Finished() }).Should(BeTrue())
	return *w.Now(approval).Execution
}

// Requests lists every approval and question in the world.
func (w *World) Requests() []v1alpha1.Request {
	requests, err := actions.ListRequests(w.Ctx, w.Owner, client.InNamespace(w.Namespace))
	Expect(err).NotTo(HaveOccurred())
	return requests
}

// Output is what a command printed, and its exit code.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares the CLI or kubectl as a user, in the world's namespace.
func (w *World) Command(user *User, program string, args ...string) *exec.Cmd {
	dir := w.Bin
	if program == "kubectl" {
		dir = w.Assets
	}
	command := exec.CommandContext(w.Ctx, filepath.Join(dir, program), append(args, "-n", w.Namespace)...)
	command.Env = []string{"KUBECONFIG=" + user.Kubeconfig, "HOME=" + w.dir}
	return command
}

// Exec runs a command to its end.
func Exec(command *exec.Cmd) Output {
	GinkgoHelper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil && !errors.Is(err, context.Canceled) {
		_, exited := errors.AsType[*exec.ExitError](err)
		Expect(exited).To(BeTrue(), err.Error())
	}
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// CLI runs holdpoint as a user.
func (w *World) CLI(user *User, args ...string) Output {
	GinkgoHelper()
	return Exec(w.Command(user, "holdpoint", args...))
}

// Kubectl runs kubectl as a user.
func (w *World) Kubectl(user *User, args ...string) Output {
	GinkgoHelper()
	return Exec(w.Command(user, "kubectl", args...))
}

// OK checks that a command succeeded, and gives its standard output.
func (o Output) OK() string {
	GinkgoHelper()
	Expect(o.Code).To(BeZero(), o.Stdout+o.Stderr)
	return o.Stdout
}

// Failed checks that a command failed, and gives its standard error.
func (o Output) Failed() string {
	GinkgoHelper()
	Expect(o.Code).NotTo(BeZero(), o.Stdout+o.Stderr)
	return o.Stderr
}
