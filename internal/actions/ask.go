package actions

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// nameEncoding leaves out i, l, o and u, so that a name is easy to read and type.
var nameEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz")

// NameFor gives a request's name, which is the same for the same seed.
func NameFor(stem, seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return Stem(stem) + "-" + nameEncoding.EncodeToString(sum[:5])
}

// Asking is a program's own request to a person.
type Asking struct {
	Namespace string
	// Caller is the username that the client acts under, and For whom it represents, if anyone.
	Caller, For string
	// Name says what sort of thing is asked, and Key which one. With no key, it is asked afresh each time.
	Name, Key    string
	ExpiresAfter v1alpha1.Duration
	// NoRoom, if set, is the answer to an ask that has not been raised before.
	NoRoom error
}

var askName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)

// Ask raises an approval or a question, or else finds the one that this caller
// has raised under the same name and key. It gives the request as it is now.
func Ask(ctx context.Context, c client.Client, asking Asking, request v1alpha1.Request) (v1alpha1.Request, error) {
	if !askName.MatchString(asking.Name) {
		return nil, apierrors.NewBadRequest("an ask's name has up to 128 letters, digits, - and _, such as deploy-prod")
	}
	requester := cmp.Or(asking.For, asking.Caller)
	seed := fmt.Sprintf("%q", []string{asking.Caller, requester, asking.Name, cmp.Or(asking.Key, rand.Text())})
	run := request.RequestSpec().RunRef
	if run != nil { // the manager asks for many
		seed += string(run.UID)
	}
	request.SetNamespace(asking.Namespace)
	request.SetName(NameFor(strings.ToLower(strings.ReplaceAll(asking.Name, "_", "-")), seed))
	spec := request.RequestSpec()
	spec.Requester.Username, spec.ExpiresAfter = requester, asking.ExpiresAfter
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		approval.Spec.Tool, spec.Title = v1alpha1.JoinTool(v1alpha1.AskServer, asking.Name), cmp.Or(spec.Title, asking.Name)
	}
	wanted := wordsOf(request)
	if asking.NoRoom == nil {
		if err := c.Create(ctx, request); !apierrors.IsAlreadyExists(err) {
			return request, err
		}
	}

	stored := v1alpha1.NewRequest(request.Ref().Kind)
	if err := c.Get(ctx, client.ObjectKeyFromObject(request), stored); apierrors.IsNotFound(err) {
		return nil, cmp.Or(asking.NoRoom, err)
	} else if err != nil {
		return nil, err
	}
	// Whoever got to the name first could have chosen who decides.
	spec = stored.RequestSpec()
	if spec.CreatedBy != asking.Caller || spec.Requester.Username != requester || !reflect.DeepEqual(spec.RunRef, run) || (run == nil && !onlyRequester(spec)) {
		return nil, Conflict("%s was not made by this ask; use another key", stored.GetName())
	}
	if !reflect.DeepEqual(wordsOf(stored), wanted) {
		return nil, Conflict("this key has already asked something else, as %s; use a new key for new words", stored.GetName())
	}
	return stored, nil
}

func onlyRequester(spec *v1alpha1.RequestSpec) bool {
	return len(spec.Requirements) == 1 &&
		reflect.DeepEqual(spec.Requirements[0].People, v1alpha1.People{Users: []string{spec.Requester.Username}})
}

// words are what a person is asked. An answer to some is none to others.
type words struct {
	texts     [6]string
	questions []v1alpha1.Question
}

func wordsOf(request v1alpha1.Request) words {
	if approval, ok := request.(*v1alpha1.ToolApproval); ok {
		spec := approval.Spec
		return words{texts: [6]string{spec.Tool, spec.Args, spec.Title, spec.Details, spec.ApproveLabel, spec.RejectLabel}}
	}
	return words{questions: request.(*v1alpha1.ToolQuestion).Spec.Questions}
}

// Conflict is a refusal in the API server's own form.
func Conflict(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: fmt.Sprintf(format, args...),
	}}
}

// AwaitResolution watches a request until it is resolved. It gives nil if that is deleted first. Until then, waiting is told of each change.
func AwaitResolution(ctx context.Context, c client.WithWatch, request v1alpha1.Request, waiting func(v1alpha1.Request)) (v1alpha1.Request, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ref := request.Ref()
	changed := changes(ctx, c, request.GetNamespace(), ref.Name, map[string]string{ref.Kind: "metadata.name"})
	for {
		now, err := GetRequest(ctx, c, request.GetNamespace(), ref)
		if !Transient(err) && (now == nil || !v1alpha1.IsPending(now)) {
			return now, err
		} else if now != nil {
			waiting(now)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-changed:
		}
	}
}
