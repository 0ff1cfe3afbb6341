package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/test/slackfake"
)

const channelManifests = `
{apiVersion: v1, kind: Secret, metadata: {name: slack}, stringData: {bot: %q, signing: %q}}
---
{apiVersion: holdpoint.dev/v1alpha1, kind: ApprovalChannel, metadata: {name: slack},
 spec: {slack: {apiURL: "%s/api", botTokenSecretRef: {name: slack, key: bot}, signingSecretRef: {name: slack, key: signing}}}}
`

// channels times a request's way to a stand-in for Slack, whose limit is raised so that a burst takes seconds.
func (b *bench) channels(ctx context.Context) error {
	const burst, limit = 500, 25
	slack := slackfake.New()
	slack.PostRate = limit
	server := httptest.NewServer(slack)
	defer server.Close()
	if err := manifest.ApplyYAML(ctx, b.cluster.Admin, "holdpoint-system", fmt.Sprintf(channelManifests, slackfake.BotToken, slackfake.SigningSecret, server.URL)); err != nil {
		return err
	}
	ask := func(room string) error {
		approval := &v1alpha1.ToolApproval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "told-"}}
		approval.Spec.Tool, approval.Spec.Args = "ask.release", smallArgs
		approval.Spec.Channel = &v1alpha1.ChannelRef{LocalRef: v1alpha1.LocalRef{Name: "slack"}, To: room}
		return b.alice.Create(ctx, approval)
	}
	posted := func(count int) error { return until(ctx, func() bool { return len(slack.Now().Messages) >= count }) }
	var ours, created timings
	for i := range b.samples {
		time.Sleep(b.idle / 2)
		sent := time.Now()
		err := ask("C1")
		created = append(created, time.Since(sent))
		if err := errors.Join(err, posted(i+1)); err != nil {
			return err
		}
		ours = append(ours, slack.Now().Messages[i].At.Sub(sent))
	}
	row("From sending a request to its message reaching Slack", ours.String(), "creating the request: "+created.String(), ours.over(created))

	start := time.Now()
	_, err := b.inParallel(burst, func(int, int) error { return ask("C2") })
	if err := errors.Join(err, posted(b.samples+burst)); err != nil {
		return err
	}
	took, least := time.Since(start).Seconds(), float64(burst-limit)/limit
	row(fmt.Sprintf("A burst of %d requests to one room", burst), fmt.Sprintf("%.1f s, %d messages", took, len(slack.Now().Messages)-b.samples),
		fmt.Sprintf("the least at %d a second: %.1f s", limit, least), fmt.Sprintf("%.2f×", took/least))
	return b.cluster.Admin.Delete(ctx, &v1alpha1.ApprovalChannel{ObjectMeta: metav1.ObjectMeta{Name: "slack"}})
}
