package slackfake

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

func checkText(text gjson.Result, path string, limit int) error {
	if length := len(utf16.Encode([]rune(text.Get(path).Str))); length < 1 || length > limit {
		return fmt.Errorf("%s has %d characters, and must have from 1 to %d", path, length, limit)
	}
	return nil
}

func checkBlocks(blocks gjson.Result, most int) (err error) {
	if count := len(blocks.Array()); count < 1 || count > most {
		return fmt.Errorf("there are %d blocks, and must be from 1 to %d", count, most)
	}
	for _, block := range blocks.Array() {
		switch kind := block.Get("type").Str; kind {
		case "header":
			err = errors.Join(err, checkText(block, "text.text", 150))
		case "section":
			err = errors.Join(err, checkText(block, "text.text", 3000))
			if !block.Get("expand").Bool() { // Slack takes it, and the reader may never see its end
				err = errors.Join(err, errors.New("a section without expand may be folded"))
			}
		case "context":
			err = errors.Join(err, checkText(block, "elements.0.text", 3000))
		case "input":
			err = errors.Join(err, checkText(block, "label.text", 2000), checkText(block, "element.action_id", 255))
			for _, option := range block.Get("element.options").Array() {
				err = errors.Join(err, checkText(option, "text.text", 75), checkText(option, "value", 150))
			}
		case "actions":
			ids := map[string]bool{}
			for _, button := range block.Get("elements").Array() {
				err = errors.Join(err, checkText(button, "text.text", 75), checkText(button, "value", 2000), checkText(button, "action_id", 255))
				ids[button.Get("action_id").Str] = true
			}
			if len(ids) != len(block.Get("elements").Array()) || len(ids) > 25 {
				err = errors.Join(err, errors.New("a block has up to 25 elements, each with its own action_id"))
			}
		default:
			err = errors.Join(err, fmt.Errorf("%q is no type of block", kind))
		}
	}
	return err
}

func checkForm(view gjson.Result) error {
	return errors.Join(checkText(view, "title.text", 24), checkText(view, "submit.text", 24), checkText(view, "close.text", 24),
		checkText(view, "private_metadata", 3000), checkBlocks(view.Get("blocks"), 100))
}

func (m Message) texts(kind string) string {
	var lines []string
	for _, block := range m.Blocks.Array() {
		for _, text := range append(block.Get("elements").Array(), block.Get("text")) {
			if kind == "" || text.Get("type").Str == kind {
				lines = append(lines, text.Get("text").Str)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// String gives all that the message says.
func (m Message) String() string { return m.texts("") }

// Markup gives the parts in which Slack looks for mentions and links.
func (m Message) Markup() string { return m.Text + "\n" + m.texts("mrkdwn") }

// Buttons lists the labels of its buttons.
func (m Message) Buttons() (labels []string) {
	for _, label := range m.Blocks.Get(`#(type=="actions").elements.#.text.text`).Array() {
		labels = append(labels, label.Str)
	}
	return labels
}
