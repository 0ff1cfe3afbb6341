package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const api = "/api/" + namespace

// send makes a request of the manager as alice.
func (b *bench) send(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, _ := http.NewRequestWithContext(ctx, method, b.cluster.URL()+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+b.cluster.Secret("alice"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s %s: %s", method, path, response.Status), response.Body.Close())
	}
	return response.Body, nil
}

func (b *bench) fetch(ctx context.Context, method, path, body string) error {
	reply, err := b.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, reply)
	return errors.Join(err, reply.Close())
}

func (b *bench) finishOverHTTP(ctx context.Context, approval *v1alpha1.ToolApproval) error {
	if err := b.fetch(ctx, http.MethodPost, api+"/approvals/"+approval.Name+"/decision", `{"approved":true}`); err != nil {
		return err
	}
	_, err := receive(ctx, mailbox[struct{}](&b.finished, approval.Spec.RunRef.Name))
	return err
}

// streams leaves runs waiting, each with a client that follows it.
func (b *bench) openStreams(ctx context.Context) error {
	ctx, closeAll := context.WithCancel(ctx)
	defer closeAll()
	before, beforeErr := b.ourKindsMetric(ctx, "apiserver_longrunning_requests", isWatch)
	_, err := b.inParallel(b.streams, func(int, int) error {
		stream, err := b.send(ctx, http.MethodPost, api+"/agents/support/runs", fmt.Sprintf(`{"message":%q,"stream":true,"detach":true}`, smallArgs))
		if err != nil {
			return err
		}
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if strings.Contains(lines.Text(), "tool_approval_request") {
				return nil
			}
		}
		return errors.New("a stream ended before its hold")
	})
	after, afterErr := b.ourKindsMetric(ctx, "apiserver_longrunning_requests", isWatch)
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}
	row(fmt.Sprintf("Watches on the API server with %d streams open", b.streams),
		fmt.Sprintf("%.0f", after), fmt.Sprintf("with none: %.0f", before), fmt.Sprintf("%.2f×", after/before))
	return nil
}

// inbox times lists while many approvals wait, beside the API server's own list of them.
func (b *bench) inbox(ctx context.Context) error {
	var pending v1alpha1.ToolApprovalList
	if err := b.listPending(ctx, &pending); err != nil {
		return err
	}
	if err := b.ask(ctx, b.pending-len(pending.Items)); err != nil {
		return err
	}
	floor, err := repeat(3, func() error { return b.listPending(ctx, &pending) })
	if err != nil {
		return err
	}
	for _, list := range [][2]string{
		{"The inbox's first page", "/"},
		{"The inbox, filtered", "/?q=refund&phase=Approved"},
		{"`GET /approvals` of one run", api + "/approvals?runId=warm-0"},
		{"`GET /approvals` of one agent, pending", api + "/approvals?status=pending&agentId=support"},
	} {
		times, err := repeat(31, func() error { return b.fetch(ctx, http.MethodGet, list[1], "") })
		if err != nil {
			return err
		}
		row(fmt.Sprintf("%s, with %d pending", list[0], len(pending.Items)), times.String(), "the API server's list of them: "+floor.String(),
			fmt.Sprintf("%.2g×", times.quantile(0.5).Seconds()/floor.quantile(0.5).Seconds()))
	}
	return nil
}

// ask leaves so many more approvals waiting for alice.
func (b *bench) ask(ctx context.Context, count int) error {
	_, err := b.inParallel(count, func(_, n int) error {
		ask := &v1alpha1.ToolApproval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("ask-", count, "-", n)}}
		ask.Spec.Tool, ask.Spec.Title, ask.Spec.Args = "ask.release", fmt.Sprint("Release build ", n), smallArgs
		return b.alice.Create(ctx, ask)
	})
	return err
}

func (b *bench) listPending(ctx context.Context, list *v1alpha1.ToolApprovalList) error {
	return b.alice.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{v1alpha1.FieldPhase: "Pending"})
}
