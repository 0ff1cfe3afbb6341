package access

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/server/auth"
	"github.com/holdpoint/holdpoint/internal/trouble"
)

// Refusal is an error with an HTTP status.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse makes a Refusal.
func Refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// Classify returns the HTTP status of any error, and a message for a person.
func Classify(err error) Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return *refusal
	}
	refusal := Refusal{http.StatusInternalServerError, actions.Reason(err)}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, auth.ErrAnonymous):
		refusal.Status = http.StatusUnauthorized
	case tooLarge || apierrors.IsRequestEntityTooLargeError(err):
		refusal = Refusal{http.StatusRequestEntityTooLarge, "the request is over the limit of 2 MiB; send less"}
	case apierrors.IsBadRequest(err) || apierrors.IsInvalid(err):
		refusal.Status = http.StatusBadRequest
	case apierrors.IsForbidden(err):
		refusal.Status = http.StatusForbidden
	case apierrors.IsNotFound(err):
		refusal.Status = http.StatusNotFound
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		refusal.Status = http.StatusConflict
	}
	return refusal
}

// IsTrouble reports whether an error only says that something is missing or down.
func IsTrouble(err error) bool {
	_, ok := errors.AsType[*trouble.Error](err)
	return ok
}
