package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdpoint/holdpoint/internal/tools"
)

const (
	// releaseLeaseWithin is how long a shutdown keeps the lease. A call that has been claimed needs it only until it is sent.
	releaseLeaseWithin = 5 * time.Second
	// finishWithin lets a call with the default timeout end and store its result. The pod's grace period must cover both.
	finishWithin = tools.DefaultTimeout + 10*time.Second
)

// runToEnd runs the manager until ctx ends. Slow calls then finish with the lease
// given up, so that they neither end Unknown nor hold up the next leader.
func (w *wiring) runToEnd(ctx context.Context) error {
	err := w.Start(ctx)
	if ctx.Err() == nil || (err != nil && !errors.Is(err, context.DeadlineExceeded)) {
		return err
	}
	if err != nil {
		w.GetLogger().Info("Released the lease; waiting for calls in flight")
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishWithin)
	defer cancel()
	finished := make(chan error, 1)
	go func() { // if this does not return in time, the process exits
		w.loop.InFlight.Wait()
		w.callers.Drain()
		err := w.http.Shutdown(finishing)
		w.tools.Close()
		finished <- err
	}()
	select {
	case err := <-finished:
		return err
	case <-finishing.Done():
		return fmt.Errorf("work was still in flight %s after the lease was released; a call among it will be recorded as Unknown", finishWithin)
	}
}
