package integration

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/store/storetest"
	. "github.com/holdpoint/holdpoint/test/framework"
)

// managersStore is the Kubernetes store, under the manager's own RBAC.
func managersStore() *store.Kubernetes { return &store.Kubernetes{Client: w.User(ManagerUser)} }

func storedSegments() []v1alpha1.RunJournal {
	GinkgoHelper()
	var segments v1alpha1.RunJournalList
	Expect(w.Owner.List(w.Ctx, &segments, client.InNamespace(w.Namespace))).To(Succeed())
	return segments.Items
}

var _ = Describe("The Kubernetes store", Ordered, ContinueOnFailure, func() {
	var log *store.Kubernetes
	BeforeAll(func() {
		cluster.Manager.Kill() // or it would look into these streams, which hold no records
		DeferCleanup(cluster.Manager.Start)
	})
	BeforeEach(func() {
		informers, err := cache.New(w.User(ManagerUser).Config, cache.Options{Scheme: kube.Scheme(), DefaultNamespaces: map[string]cache.Config{w.Namespace: {}}})
		Expect(err).NotTo(HaveOccurred())
		ctx, stop := context.WithCancel(w.Ctx)
		var running sync.WaitGroup
		running.Go(func() { _ = informers.Start(ctx) })
		DeferCleanup(func() {
			stop()
			running.Wait()
			Expect(w.Admin.DeleteAllOf(w.Ctx, &v1alpha1.RunJournal{}, client.InNamespace(w.Namespace))).To(Succeed())
		})
		log = managersStore()
		log.Informers = informers
	})

	for _, clause := range storetest.Contract {
		It(clause.Name, func() { clause.Check(storetest.Subject{Gomega: Default, Log: log, Namespace: w.Namespace}, w.Ctx) })
	}

	It("finishes a clearing that was cut short, and leaves no object behind", func() {
		stream := store.Stream{Kind: store.KindCall, Namespace: w.Namespace, Name: "cut"}
		Expect(log.Append(w.Ctx, stream, store.Position{}, []byte("a"))).Error().NotTo(HaveOccurred())
		first := storedSegments()[0]
		Expect(log.Client.Create(w.Ctx, &v1alpha1.RunJournal{
			ObjectMeta: w.Meta(string(first.UID) + "-1"), Spec: v1alpha1.RunJournalSpec{Sequence: 1, Format: 1, Cleared: true},
		})).To(Succeed())
		entries, end, err := log.Read(w.Ctx, stream, store.Position{}, 0)
		Expect(entries, err).To(BeEmpty())
		Expect(end).To(BeZero())
		Expect(storedSegments()).To(BeEmpty())
	})

	It("returns a large entry whole to a reader who saw only its first part", func() {
		stream := store.Stream{Namespace: w.Namespace, Name: "parts"}
		write := func(name string, spec v1alpha1.RunJournalSpec) {
			spec.Format = 1
			Expect(log.Client.Create(w.Ctx, &v1alpha1.RunJournal{ObjectMeta: w.Meta(name), Spec: spec})).To(Succeed())
		}
		write("parts-0", v1alpha1.RunJournalSpec{More: true, Data: []byte("a")})
		entries, middle, err := log.Read(w.Ctx, stream, store.Position{}, 0)
		Expect(entries, err).To(BeEmpty())
		write("parts-1", v1alpha1.RunJournalSpec{Sequence: 1, Part: 1, Data: []byte("b")})
		entries, _, err = log.Read(w.Ctx, stream, middle, 0)
		Expect(entries, err).To(Equal([][]byte{[]byte("ab")}))
	})
})
