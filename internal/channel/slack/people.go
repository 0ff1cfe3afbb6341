package slack

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"golang.org/x/sync/errgroup"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/decision"
)

// sender asks Slack who someone is now, so that a change of who is on call counts at once.
// A group that cannot be looked up counts as one that they are not in, and lookupErr says so.
func (c *chat) sender(ctx context.Context, a api, id string) (sender channel.Sender, lookupErr error) {
	identities := c.Channel.Spec.Identities
	sender = channel.Sender{ID: id, SlackGroups: make([]string, len(identities.SlackGroups))}
	if identities.ByEmail != nil && !slices.ContainsFunc(identities.Users, func(user v1alpha1.MappedUser) bool { return user.ID == id }) {
		if sender.Email, lookupErr = c.emailOf(ctx, a, id); lookupErr != nil {
			return channel.Sender{}, lookupErr // or byID could give them a second name, and a second vote
		}
	}
	if _, mapped := channel.Identify(identities, sender); !mapped {
		return sender, nil
	}
	var lookups errgroup.Group
	for i, group := range identities.SlackGroups {
		lookups.Go(func() error {
			members, err := a.GetUserGroupMembersContext(ctx, group.ID)
			if slices.Contains(members, id) {
				sender.SlackGroups[i] = group.ID
			}
			return a.explain("usergroups.users.list", err)
		})
	}
	return sender, lookups.Wait()
}

// emailOf believes only our own workspace. Another, in a shared channel, can give its people any address.
func (c *chat) emailOf(ctx context.Context, a api, id string) (string, error) {
	if c.team.Load() == nil {
		team, err := a.AuthTestContext(ctx)
		if err != nil {
			return "", a.explain("auth.test", err)
		}
		c.team.Store(team)
	}
	user, err := a.GetUserInfoContext(ctx, id)
	if err != nil {
		return "", a.explain("users.info", err)
	}
	team := c.team.Load()
	inOurWorkspace := user.TeamID == team.TeamID || (team.EnterpriseID != "" && user.Enterprise.EnterpriseID == team.EnterpriseID)
	if !inOurWorkspace || user.Deleted || user.IsBot {
		return "", nil
	}
	return user.Profile.Email, nil
}

var slackID = regexp.MustCompile(`^[A-Z0-9]{1,32}$`)

// mentions returns the markup for those who can move a request on, as far as Slack knows them.
func (c *chat) mentions(ctx context.Context, a api, notice channel.Notice) []string {
	const most = 30
	if !notice.Open() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second) // a mention is not worth a late message
	defer cancel()
	var mentions []string
	add := func(markup, id string) {
		if mention := "<" + markup + id + ">"; slackID.MatchString(id) && !slices.Contains(mentions, mention) && len(mentions) < most {
			mentions = append(mentions, mention)
		}
	}
	identities, requester := c.Channel.Spec.Identities, v1alpha1.Identity{Username: notice.Requester}
	for _, needed := range notice.Needed {
		for _, group := range identities.SlackGroups {
			if slices.Contains(needed.Groups, group.Group) {
				add("!subteam^", group.ID)
			}
		}
		for _, user := range identities.Users {
			if decision.Fits(needed, user.Identity, requester) && !slices.Contains(notice.Excluded, user.Username) {
				add("@", user.ID)
			}
		}
		for _, username := range needed.Users {
			if decision.Fits(needed, v1alpha1.Identity{Username: username}, requester) {
				add("@", c.idOf(ctx, a, username))
			}
		}
	}
	return mentions
}

type lookup struct {
	id string
	at time.Time
}

// idOf returns the Slack id of a user whom byEmail or byID has named, or "".
func (c *chat) idOf(ctx context.Context, a api, username string) string {
	identities := c.Channel.Spec.Identities
	if identities.ByID != nil && strings.HasPrefix(username, identities.ByID.UsernamePrefix) {
		return strings.TrimPrefix(username, identities.ByID.UsernamePrefix)
	}
	if identities.ByEmail == nil {
		return ""
	}
	email, prefixed := strings.CutPrefix(username, identities.ByEmail.UsernamePrefix)
	if !prefixed || !channel.InDomains(email, identities.ByEmail.Domains) {
		return ""
	}
	if known, ok := c.byEmail.Get(email); ok && time.Since(known.at) < time.Hour {
		return known.id
	}
	user, err := a.GetUserByEmailContext(ctx, email)
	if err != nil && err.Error() != "users_not_found" {
		return ""
	}
	id := cmp.Or(user, &slack.User{}).ID
	c.byEmail.Add(email, lookup{id, time.Now()})
	return id
}
