package manager

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// giveBackMemory returns the heap's slack to the system once a burst of work is over.
// Go keeps as much again as is live, and runs can wait for days.
func giveBackMemory(ctx context.Context) {
	const quiet, burst = 1 << 20, 32 << 20
	var before, atLastTime uint64
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < quiet && now-atLastTime > burst {
			debug.FreeOSMemory()
			atLastTime = now
		}
		before = now
	}, 4*time.Second)
}
