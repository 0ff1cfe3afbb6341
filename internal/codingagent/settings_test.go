package codingagent_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/holdpoint/holdpoint/internal/codingagent"
)

func command(agent string) string {
	return codingagent.ClaudeCode.Command("/opt/holdpoint", "--agent", agent, "--token-file", "t")
}

// installed gives a settings file's text after installing each command.
func installed(t *testing.T, before string, commands ...string) (string, error) {
	g, dir := NewWithT(t), t.TempDir()
	target, link := filepath.Join(dir, "dotfile"), filepath.Join(dir, "settings.json")
	g.Expect(os.WriteFile(target, []byte(before), 0o600)).To(Succeed())
	g.Expect(os.Symlink(target, link)).To(Succeed())
	var err error
	for _, command := range commands {
		err = codingagent.Codex.Install(link, command)
	}
	after, readErr := os.ReadFile(target)
	g.Expect(readErr).NotTo(HaveOccurred())
	return string(after), err
}

func TestInstallKeepsWhatIsThereAndReplacesOnlyItsOwnHook(t *testing.T) {
	g := NewWithT(t)
	const before = `{"z":9007199254740993,"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"command":"a && b <é>"}]}],"Stop":[]},"a":1.0}`
	for _, saved := range []string{before, "\ufeff" + before + "\r\n"} {
		after, err := installed(t, saved, command("old"), command("new"))
		g.Expect(err).NotTo(HaveOccurred())
		ours := gjson.Get(after, "hooks.PreToolUse.1|@ugly").Raw
		g.Expect(gjson.Get(ours, "hooks.0.command").String()).To(Equal(command("new")))
		g.Expect(gjson.Get(after, "hooks.PostToolUse.#").Int()).To(BeEquivalentTo(1))
		reporting := `,"PostToolUse":` + gjson.Get(after, "hooks.PostToolUse|@ugly").Raw
		g.Expect(strings.NewReplacer(","+ours, "", reporting, "").Replace(gjson.Get(after, "@ugly").Raw)).To(Equal(before))
	}
}

func TestInstallTakesSettingsWithNoHooks(t *testing.T) {
	for _, before := range []string{"", " \n", "{}", `{"hooks":null}`, `{"hooks":{}}`, `{"hooks":{"PreToolUse":null}}`, `{"hooks":{"PreToolUse":[]}}`} {
		NewWithT(t).Expect(installed(t, before, command("a"))).To(MatchJSON(
			`{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"`+command("a")+`","timeout":600,"onFailure":"block"}]}],
			"PostToolUse":[{"hooks":[{"type":"command","command":"`+strings.Replace(command("a"), "|| exit 2", "--after || true", 1)+`","timeout":30}]}]}}`), before)
	}
}

func TestInstallLeavesAloneWhatItCannotRead(t *testing.T) {
	g := NewWithT(t)
	for _, before := range []string{"{// mine\n}", `{"a":1,}`, `{"a":1,"a":2}`, "{\"a\":\"\xe9\"}", `[]`, `{"hooks":[]}`, `{"hooks":{"PreToolUse":{}}}`} {
		after, err := installed(t, before, command("a"))
		g.Expect(err).To(MatchError(ContainSubstring("mend it")), before)
		g.Expect(after).To(Equal(before))
	}
}

func TestTheCommandBlocksTheToolWhenTheProgramIsGone(t *testing.T) {
	shell := exec.CommandContext(t.Context(), "sh", "-c", codingagent.Codex.Command("/no such/it's; exit 0"))
	NewWithT(t).Expect(shell.Run()).To(MatchError("exit status 2"))
}
