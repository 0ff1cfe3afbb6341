package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/decision"
	"github.com/holdpoint/holdpoint/internal/server/access"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

type inbox struct {
	Mine, Others           []v1alpha1.Request
	MinePager, OthersPager pager
	Filter                 filter
}

func (v *visit) inbox(ctx context.Context) error {
	approvals, approvalsErr := v.Requests(ctx, v1alpha1.KindToolApproval, "", "")
	questions, questionsErr := v.Requests(ctx, v1alpha1.KindToolQuestion, "", "")
	if err := cmp.Or(approvalsErr, questionsErr); err != nil {
		return err
	}
	page := inbox{Filter: v.filter("Pending", "Approved", "Rejected", "Answered", "TimedOut", "Cancelled")}
	mine := v.Inbox()
	for _, request := range slices.Concat(approvals, questions) {
		holds, err := mine.Holds(ctx, request)
		if err != nil {
			return err
		}
		spec, status := request.RequestSpec(), request.RequestStatus()
		if holds {
			page.Mine = append(page.Mine, request)
		} else if page.Filter.passes(request.GetNamespace(), string(status.Phase),
			spec.Title, toolOf(request), spec.Requester.Username, status.Message, request.GetName()) {
			page.Others = append(page.Others, request)
		}
	}
	actions.SortByUrgency(page.Mine)
	actions.SortByUrgency(page.Others)
	page.Mine, page.MinePager = paginate(v, "waiting", page.Mine)
	page.Others, page.OthersPager = paginate(v, "page", page.Others)
	f := v.frame("Inbox", "Inbox")
	if f.Live = "/live"; page.MinePager.Total > 0 {
		f.Title = fmt.Sprintf("(%d) Inbox", page.MinePager.Total)
	}
	return v.render(http.StatusOK, inboxPage(f, page))
}

func toolOf(request v1alpha1.Request) string {
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		return approval.Spec.Tool
	}
	return "question"
}

// card is a request, with what the viewer can do about it.
type card struct {
	v1alpha1.Request
	// Approval or Question is the same request, by its type.
	Approval *v1alpha1.ToolApproval
	Question *v1alpha1.ToolQuestion

	MayResolve, MayReject, MayCoverRun bool
	// Back is where the browser goes after a decision.
	Back string
	// Typed is what the person had entered, when it was refused.
	Typed map[string][]string
}

func (c card) pending() bool { return v1alpha1.IsPending(c) }

func (c card) id(part string) string { return "r-" + string(c.GetUID()) + "-" + part }

func (c card) typed(name string) string { return strings.Join(c.Typed[name], "") }

func (v *visit) card(ctx context.Context, mine *actions.Inbox, request v1alpha1.Request, back string) (c card, err error) {
	c = card{Request: request, Back: back}
	c.Approval, _ = request.(*v1alpha1.ToolApproval)
	c.Question, _ = request.(*v1alpha1.ToolQuestion)
	if c.MayResolve, err = mine.Holds(ctx, request); c.Approval != nil && c.pending() {
		c.MayReject = decision.CheckDecider(c.Approval, v1alpha1.Reject, v.Who.Identity, c.MayResolve) == nil
		c.MayCoverRun = c.MayResolve && !c.Approval.IsAsk() && decision.CoverableForRun(request.RequestSpec())
	}
	return c, err
}

func (v *visit) requested(ctx context.Context) (v1alpha1.Request, error) {
	kind := v1alpha1.KindToolApproval
	if strings.HasPrefix(v.r.URL.Path, "/questions/") {
		kind = v1alpha1.KindToolQuestion
	}
	return v.Request(ctx, kind, v.r.PathValue("namespace"), v.r.PathValue("name"))
}

func (v *visit) showRequest(ctx context.Context) error {
	return v.renderRequest(ctx, http.StatusOK, "")
}

func (v *visit) renderRequest(ctx context.Context, status int, notice string) error {
	request, err := v.requested(ctx)
	if err != nil {
		return err
	}
	// An open page must never turn into another request of the same name.
	if shown := v.param("uid"); shown != "" && shown != string(request.GetUID()) {
		return access.Refuse(http.StatusNotFound, "the request that you were reading was deleted, and another has its name; reload to read that one")
	}
	c, err := v.card(ctx, v.Inbox(), request, requestPath(request))
	if err != nil {
		return err
	}
	f := v.frame("Inbox", line(request.RequestSpec().Title))
	f.Notice, f.Source, c.Typed = notice, requestPath(request)+"?uid="+string(request.GetUID()), v.r.PostForm
	f.Live = livePath(access.ResourceOf(request.Ref().Kind), request.GetNamespace(), request.GetName())
	return v.render(status, requestPage(f, c, v.leadUp(ctx, request)))
}

// leadUp tells a request's run up to the request. It is empty if the run is gone, or the person may not read it.
func (v *visit) leadUp(ctx context.Context, request v1alpha1.Request) story {
	ref := request.RequestSpec().RunRef
	if ref == nil {
		return story{}
	}
	run, err := v.Run(ctx, request.GetNamespace(), ref.Name)
	if err != nil || run.UID != ref.UID {
		return story{}
	}
	snapshots, err := v.Transcripts(ctx, run)
	if err != nil {
		return story{}
	}
	s := story{Snapshot: snapshots[0], Events: snapshots[0].Events()}
	s.Events = s.Events[:max(0, slices.IndexFunc(s.Events, func(e transcript.Event) bool {
		return e.Kind == transcript.Requested && e.Request.GetUID() == request.GetUID()
	}))]
	s.Events = slices.DeleteFunc(s.Events, func(e transcript.Event) bool { return e.Kind == transcript.Called && e.Step.Result == nil })
	s.Events = slices.DeleteFunc(s.Events, func(e transcript.Event) bool { return e.Request != nil && e.Request.GetUID() == request.GetUID() })
	return s
}

func (v *visit) resolve(ctx context.Context) error {
	request, err := v.requested(ctx)
	if err != nil {
		return err
	}
	// Admission refuses a decision whose uid is not the stored one, and so one with none.
	request.SetUID(types.UID(cmp.Or(v.field("uid"), "missing")))
	switch request := request.(type) {
	case *v1alpha1.ToolApproval:
		d := v1alpha1.Decision{Verdict: v1alpha1.Verdict(v.field("verdict")), Reason: v.field("reason")}
		if d.Verdict == v1alpha1.Approve && v.field("scope") != "" {
			d.Scope = v1alpha1.ScopeRun
		}
		err = v.Decide(ctx, request, d, via)
	case *v1alpha1.ToolQuestion:
		answers := v.answers(request)
		if slices.ContainsFunc(answers, func(a v1alpha1.Answer) bool { return a.Answer == "" }) {
			return v.renderRequest(ctx, http.StatusBadRequest, "Each question needs a choice, or your own words.")
		}
		err = v.Answer(ctx, request, answers, via)
	}
	if err == nil {
		return v.goTo(v.field("back"))
	}
	refusal := access.Classify(err)
	return v.renderRequest(ctx, refusal.Status, sentence("Nothing was recorded: "+refusal.Message))
}

// answers reads the form. A person's own words come before a choice.
func (v *visit) answers(request *v1alpha1.ToolQuestion) []v1alpha1.Answer {
	answers := make([]v1alpha1.Answer, len(request.Spec.Questions))
	for i, question := range request.Spec.Questions {
		answers[i] = v1alpha1.Answer{QuestionID: question.ID, Answer: strings.TrimSpace(v.field(fmt.Sprint("own-", i))), Custom: true}
		for j, choice := range question.Choices {
			if answers[i].Answer == "" && v.field(fmt.Sprint("choice-", i)) == fmt.Sprint(j) {
				answers[i] = v1alpha1.Answer{QuestionID: question.ID, Answer: choice.Label, Choice: choice.Value}
			}
		}
	}
	return answers
}
