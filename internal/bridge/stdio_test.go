package bridge

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

func TestARequestThatAServerLogsIsNotTakenForItsOwn(t *testing.T) {
	g := NewWithT(t)
	connection, err := startStdio(exec.CommandContext(t.Context(), "printf", `%s\n`,
		`received: {"jsonrpc":"2.0","id":3,"method":"tools/call"}`, `{"jsonrpc":"2.0","id":4,"method":"ping"}`))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(connection.Read()).To(HaveField("Method", "ping"))
	g.Expect(connection.Close()).To(Succeed())
}
