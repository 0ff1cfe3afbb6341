package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdpoint/holdpoint/internal/tools"
)

const (
	// handOverWithin is how long a shutdown keeps the lease. A call that has been claimed needs it only until it is sent.
	handOverWithin = 5 * time.Second
	// finishWithin lets a call with the default timeout end and store its result. The pod's grace period must cover both.
	finishWithin = tools.DefaultTimeout + 10*time.Second
)

// runToEnd runs the manager until ctx ends. Slow calls then finish with the lease
// given up, so that they neither end Unknown nor hold up the next leader.
func (w *wiring) runToEnd(ctx context.Context) error {
	if err := w.Start(ctx); ctx.Err() == nil || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	w.GetLogger().Info("Handed over; waiting for calls in flight")
	finished := make(chan error, 1)
	go func() {
		w.loop.Passes.Wait()
		w.relay.Wait()
		finished <- w.http.Shutdown(context.WithoutCancel(ctx))
	}()
	select {
	case err := <-finished:
		return err
	case <-time.After(finishWithin):
		return fmt.Errorf("work was still in flight %s after the hand-over; a call among it will be recorded as Unknown", finishWithin)
	}
}
