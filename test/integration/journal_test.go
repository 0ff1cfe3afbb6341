package integration

import (
	"encoding/base64"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/journal"
	"github.com/holdpoint/holdpoint/internal/store"
	"github.com/holdpoint/holdpoint/internal/transcript"
	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = Describe("The journal", func() {
	It("lets one of two writers add the next segment", func() {
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Suspend: true})
		first, second := journal.New(managersStore(), run.AgentRun), journal.New(managersStore(), run.AgentRun)
		Expect(first.Append(w.Ctx, transcript.Record{Start: &transcript.Start{Instructions: "first"}})).To(Succeed())
		Expect(second.Append(w.Ctx, transcript.Record{Start: &transcript.Start{Instructions: "second"}})).To(MatchError(store.ErrConflict))
		Expect(second.CatchUp(w.Ctx, 1)).To(Succeed())
		Expect(second.Start.Instructions).To(Equal("first"))
	})

	It("passes over a large write that a crash left half done", func() {
		w.Server()
		w.Agent(`maxResultBytes: 4194304`)
		result := noise(2 << 20)
		w.Shop.On("get_order", Answers(result))
		secondPart := w.Manager.Proxy.HoldBefore(Sent("POST", w.Namespace+"/runjournals", `"part":1`))
		run := w.Run(Turn(Call("get_order", `{}`)))
		secondPart.Await()
		w.Manager.Restart()
		Expect(run.Succeeds()[0] == result).To(BeTrue())
		Expect(len(w.CLI(w.Alice, "logs", run.Name).OK())).To(BeNumerically("~", len(result), 500))
	})

	// This segment is never regenerated: every later build must open it.
	It("resumes a paused run that was stored in format 1", func() {
		const stored = "" +
			"H4sIAAAAAAACA41STU/DMAy98yumnLup7QWpN+DEiQOcYNOUpV6XkSZR4gimqv8du9vYKONDysGyn5/t99IJiaISZV5eT/NimpdPRV7l/J5FJi" +
			"LKQOVOaBsxJIXa2UjwW5isgob1jDDonKHcSyek0ZKrDeDShRoCVa1sgVJx4/zsPB/VBlrJ1LjzjHCrLSgUfZ+diHSMCZYB1snWI65R6We6Rd9f" +
			"db8eGcCbHbcqaQ6X6JrgkmqXTpKh4VTXC951gK7OoKPNjui5kK1LFueimhSzIqfuRSbA1to2VFeu9QYQqCNF2cBedJ9o7zITLuEQFj0Rek34Bw" +
			"/25v5uQ4dlonU1GFZGBe0ReGyQb0wRnGE1ZIyavLQMVs4iUFTZZMzevuWFyw860hWD65T5DIn3YMVIltQS8VGbL+L8i+27cifCC/KxtX97G5MZ" +
			"fjCmQLOKbHB5CEhUUp0HPyalAOpBOIR35nMWJlupXoH/0NUH3Kz7mCYDAAA="
		w.Setup("", "")
		run := w.RunAs(w.Alice, v1alpha1.AgentRunSpec{Suspend: true})
		run.Reaches(v1alpha1.RunSuspended)
		data, err := base64.StdEncoding.DecodeString(stored)
		Expect(err).NotTo(HaveOccurred())
		Expect(w.User(ManagerUser).Create(w.Ctx, &v1alpha1.RunJournal{
			ObjectMeta: w.Meta(string(run.UID) + "-0"), Spec: v1alpha1.RunJournalSpec{RunRef: run.Ref(), Format: 1, Data: data},
		})).To(Succeed())
		w.Manager.Restart()
		Expect(run.Patch(`{"suspend":false}`)).To(Succeed())
		Expect(w.Approve(w.Alice, run.Approval())).To(Succeed())
		Expect(run.Succeeds()).To(Equal([]string{"one jacket", "issue_refund done"}))
		Expect(run.ModelRequests()).To(HaveExactElements(HaveField("Instructions", "Be brief.")))
		Expect(w.Shop.Calls()).To(HaveExactElements(HaveField("Args", `{"amount": 1.10}`)))
	})
})
