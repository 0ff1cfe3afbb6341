package codingagent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// clientTimeout is when the client gives up on the hook, and may run the tool.
	clientTimeout = 10 * time.Minute
	// Deadline is when the hook gives up first, and denies.
	Deadline = clientTimeout - 30*time.Second

	// signature is in our own command, and lets a later install find it.
	signature = " hook --format "
	// blocking makes any failure a denial. After the tool, that would only hide its result from the model.
	blocking = " || exit 2"
)

// SettingsPath is where the client keeps the user's own hooks.
func (c Client) SettingsPath() (string, error) {
	home, err := os.UserHomeDir()
	if c == Codex {
		return filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "hooks.json"), err
	}
	return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude")), "settings.json"), err
}

// Command is the shell command that runs the hook. It exits 2 even when program is missing.
func (c Client) Command(program string, args ...string) string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	command := quote(program) + signature + string(c)
	for _, arg := range args {
		command += " " + quote(arg)
	}
	return command + blocking
}

// Install puts a hook's command in a settings file, before and after each tool, in place of an earlier one of ours. All else stays, in its order.
func (c Client) Install(path, command string) error {
	// A link, as into a repository of dotfiles, must stay one.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	stored, err := os.ReadFile(path) //nolint:gosec // the user's own settings
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	settings, err := c.withHooks(stored, command)
	if err != nil {
		return fmt.Errorf("%s was left as it is: %w", path, err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, settings, 0o600)
}

func (c Client) withHooks(stored []byte, command string) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	if err != nil {
		return nil, err
	}
	settings := jsontext.Value(bytes.TrimSpace(text))
	if len(settings) == 0 {
		settings = jsontext.Value("{}")
	}
	if err := settings.Indent(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, fmt.Errorf("it is not plain JSON in UTF-8, with no comment and no key twice; mend it and try again (%w)", err)
	}
	settings, err = withHook(settings, "PreToolUse", command, fmt.Sprintf(`"timeout":%.0f,"onFailure":"block"`, clientTimeout.Seconds()))
	for _, event := range c.afterEvents() {
		if err == nil {
			settings, err = withHook(settings, event, strings.TrimSuffix(command, blocking)+" --after || true", `"timeout":30`)
		}
	}
	if err == nil {
		err = settings.Indent(jsontext.WithIndent("  "))
	}
	return append(settings, '\n'), err
}

func withHook(settings jsontext.Value, event, command, options string) (jsontext.Value, error) {
	hooks, groups := gjson.GetBytes(settings, "hooks"), gjson.GetBytes(settings, "hooks."+event)
	if settings.Kind() != '{' || (hooks.Type != gjson.Null && !hooks.IsObject()) || (groups.Type != gjson.Null && !groups.IsArray()) {
		return nil, fmt.Errorf(`it must have the form {"hooks": {%q: [...]}}; mend it and try again`, event)
	}
	place := fmt.Sprintf("hooks.%s.%d.hooks.0", event, len(groups.Array()))
	for i, group := range groups.Array() {
		for j, hook := range group.Get("hooks").Array() {
			if old := hook.Get("command").String(); strings.Contains(old, signature) && strings.Contains(old, "--token-file") {
				place = fmt.Sprintf("hooks.%s.%d.hooks.%d", event, i, j)
			}
		}
	}
	quoted, err := jsontext.AppendQuote(nil, command)
	if err != nil {
		return nil, err
	}
	return sjson.SetRawBytes(settings, place, fmt.Appendf(nil, `{"type":"command","command":%s,%s}`, quoted, options))
}
