package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// follower prints a run's events as they happen, each once.
type follower struct {
	*app
	out    io.Writer
	run    *v1alpha1.AgentRun
	reader *actions.Reader
	// brief shortens arguments and results, and leaves out the prompt.
	brief, asJSON bool
	// inbox and prompter are set when there is a person to ask.
	inbox    *actions.Inbox
	prompter *prompter

	printed map[transcript.EventKey]bool
	// prompted are the requests that the person has been asked about.
	prompted map[types.UID]bool
	// lastSaid is the run's latest trouble or pause that was printed.
	lastSaid string
}

func (a *app) follower(run *v1alpha1.AgentRun, out io.Writer) *follower {
	return &follower{app: a, out: out, run: run, reader: actions.NewReader(a.client, &store.Kubernetes{Client: a.client}, run),
		printed: map[transcript.EventKey]bool{}, prompted: map[types.UID]bool{}}
}

func (f *follower) follow(ctx context.Context) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changed := actions.Changes(watching, f.client, f.run)
	for {
		snapshot, err := f.catchUp(ctx)
		switch {
		case ctx.Err() != nil:
			fmt.Fprintf(f.err, "\nThe run goes on. Follow it with `holdpoint logs -f %s`, or end it with `holdpoint stop %[1]s`.\n", f.run.Name)
			return exitCode(130)
		case err != nil && !actions.Transient(err):
			return err
		case f.printed[transcript.EventKey{Kind: transcript.Ended}]:
			return nil
		}
		if request := f.mine(ctx, snapshot); err == nil && request != nil {
			f.askInline(ctx, request, changed)
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

func (f *follower) catchUp(ctx context.Context) (transcript.Snapshot, error) {
	snapshot, err := f.reader.Read(ctx)
	if err != nil {
		return snapshot, err
	}
	f.run = snapshot.Run
	for _, event := range snapshot.Events() {
		if event.Kind != transcript.Thinking && event.Kind != transcript.Wrote && !f.printed[event.Key()] {
			f.printed[event.Key()] = true
			if err := f.print(event); err != nil {
				return snapshot, err
			}
		}
	}
	f.printPause()
	for _, ref := range f.run.Status.WaitingFor {
		if request := snapshot.Requests[ref.UID]; request != nil {
			f.warnUntold(request)
		}
	}
	return snapshot, nil
}

// printPause says what keeps a run, when that is not a person.
func (f *follower) printPause() {
	said := ""
	if phase := f.run.Status.Phase; !f.asJSON && (f.run.InTrouble() || phase == v1alpha1.RunSuspended) {
		_, said = transcript.Said(f.run)
		if phase == v1alpha1.RunSuspended {
			said = "suspended: " + said
		} else {
			said = "retrying: " + said
		}
	}
	if said != "" && said != f.lastSaid {
		fmt.Fprintln(f.out, "!", display.Line(said))
	}
	f.lastSaid = said
}

// mine gives the first request of the run that the person at the terminal can resolve.
func (f *follower) mine(ctx context.Context, snapshot transcript.Snapshot) v1alpha1.Request {
	if f.prompter == nil {
		return nil
	}
	for _, ref := range snapshot.Run.Status.WaitingFor {
		if request := snapshot.Requests[ref.UID]; request != nil && !f.prompted[ref.UID] {
			if holds, err := f.inbox.Holds(ctx, request); err == nil && holds {
				return request
			}
		}
	}
	return nil
}

// askInline asks about a request, and gives up if it is resolved some other way meanwhile.
func (f *follower) askInline(ctx context.Context, request v1alpha1.Request, changed <-chan struct{}) {
	f.prompted[request.GetUID()] = true
	asking, withdraw := context.WithCancel(ctx)
	defer withdraw()
	done := make(chan error, 1)
	go func() { done <- f.resolve(asking, request.DeepCopyObject().(v1alpha1.Request)) }()
	for {
		select {
		case err := <-done:
			if err != nil && !errors.Is(err, errNoAnswer) && asking.Err() == nil {
				fmt.Fprintln(f.out, "! not recorded:", display.Line(explain(err)))
				delete(f.prompted, request.GetUID())
			}
			return
		case <-changed:
			snapshot, err := f.reader.Read(ctx)
			if now := snapshot.Requests[request.GetUID()]; !actions.Transient(err) && (now == nil || !v1alpha1.IsPending(now)) {
				withdraw()
			}
		}
	}
}

func (f *follower) resolve(ctx context.Context, request v1alpha1.Request) error {
	f.prompter.forgetTyped()
	fmt.Fprintln(f.out)
	if err := showRequest(f.out, request); err != nil {
		return err
	}
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		d, err := f.prompter.askDecision(ctx, approval)
		if err != nil {
			return err
		}
		return actions.Decide(ctx, f.client, approval, d)
	}
	question := request.(*v1alpha1.ToolQuestion)
	answers, err := f.prompter.askAnswers(ctx, question)
	if err != nil {
		return err
	}
	return actions.Answer(ctx, f.client, question, v1alpha1.Response{Answers: answers})
}
