package decision

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// Admission tells the votes that went through admission from any that were written while the webhooks were absent.
// A webhook configuration that is made again has a new UID, which nobody could have known before.
type Admission struct {
	// Configuration is the UID of the present webhook configuration.
	Configuration types.UID
	// StampingSince is when the cluster first ran a manager that stamps votes. An older approval may have votes with no stamp.
	StampingSince time.Time
}

// Admitted returns the votes on an approval that count.
func (a Admission) Admitted(approval *v1alpha1.ToolApproval) []v1alpha1.Vote {
	predatesStamps := approval.CreationTimestamp.Time.Before(a.StampingSince)
	return slices.DeleteFunc(slices.Clone(approval.Status.Decisions), func(vote v1alpha1.Vote) bool {
		return vote.AdmittedUnder != a.Configuration && (vote.AdmittedUnder != "" || !predatesStamps)
	})
}

var credentialKey = regexp.MustCompile(`(?i)assertion|token|secret|password|accesskey`)

// withoutCredentials keeps a vote, which every viewer can read, from holding what an authenticator
// has put in extra for its own authorizer, such as GKE's user-assertion. Scopes stay, since they limit the voter.
func withoutCredentials(who v1alpha1.Caller) v1alpha1.Caller {
	who.Extra = maps.Clone(who.Extra)
	maps.DeleteFunc(who.Extra, func(key string, _ v1alpha1.ExtraValue) bool { return credentialKey.MatchString(key) })
	return who
}
