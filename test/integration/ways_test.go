package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/scripted"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// way is one way in. Its tools are the shop's, whoever calls them, so that every call is counted there.
type way struct {
	name string
	// local is true where the caller makes the call, inPod where it is a workload, and nested for a sub-agent.
	local, inPod, nested bool
	// wraps is true where input that is not an object is a tool's free text, and is given a key.
	wraps bool
	// send makes one try at a call from outside. It is nil where a model makes the call.
	send func(ctx context.Context, caller *User, call scripted.Call) (string, error)
}

var ways = []way{
	{name: "a run"},
	{name: "a sub-agent", nested: true},
	{name: "the gateway", send: throughGateway},
	{name: "the gateway from a pod", send: throughGateway, inPod: true},
	{name: "the calls API", send: throughCallsAPI, local: true},
	{name: "the calls API from a pod", send: throughCallsAPI, local: true, inPod: true},
	{name: "a coding agent's hook", send: throughHook, local: true, wraps: true},
}

// onEveryWay gives a container's body, which declares specs once for each way in.
func onEveryWay(specs func(way)) func() {
	return func() {
		for _, in := range ways {
			Context("through "+in.name, func() {
				BeforeEach(func() {
					if w.Server(); in.inPod {
						w.AllowWorkloads()
					}
				})
				specs(in)
			})
		}
	}
}

func (in way) hasRun() bool { return in.send == nil || in.inPod }

// agent puts the Agent whose tools are called. In specs, $TOOLS stands for the name that rules know their server by.
func (in way) agent(specs ...string) {
	GinkgoHelper()
	name, server, all := "support", "shop", []string{BaseAgent}
	if in.local {
		server = v1alpha1.LocalServer
	}
	if in.inPod {
		all = append(all, Workload)
	}
	if in.nested {
		name = "billing"
		defer w.Agent(`{toolServerRefs: null, agentRefs: [{name: billing}]}`)
	}
	for _, spec := range specs {
		all = append(all, strings.ReplaceAll(spec, "$TOOLS", server))
	}
	w.Put(w.Object(v1alpha1.KindAgent, name, all...))
}

// attempt is a call on its way.
type attempt struct {
	// run is the one that its user has started, if any.
	run *Run
	// told waits for what the caller is told in the end.
	told func() string
	// again sends the same call once more, as a program that restarts would. It is nil for a model's call.
	again func() attempt
}

func (in way) call(call scripted.Call) attempt { return in.callAs(w.Alice, call) }

func (in way) callAs(user *User, call scripted.Call) attempt {
	GinkgoHelper()
	if in.send == nil {
		return in.callByModel(user, call)
	}
	var run *Run
	if in.inPod {
		run = w.RunAs(user, v1alpha1.AgentRunSpec{})
	}
	call.ID = rand.Text()
	var again func() attempt
	again = func() attempt {
		caller := user
		if in.inPod {
			caller = w.StartPod(run.Pod())
		}
		result := meanwhile(func(ctx context.Context) (told string, err error) {
			defer GinkgoRecover()
			stopped := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				told, err = in.send(ctx, caller, call)
				return err == nil, nil
			})
			return told, stopped
		})
		return attempt{run: run, again: again, told: func() string {
			GinkgoHelper()
			told, err := result()
			Expect(err).NotTo(HaveOccurred())
			return told
		}}
	}
	return again()
}

func (in way) callByModel(user *User, call scripted.Call) attempt {
	GinkgoHelper()
	turn, task := Turn(call), ""
	if in.nested {
		task = w.Model.Script(turn)
		turn = Turn(Call("billing", fmt.Sprintf(`{"input":%q}`, task)))
	}
	run := w.RunAs(user, v1alpha1.AgentRunSpec{}, turn)
	return attempt{run: run, told: func() string {
		GinkgoHelper()
		run.Succeeds()
		requests := w.Model.Requests(cmp.Or(task, run.Spec.Input))
		Expect(requests).To(HaveLen(2), "the model is asked once for each turn")
		return requests[1].Turns[0].Results[0]
	}}
}

// held waits for the call's approval, which is the only request in the world.
func (a attempt) held() *v1alpha1.ToolApproval {
	GinkgoHelper()
	if a.run != nil {
		a.run.Approval()
	}
	return onlyRequest[*v1alpha1.ToolApproval]()
}

var errNotYet = errors.New("send the same again")

func throughGateway(ctx context.Context, caller *User, call scripted.Call) (string, error) {
	told, err := w.Gateway(caller).Try(ctx, call.Name, call.Args)
	if err != nil && strings.HasPrefix(err.Error(), "HTTP 4") {
		return err.Error(), nil
	}
	if strings.HasPrefix(told, "error: Pending") {
		return "", errNotYet
	}
	return strings.TrimPrefix(told, "error: "), err
}

func post(ctx context.Context, url string, header http.Header, body string) (int, string, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// callShop is a caller's own function.
func callShop(ctx context.Context, call scripted.Call) (string, error) {
	_, result, err := post(ctx, w.Shop.URL+"/http/"+call.Name, http.Header{}, call.Args)
	return result, err
}

func throughCallsAPI(ctx context.Context, caller *User, call scripted.Call) (string, error) {
	status, body, err := post(ctx, w.Manager.HTTP+"/api/"+w.Namespace+"/agents/support/calls?wait=1m", w.API(caller).Header,
		fmt.Sprintf(`{"tool":%q,"key":%q,"args":%s}`, call.Name, call.ID, call.Args))
	switch permit := gjson.Parse(body); {
	case err != nil || status >= http.StatusInternalServerError || permit.Get("status").Str == "pending":
		return "", errNotYet
	case permit.Get("status").Str == "run":
		return callShop(ctx, call)
	default:
		return permit.Get("reason").Str + permit.Get("error.message").Str, nil
	}
}

// throughHook obeys as the coding agents do: only exit code 2 or a denial stops the call.
func throughHook(ctx context.Context, caller *User, call scripted.Call) (string, error) {
	token := filepath.Join(w.Bin, "token-"+call.ID)
	Expect(os.WriteFile(token, []byte(caller.Token()), 0o600)).To(Succeed())
	hook := exec.CommandContext(ctx, filepath.Join(w.Bin, "holdpoint"),
		"hook", "--format", "claude-code", "--agent", "support", "-n", w.Namespace, "--url", w.Manager.HTTP, "--token-file", token)
	hook.Stdin = strings.NewReader(fmt.Sprintf(`{"tool_name":%q,"tool_use_id":%q,"tool_input":%s}`, call.Name, call.ID, call.Args))
	output := Exec(hook)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if verdict := gjson.Get(output.Stdout, "hookSpecificOutput"); output.Code == 2 || verdict.Get("permissionDecision").Str == "deny" {
		return output.Stderr + strings.TrimPrefix(verdict.Get("permissionDecisionReason").Str, "Holdpoint: "), nil
	}
	return callShop(ctx, call)
}

// word returns a reason as this way's caller gets it. A caller who runs its own tool is told the outcome apart from the reason.
func (in way) word(reason string, forModel func(string) string) string {
	if in.local {
		return reason
	}
	return forModel(reason)
}
