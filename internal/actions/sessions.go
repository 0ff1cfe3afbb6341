package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// OnBehalfOf gives a client, for the manager alone, whose creations admission
// checks and stamps as if who had made them.
func OnBehalfOf(c client.Client, who v1alpha1.Caller) client.Client { return proxied{c, who} }

type proxied struct {
	client.Client
	who v1alpha1.Caller
}

func (p proxied) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	who, err := json.Marshal(p.who)
	if err != nil {
		return err
	}
	object.SetAnnotations(map[string]string{v1alpha1.AnnotationOnBehalfOf: string(who)})
	return p.Client.Create(ctx, object, options...)
}

// OpenSession creates a session, with a name made from its agent's.
func OpenSession(ctx context.Context, c client.Writer, namespace string, spec v1alpha1.AgentSessionSpec) (*v1alpha1.AgentSession, error) {
	session := &v1alpha1.AgentSession{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: Stem(spec.AgentRef.Name) + "-chat-"}, Spec: spec}
	return session, c.Create(ctx, session)
}

// SessionRuns lists a session's runs, oldest first.
func SessionRuns(ctx context.Context, reader client.Reader, namespace, name string, uid types.UID) ([]*v1alpha1.AgentRun, error) {
	var list v1alpha1.AgentRunList
	err := reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{v1alpha1.FieldSessionName: name})
	var runs []*v1alpha1.AgentRun
	for i := range list.Items {
		if run := &list.Items[i]; run.Spec.SessionRef.UID == uid && !run.Spec.Restored {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *v1alpha1.AgentRun) int {
		return cmp.Or(a.Spec.SessionRef.JoinedAt.Compare(b.Spec.SessionRef.JoinedAt.Time), cmp.Compare(a.Name, b.Name))
	})
	return runs, err
}

// History is what came before a run's prompt.
type History struct {
	Messages []transcript.PastMessage
	// UnknownCalls are the fingerprints of earlier calls whose outcome is unknown.
	UnknownCalls []string
}

// ReadHistory returns the messages that a run's client brought, or else the runs before it in its session.
func ReadHistory(ctx context.Context, reader client.Reader, log store.Log, run *v1alpha1.AgentRun, maxResultBytes int) (History, error) {
	ref := run.Spec.SessionRef
	if ref == nil || run.Spec.Restored { // admission has not checked whose session a restored run names
		return History{Messages: transcript.Tidy(transcript.AsHistory(run.Spec.History))}, nil
	}
	runs, err := SessionRuns(ctx, reader, run.Namespace, ref.Name, ref.UID)
	if err != nil {
		return History{}, err
	}
	if i := slices.IndexFunc(runs, func(other *v1alpha1.AgentRun) bool { return other.UID == run.UID }); i >= 0 {
		runs = runs[:i]
	}
	var readers errgroup.Group
	readers.SetLimit(8)
	conversations := make([]*transcript.Conversation, len(runs))
	for i, earlier := range runs {
		readers.Go(func() error {
			j := journal.New(log, earlier)
			conversations[i] = &j.Conversation
			if err := j.CatchUp(ctx, earlier.Status.Segments); !errors.Is(err, journal.ErrDamaged) {
				return err
			}
			return nil
		})
	}
	if err := readers.Wait(); err != nil {
		return History{}, err
	}
	var messages []transcript.PastMessage
	for i, earlier := range runs {
		if !wasRefusedAtOnce(earlier, conversations[i]) {
			messages = append(messages, conversations[i].Messages(earlier.Spec.Input, maxResultBytes)...)
		}
	}
	return History{Messages: transcript.Tidy(messages), UnknownCalls: transcript.UnknownCalls(conversations)}, nil
}

// wasRefusedAtOnce reports whether the provider refused a run's own prompt. In the history, that prompt would end every later run too.
func wasRefusedAtOnce(run *v1alpha1.AgentRun, conversation *transcript.Conversation) bool {
	finished := meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionFinished)
	return len(conversation.Turns) == 0 && finished != nil && (finished.Reason == "ContextFull" || finished.Reason == "ModelDeclined")
}
