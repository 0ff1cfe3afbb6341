package e2e

import (
	"fmt"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	. "github.com/holdpoint/holdpoint/test/framework"
)

var _ = It("lets a support bot's customer, and no other, confirm their refund", func() {
	d, address := startDev(GinkgoT().TempDir(), "--demo"), FreeAddress()
	d.as("admin", "kubectl -n holdpoint-system create secret generic support-chat --from-literal events="+EventKey+" --from-literal replies="+ReplyKey).OK()
	d.apply(strings.NewReplacer("support-bot.default:8080", address), "examples/support-bot/setup.yaml")
	command := d.shell("admin", fmt.Sprintf(`kubectl wait approvalchannel/support-chat --for=condition=Ready && HOLDPOINT_TOKEN=$(kubectl create token support-bot) \
		HOLDPOINT_URL=%s LISTEN=%s EVENTS_KEY=%s REPLIES_KEY=%s exec python3 examples/support-bot/bot.py`, d.URL, address, EventKey, ReplyKey))
	chat, err := command.StdinPipe()
	Expect(err).NotTo(HaveOccurred())
	bot, ledger := background(command), func() string { return d.as("alice", "curl -s "+d.Shop+"/ledger").OK() }
	exchange := func(line, answer string) {
		GinkgoHelper()
		fmt.Fprintln(chat, line)
		Eventually(bot).Should(gbytes.Say(answer))
	}
	exchange("17: Refund 250 on order 42", `(?s)to 17: .*Refund 250 on order 42.*whole message`)
	words := regexp.MustCompile(`approve default/[a-z0-9-]+`).FindString(string(bot.Out.Contents()))
	exchange("18: Refund 300 on order 43", `(?s)to 18: .*whole message`)
	exchange("18: "+words, "to 18: Nothing was recorded: .*waits for customer:17")
	exchange("17: yes", `to 17: Nothing was recorded: that is not a decision. Reply "`+words)
	Expect(ledger()).To(MatchJSON(`[]`))
	fmt.Fprintln(chat, "17: "+words)
	Eventually(bot.Out.Contents).Should(And(ContainSubstring("to 17: Recorded: approved by customer:17."), MatchRegexp("to 17: .*Refunded 250")))
	Expect(JSON(ledger()).Get("[*].orderId")).To(Equal("42"))
})
