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

// sender asks Slack who someone is now. It leaves their groups to addGroups.
func (c *chat) sender(ctx context.Context, a api, id string) (sender channel.Sender, err error) {
	identities := c.Channel.Spec.Identities
	sender = channel.Sender{ID: id}
	if identities.ByEmail != nil && !slices.ContainsFunc(identities.Users, func(user v1alpha1.MappedUser) bool { return user.ID == id }) {
		sender.Email, err = c.emailOf(ctx, a, id) // after an error, byID could give them a second name, and a second vote
	}
	return sender, err
}

// groupsFor returns the ids of the mapped Slack groups that a request's requirements name, and those of the rest.
func (c *chat) groupsFor(request v1alpha1.Request) (named, others []string) {
	for _, group := range c.Channel.Spec.Identities.SlackGroups {
		if slices.ContainsFunc(request.RequestSpec().Requirements, func(needed v1alpha1.Requirement) bool { return slices.Contains(needed.Groups, group.Group) }) {
			named = append(named, group.ID)
		} else {
			others = append(others, group.ID)
		}
	}
	return named, others
}

// addGroups asks Slack at each click, so that a change of who is on call counts at once.
// A group that cannot be looked up counts as a group that the sender is not in.
func (c *chat) addGroups(ctx context.Context, a api, team string, sender *channel.Sender, groups []string) error {
	if _, mapped := channel.Identify(c.Channel.Spec.Identities, *sender); !mapped {
		return nil
	}
	var lookups errgroup.Group
	found := make([]string, len(groups))
	for i, group := range groups {
		lookups.Go(func() error {
			// An organisation's token needs the team, and a workspace's ignores it.
			members, err := a.GetUserGroupMembersContext(ctx, group, slack.GetUserGroupMembersOptionTeamID(team))
			if slices.Contains(members, sender.ID) {
				found[i] = group
			}
			return a.explain("usergroups.users.list", err)
		})
	}
	err := lookups.Wait()
	sender.SlackGroups = append(sender.SlackGroups, found...)
	return err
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
