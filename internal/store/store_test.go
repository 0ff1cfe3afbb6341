package store_test

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/store/storetest"
)

// test/integration runs the same contract on the Kubernetes store.
func TestMemoryKeepsTheContract(t *testing.T) {
	for _, clause := range storetest.Contract {
		t.Run(clause.Name, func(t *testing.T) {
			clause.Check(storetest.Subject{Gomega: NewWithT(t), Log: &store.Memory{}, Namespace: "default"}, t.Context())
		})
	}
}

func TestAMarkerLastsItsLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx, log, marker := NewWithT(t), t.Context(), &store.Memory{}, store.Marker("default", "seen")
		g.Expect(store.MarkedAt(ctx, log, marker)).To(BeZero())
		g.Expect(store.Mark(ctx, log, marker)).To(Succeed())
		time.Sleep(store.MarkerLifetime - time.Minute)
		g.Expect(store.Mark(ctx, log, marker)).To(Succeed())
		g.Expect(store.ExpireMarker(ctx, log, marker)).To(Equal(time.Minute))
		g.Expect(store.MarkedAt(ctx, log, marker)).NotTo(BeZero())
		time.Sleep(time.Minute)
		g.Expect(store.ExpireMarker(ctx, log, marker)).To(BeZero())
		g.Expect(store.MarkedAt(ctx, log, marker)).To(BeZero())
	})
}
