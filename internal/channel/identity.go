package channel

import (
	"slices"
	"strings"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
)

// Sender is a person as a chat knows them.
type Sender struct {
	ID string
	// Email is one that the chat vouches for, if any.
	Email string
	// SlackGroups are the ids of the mapped user groups that they are in.
	SlackGroups []string
}

// Identify returns the user that a sender stands for. It never returns one of Kubernetes' own users or groups.
func Identify(identities v1alpha1.Identities, sender Sender) (who v1alpha1.Identity, mapped bool) {
	email := strings.ToLower(sender.Email)
	switch i := slices.IndexFunc(identities.Users, func(user v1alpha1.MappedUser) bool { return user.ID == sender.ID }); {
	case i >= 0:
		who = identities.Users[i].Identity
	case identities.ByEmail != nil && InDomains(email, identities.ByEmail.Domains) && len(email) == len(sender.Email): // lowering the case can turn a look-alike letter into a plain letter, which changes the length
		who.Username = identities.ByEmail.UsernamePrefix + email
	case identities.ByID != nil && sender.ID != "":
		who = v1alpha1.Identity{Username: identities.ByID.UsernamePrefix + sender.ID, Groups: identities.ByID.Groups}
	}
	who.Groups = slices.Clone(who.Groups)
	for _, group := range identities.SlackGroups {
		if slices.Contains(sender.SlackGroups, group.ID) {
			who.Groups = append(who.Groups, group.Group)
		}
	}
	const longest = 512
	if who.Username == "" || who.Username != display.Summary(who.Username, longest) ||
		policy.IsSystemName(who.Username) || slices.ContainsFunc(who.Groups, policy.IsSystemName) {
		return v1alpha1.Identity{}, false
	}
	return who, true
}

// InDomains reports whether an address is in one of some domains, and not in a subdomain.
func InDomains(email string, domains []string) bool {
	local, domain, _ := strings.Cut(email, "@")
	return local != "" && slices.ContainsFunc(domains, func(allowed string) bool { return strings.ToLower(allowed) == domain })
}
