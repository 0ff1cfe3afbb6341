package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// IsSystemName reports whether a user or group is one of Kubernetes' own, which no channel may vouch for.
func IsSystemName(name string) bool { return strings.HasPrefix(name, "system:") }

// Serves reports whether a channel is for a namespace. With a selector that cannot be read, it is for none.
func Serves(channel *v1alpha1.ApprovalChannel, namespaceLabels map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(channel.Spec.NamespaceSelector, &metav1.LabelSelector{}))
	return err == nil && selector.Matches(labels.Set(namespaceLabels))
}

// CheckChannel lists what is wrong with an ApprovalChannel.
func CheckChannel(channel *v1alpha1.ApprovalChannel) field.ErrorList {
	var p problems
	spec := channel.Spec
	p.require(spec.Slack != nil || spec.Webhook != nil, specPath, "set slack or webhook")
	p.forbid(spec.Slack != nil && spec.Webhook != nil, specPath.Child("webhook"), "set either slack or webhook; use two channels for both")
	if slack, path := spec.Slack, specPath.Child("slack"); slack != nil {
		p.require(slack.AppTokenSecretRef != nil || slack.SigningSecretRef != nil, path,
			"set appTokenSecretRef for Socket Mode, or signingSecretRef for HTTP, or no click can arrive")
		if slack.APIURL != "" {
			p.checkURL(path.Child("apiURL"), slack.APIURL)
		}
		p.checkConnection(path, slack.Connection)
	}
	if webhook, path := spec.Webhook, specPath.Child("webhook"); webhook != nil {
		p.checkURL(path.Child("url"), webhook.URL)
		p.checkConnection(path, webhook.Connection)
		p.require(len(webhook.Capabilities) == 0 || webhook.ReplySecretRef != nil, path.Child("replySecretRef"), "replies must be signed")
		p.forbid(len(spec.Identities.SlackGroups) > 0, specPath.Child("identities", "slackGroups"), "only a Slack channel has these")
	}
	p.checkSelector(specPath.Child("namespaceSelector"), spec.NamespaceSelector)
	p.checkIdentities(specPath.Child("identities"), spec.Identities)
	return p.ErrorList
}

func (p *problems) checkIdentities(path *field.Path, identities v1alpha1.Identities) {
	ordinary := func(path *field.Path, names ...string) {
		p.forbid(slices.ContainsFunc(names, IsSystemName), path, "a channel cannot vouch for a name that starts with system:")
	}
	for i, user := range identities.Users {
		ordinary(path.Child("users").Index(i), append([]string{user.Username}, user.Groups...)...)
	}
	for i, group := range identities.SlackGroups {
		ordinary(path.Child("slackGroups").Index(i), group.Group)
	}
	if byEmail := identities.ByEmail; byEmail != nil {
		ordinary(path.Child("byEmail"), byEmail.UsernamePrefix)
		for i, domain := range byEmail.Domains {
			if len(validation.IsDNS1123Subdomain(strings.ToLower(domain))) > 0 {
				p.check(path.Child("byEmail", "domains").Index(i), domain, errors.New("write a domain alone, such as example.com"))
			}
		}
	}
	if byID := identities.ByID; byID != nil {
		ordinary(path.Child("byID"), append([]string{byID.UsernamePrefix}, byID.Groups...)...)
		p.require(len(byID.UsernamePrefix) > 1 && strings.HasSuffix(byID.UsernamePrefix, ":"), path.Child("byID", "usernamePrefix"),
			"give a prefix that ends in a colon, such as customer:, so that no sender can take a user's name")
	}
}

// CheckChannelRef lists what is wrong with where a request is to be sent.
func CheckChannelRef(path *field.Path, ref *v1alpha1.ChannelRef) field.ErrorList {
	var p problems
	if ref != nil && ref.Escalate != nil {
		after := ref.Escalate.After
		p.require(after != "", path.Child("escalate", "after"), "say how long to wait, such as 10m")
		p.check(path.Child("escalate", "after"), string(after), after.Check(v1alpha1.MaxExpiry))
	}
	return p.ErrorList
}
