package gate_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/callers"
	"github.com/holdpoint/holdpoint/internal/gate"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

var (
	unheld     = v1alpha1.Rule{Approval: v1alpha1.ApprovalNone}
	idempotent = v1alpha1.Rule{Approval: v1alpha1.ApprovalNone, Retry: v1alpha1.RetryIdempotent}
	held       = v1alpha1.Rule{Approval: v1alpha1.ApprovalRequester}
)

// withReplicas runs a test with two healthy replicas.
func withReplicas(t *testing.T, rule v1alpha1.Rule, test func(g Gomega, first, second *replica)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(1, rule)
		first, second := w.newReplica(), w.newReplica()
		defer first.Drain()
		defer second.Drain()
		test(NewWithT(t), first, second)
	})
}

func slowly(context.Context) gate.Report {
	time.Sleep(3 * time.Second)
	return succeeded()
}

func unanswered(context.Context) gate.Report {
	return gate.Report{Status: gate.Unseen, Cause: "no answer"}
}

func beUnfinished(waitsForPerson bool) OmegaMatcher {
	return MatchError(func(err error) bool {
		unfinished, ok := errors.AsType[*callers.UnfinishedError](err)
		return ok && unfinished.WaitsForPerson == waitsForPerson
	}, "is unfinished")
}

func answer(outcome transcript.Outcome, repeatNotice, staleNotice OmegaMatcher) OmegaMatcher {
	return And(HaveField("Outcome", outcome), HaveField("RepeatNotice", repeatNotice), HaveField("StaleNotice", staleNotice))
}

var freshSuccess = answer(transcript.Succeeded, BeEmpty(), BeEmpty())

func TestARepeatOfARunningCallGetsItsResultAndIsToldSo(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, second *replica) {
		first.tool = slowly
		g.Expect(first.refund(time.Second, "", `{"a":1}`)).Error().To(beUnfinished(false))
		g.Expect(second.refund(time.Minute, "", `{"a": 1.0}`)).To(answer(transcript.Succeeded, ContainSubstring("not run again"), BeEmpty()))
		g.Expect(first.keys()).To(HaveLen(1))
	})
}

func TestACallAfterADeliveredResultIsNewAndItsLogStaysShort(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, second *replica) {
		distinct := map[string]bool{}
		for i := range 50 {
			g.Expect([]*replica{first, second}[i%2].refund(time.Minute, "", `{}`)).To(freshSuccess)
			distinct[first.keys()[i]] = true
		}
		g.Expect(distinct).To(HaveLen(50))
		entries, _, err := first.log.Read(t.Context(), first.streams()[0], store.Position{}, 0)
		g.Expect(len(entries), err).To(BeNumerically("<=", 12))
	})
}

func TestAResultThatNobodyReceivedIsFreshForTenMinutes(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, second *replica) {
		first.tool = slowly
		for _, away := range []time.Duration{9 * time.Minute, 11 * time.Minute} {
			g.Expect(first.refund(time.Second, "", `{}`)).Error().To(beUnfinished(false))
			ended := time.Now().Add(2 * time.Second).UTC().Format(time.RFC3339)
			time.Sleep(away)
			if away < 10*time.Minute {
				g.Expect(second.refund(time.Minute, "", `{}`)).To(freshSuccess)
			} else {
				g.Expect(second.refund(time.Minute, "", `{}`)).To(answer(transcript.Succeeded, BeEmpty(), ContainSubstring("ended as Succeeded at "+ended)))
			}
		}
		g.Expect(first.keys()).To(HaveLen(2))
		g.Expect(second.refund(time.Minute, "", `{}`)).To(freshSuccess)
		g.Expect(first.keys()).To(HaveLen(3))
	})
}

func TestAnOldRejectionDoesNotLookFresh(t *testing.T) {
	withReplicas(t, held, func(g Gomega, first, _ *replica) {
		g.Expect(first.refund(time.Second, "", `{}`)).Error().To(beUnfinished(true))
		first.resolve(v1alpha1.RequestRejected)
		time.Sleep(11 * time.Minute)
		g.Expect(first.refund(time.Second, "", `{}`)).To(answer(transcript.Rejected, BeEmpty(), ContainSubstring("ended as Rejected")))
		g.Expect(first.refund(time.Second, "", `{}`)).Error().To(beUnfinished(true))
		g.Expect(first.approvals()).To(HaveLen(2))
	})
}

func TestARepeatOfAnUnknownCallIsHeldForTenMinutes(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, second *replica) {
		first.tool = unanswered
		g.Expect(first.refund(time.Minute, "", `{}`)).To(HaveField("Outcome", transcript.Unknown))
		time.Sleep(11 * time.Minute)
		g.Expect(second.refund(time.Minute, "", `{}`)).To(HaveField("Outcome", transcript.Unknown))
		time.Sleep(9 * time.Minute)
		g.Expect(first.Expire(t.Context(), first.streams()[0])).To(Equal(time.Minute))
		g.Expect(first.refund(time.Minute, "", `{}`)).Error().To(beUnfinished(true))
		g.Expect(first.approvals()).To(ConsistOf(HaveField("Spec.Details", ContainSubstring("may already have acted"))))
		g.Expect(first.keys()).To(HaveLen(2))
	})
}

func TestARepeatOfAnUnknownIdempotentCallHasItsKey(t *testing.T) {
	withReplicas(t, idempotent, func(g Gomega, first, second *replica) {
		first.tool = unanswered
		g.Expect(first.refund(time.Minute, "", `{}`)).To(HaveField("Outcome", transcript.Unknown))
		first.tool = slowly
		g.Expect(second.refund(time.Minute, "", `{}`)).To(freshSuccess)
		g.Expect(first.keys()).To(And(HaveLen(4), HaveEach(first.keys()[0])), "three tries and the repeat")
		g.Expect(second.refund(time.Minute, "", `{}`)).To(freshSuccess)
		g.Expect(first.keys()[4]).NotTo(Equal(first.keys()[0]))
	})
}

func TestAnIdempotentCallThatWasAbandonedLongAgoIsNotSentAgainUnannounced(t *testing.T) {
	withReplicas(t, idempotent, func(g Gomega, first, second *replica) {
		first.tool = func(context.Context) gate.Report {
			first.crashed.Store(true)
			return succeeded()
		}
		g.Expect(first.refund(time.Second, "", `{}`)).Error().To(HaveOccurred())
		time.Sleep(time.Hour)
		g.Expect(second.refund(time.Minute, "", `{}`)).To(answer(transcript.Unknown, BeEmpty(), ContainSubstring("ended as Unknown")))
		g.Expect(first.keys()).To(HaveLen(1))
	})
}

func TestAKeyIsTheSameCallForADay(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, second *replica) {
		g.Expect(first.refund(time.Minute, "one", `{"a":1}`)).To(freshSuccess)
		time.Sleep(23 * time.Hour)
		g.Expect(second.Expire(t.Context(), first.streams()[0])).To(Equal(time.Hour))
		g.Expect(second.refund(time.Minute, "one", `{"a":1}`)).To(answer(transcript.Succeeded, ContainSubstring("not run again"), BeEmpty()))
		g.Expect(second.refund(time.Minute, "one", `{"a":2}`)).Error().To(MatchError(ContainSubstring("this key belongs to another call")))
		g.Expect(first.keys()).To(HaveLen(1))
		g.Expect(second.refund(time.Minute, "two", `{"a":1}`)).To(freshSuccess)
		time.Sleep(2 * time.Hour)
		g.Expect(second.refund(time.Minute, "one", `{"a":2}`)).To(freshSuccess)
		g.Expect(first.keys()).To(HaveLen(3))
	})
}

func TestALogIsRemovedOnceItCannotMatter(t *testing.T) {
	withReplicas(t, unheld, func(g Gomega, first, _ *replica) {
		lifetime := func() (total time.Duration) {
			for stream := first.streams()[0]; len(first.streams()) > 0; {
				wait, err := first.Expire(t.Context(), stream)
				g.Expect(err).NotTo(HaveOccurred())
				time.Sleep(wait)
				total += wait
			}
			return total
		}
		g.Expect(first.refund(time.Minute, "", `{}`)).To(freshSuccess)
		g.Expect(lifetime()).To(Equal(time.Minute))
		first.tool = slowly
		g.Expect(first.refund(time.Second, "", `{}`)).Error().To(beUnfinished(false))
		g.Expect(lifetime()).To(BeNumerically("~", 24*time.Hour, 5*time.Second), "a result that nobody has received")
	})
}

func TestAReadStoresNothing(t *testing.T) {
	withReplicas(t, v1alpha1.Rule{Effect: v1alpha1.EffectRead}, func(g Gomega, first, _ *replica) {
		g.Expect(first.refund(time.Minute, "key", `{}`)).To(freshSuccess)
		first.tool = unanswered
		g.Expect(first.refund(time.Minute, "", `{}`)).To(HaveField("Outcome", transcript.Failed))
		g.Expect(first.keys()).To(HaveLen(4))
		g.Expect(first.streams()).To(BeEmpty())
	})
}
