// Package peers brings the text that a model is writing from the leader to the other replicas.
// Each line is sealed with the key that replicas share, so it matters little who else connects or answers.
package peers

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/internal/live"
	"github.com/holdpoint/holdpoint/internal/server/auth"
)

const (
	// Path is served beside admission, which always has TLS and is never exposed.
	Path       = "/peers"
	passHeader = "Holdpoint-Peer"
)

// Peers is both ends.
type Peers struct {
	Hub    *live.Hub
	Sealer auth.Sealer
	// Leader gives the address of the replica that leads, or "" for this one or none.
	Leader func() string
	// Running ends when the manager shuts down.
	Running context.Context //nolint:containedctx // it outlives any request
}

func (p *Peers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.Sealer.Open(passHeader, r.Header.Get(passHeader), new(bool)) {
		http.Error(w, "this is for the manager's replicas", http.StatusForbidden)
		return
	}
	ctx, cancel := live.Until(r.Context(), p.Running)
	defer cancel()
	_ = p.Hub.Mirror(ctx, func(news []live.News) error { // the replica has gone
		line, err := p.Sealer.Seal(Path, news, time.Hour)
		if err == nil {
			_, err = fmt.Fprintln(w, line)
		}
		return errors.Join(err, http.NewResponseController(w).Flush())
	})
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Peers) NeedLeaderElection() bool { return false }

// Start follows whichever replica leads, until ctx ends.
func (p *Peers) Start(ctx context.Context) error {
	// The certificate is for the Service's name, and the seal says more than it could.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}} //nolint:gosec // see above
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		leader := p.Leader()
		if leader == "" {
			return
		}
		var watcher sync.WaitGroup
		defer watcher.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watcher.Go(func() {
			wait.UntilWithContext(ctx, func(context.Context) {
				if p.Leader() != leader {
					cancel()
				}
			}, time.Second)
		})
		log.FromContext(ctx).V(1).Info("No longer following the leader's live text", "leader", leader, "cause", p.follow(ctx, client, leader))
	}, 250*time.Millisecond)
	return nil
}

func (p *Peers) follow(ctx context.Context, client *http.Client, leader string) error {
	pass, sealErr := p.Sealer.Seal(passHeader, true, time.Hour)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+leader+Path, nil)
	if err := errors.Join(err, sealErr); err != nil {
		return err
	}
	request.Header.Set(passHeader, pass)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Buffer(nil, 64<<20); lines.Scan(); {
		var all []live.News
		if !p.Sealer.Open(Path, lines.Text(), &all) {
			return errors.New("what it sends is not sealed with our key")
		}
		for _, news := range all {
			p.Hub.Learn(news)
		}
	}
	return lines.Err()
}
