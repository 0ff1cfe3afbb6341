package access

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/internal/authz"
)

// reviewLifetime is how long withCachedReviews accepts the answer to an access review.
const reviewLifetime = 5 * time.Second

type cachedReview struct {
	allowed bool
	at      time.Time
}

// Require refuses a person who lacks a verb on one of Holdpoint's resources. resource may name a subresource, as in toolapprovals/status.
func (p *Person) Require(ctx context.Context, verb, resource, namespace, name string) error {
	action := authz.On(verb, resource, namespace, name)
	action.Resource, action.Subresource, _ = strings.Cut(resource, "/")
	allowed, err := p.may(ctx, action)
	if err != nil {
		return err
	}
	if !allowed {
		return Refuse(http.StatusForbidden, "%s may not %s %s in namespace %s; ask an administrator for a Holdpoint role there",
			p.Who.Username, verb, resource, namespace)
	}
	return nil
}

// withCachedReviews returns the same person, for whom a recent access review is not sent again.
func (p *Person) withCachedReviews() *Person {
	cached := *p
	cached.may = func(ctx context.Context, action authz.Action) (bool, error) {
		key := fmt.Sprintf("%q %q", p.Who, []string{action.Verb, action.Resource, action.Subresource, action.Namespace, action.Name})
		if review, found := p.backend.reviews.Get(key); found && time.Since(review.at) < reviewLifetime {
			return review.allowed, nil
		}
		allowed, err := p.may(ctx, action)
		if err != nil {
			return false, err
		}
		// Only the refusal of a list is cached, so that someone who has just been given a role can act at once.
		if allowed || action.Verb == "list" {
			p.backend.reviews.Add(key, cachedReview{allowed: allowed, at: time.Now()})
		}
		return allowed, nil
	}
	return &cached
}

// mayList uses cached reviews, since a page that spans namespaces asks about each namespace.
func (p *Person) mayList(ctx context.Context, resource, namespace string) (bool, error) {
	return p.withCachedReviews().may(ctx, authz.On("list", resource, namespace, ""))
}
