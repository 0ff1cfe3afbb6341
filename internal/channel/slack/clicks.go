package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/channel"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/server/access"
)

// interact returns what Slack is to be told at once, if anything, and the work that follows. It waits for nothing.
func (c *chat) interact(event *slack.InteractionCallback) (ack *slack.ViewSubmissionResponse, work func(context.Context) error, at origin) {
	switch {
	case event.Type == slack.InteractionTypeViewSubmission && json.Unmarshal([]byte(event.View.PrivateMetadata), &at) == nil && event.View.State != nil:
		reply, blank := submitted(at.Target, event.View.State)
		if len(blank) > 0 {
			return slack.NewErrorsViewSubmissionResponse(blank), nil, at
		}
		return nil, c.decisionWork(event, reply), at
	case event.Type != slack.InteractionTypeBlockActions || len(event.ActionCallback.BlockActions) != 1:
		return nil, nil, at
	}
	action := event.ActionCallback.BlockActions[0]
	if json.Unmarshal([]byte(action.Value), &at.Target) != nil {
		return nil, nil, at
	}
	at.Room, at.Thread = cmp.Or(event.Container.ChannelID, event.Channel.ID), event.Container.ThreadTs
	switch index, chosen := strings.CutPrefix(action.ActionID, actionChoose); {
	case action.ActionID == actionApprove && at.Kind == v1alpha1.KindToolApproval:
		work = c.decisionWork(event, channel.Reply{Target: at.Target, Verdict: v1alpha1.Approve})
	case chosen && at.Kind == v1alpha1.KindToolQuestion:
		work = c.decisionWork(event, channel.Reply{Target: at.Target, Answers: func(questions []v1alpha1.Question) []v1alpha1.Answer {
			return []v1alpha1.Answer{pick(questions[0], index)}
		}})
	case action.ActionID == actionReject || action.ActionID == actionAnswer:
		work = func(ctx context.Context) error { return c.openForm(ctx, event.TriggerID, at) }
	}
	return nil, work, at
}

func pick(question v1alpha1.Question, index string) v1alpha1.Answer {
	answer := v1alpha1.Answer{QuestionID: question.ID}
	if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(question.Choices) {
		answer.Answer, answer.Choice = question.Choices[i].Label, question.Choices[i].Value
	}
	return answer
}

// submitted reads a form. For each question that it leaves blank, it gives what to show there.
func submitted(target channel.Target, state *slack.ViewState) (reply channel.Reply, blank map[string]string) {
	field := func(id string) slack.BlockAction { return state.Values[id][id] }
	if target.Kind == v1alpha1.KindToolApproval {
		return channel.Reply{Target: target, Verdict: v1alpha1.Reject, Reason: field(inputReason).Value}, nil
	}
	blank = map[string]string{}
	for id := range state.Values {
		if number, ok := strings.CutPrefix(id, inputChoice); ok && field(id).SelectedOption.Value+strings.TrimSpace(field(inputCustom+number).Value) == "" {
			blank[id] = "Pick one, or answer in your own words."
		}
	}
	return channel.Reply{Target: target, Answers: func(questions []v1alpha1.Question) (answers []v1alpha1.Answer) {
		for i, question := range questions {
			answer := pick(question, field(inputChoice+strconv.Itoa(i)).SelectedOption.Value)
			if own := strings.TrimSpace(field(inputCustom + strconv.Itoa(i)).Value); own != "" {
				answer.Answer, answer.Custom = own, true
			}
			answers = append(answers, answer)
		}
		return answers
	}}, blank
}

// openForm reads only from the cache, since a click's trigger lasts three seconds.
func (c *chat) openForm(ctx context.Context, trigger string, at origin) error {
	request, err := c.ownerOf(ctx, at.Target).FindRequest(ctx, c.Client, at.Target)
	if err != nil {
		return err
	}
	a, err := c.api(ctx)
	if err != nil {
		return err
	}
	build := map[string]func(origin, channel.Notice) slack.ModalViewRequest{v1alpha1.KindToolApproval: rejectForm, v1alpha1.KindToolQuestion: answerForm}
	_, err = a.OpenViewContext(ctx, trigger, build[request.Ref().Kind](at, channel.NoticeOf(request, false, "")))
	return a.explain("views.open", err)
}

// ownerOf returns the chat that is to take a click. Slack sends an app's clicks to any one of its
// sockets, or to its one request URL, so a click may be for another channel that has the same app.
func (c *chat) ownerOf(ctx context.Context, target channel.Target) *chat {
	other, isSlack := c.ChatOf(ctx, target).(*chat)
	if !isSlack || other == c || other.spec.APIURL != c.spec.APIURL {
		return c
	}
	// Whoever has a channel's bot token can post in its name anyway.
	ours, err := c.Secret(ctx, c.spec.BotTokenSecretRef)
	theirs, theirErr := other.Secret(ctx, other.spec.BotTokenSecretRef)
	if err != nil || theirErr != nil || ours != theirs {
		return c
	}
	return other
}

func (c *chat) decisionWork(event *slack.InteractionCallback, reply channel.Reply) func(context.Context) error {
	return func(ctx context.Context) error {
		owner := c.ownerOf(ctx, reply.Target)
		return owner.Once(ctx, cmp.Or(event.TriggerID, event.View.ID), func() error { return owner.submit(ctx, event, reply) })
	}
}

// submit first looks up only the groups that the request names, since Slack allows about 20 lookups a minute.
// If the person is refused, one of the other groups may still give them the right to approve.
func (c *chat) submit(ctx context.Context, event *slack.InteractionCallback, reply channel.Reply) error {
	request, err := c.FindRequest(ctx, c.APIReader, reply.Target)
	if err != nil {
		return err
	}
	a, err := c.api(ctx)
	if err != nil {
		return err
	}
	sender, err := c.sender(ctx, a, event.User.ID)
	if err != nil {
		return fmt.Errorf("%s, so click again later", err.Error())
	}
	named, others := c.groupsFor(request)
	team := cmp.Or(event.Team.ID, event.User.TeamID)
	lookupErr := c.addGroups(ctx, a, team, &sender, named)
	_, err = c.Submit(ctx, sender, reply)
	if err != nil && access.Classify(err).Status == http.StatusForbidden && len(others) > 0 {
		lookupErr = errors.Join(lookupErr, c.addGroups(ctx, a, team, &sender, others))
		_, err = c.Submit(ctx, sender, reply)
	}
	if err != nil && lookupErr != nil {
		return fmt.Errorf("%s; but %s, so click again later", access.Classify(err).Message, lookupErr.Error())
	}
	return err
}

// finishClick does a click's work after its acknowledgement, and tells the person in private if that fails.
func (c *chat) finishClick(ctx context.Context, user string, at origin, work func(context.Context) error) {
	// The work gets one minute, and the rest is for telling the person if the work fails.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute+channel.Timeout(c.spec.Connection))
	defer cancel()
	working, cancelWork := context.WithTimeout(ctx, time.Minute)
	defer cancelWork()
	err := work(working)
	if err == nil || errors.Is(err, channel.ErrReplayed) {
		return
	}
	note := "Nothing was recorded: " + display.Line(access.Classify(err).Message) + "."
	options := []slack.MsgOption{slack.MsgOptionText("Nothing was recorded.", false), slack.MsgOptionBlocks(section(note))}
	if at.Thread != "" {
		options = append(options, slack.MsgOptionTS(at.Thread))
	}
	a, err := c.api(ctx)
	if err == nil {
		_, err = a.PostEphemeralContext(ctx, at.Room, user, options...)
		err = a.explain("chat.postEphemeral", err)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not tell someone that their click did nothing", "ApprovalChannel", c.Channel.Name)
	}
}
