package model_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/seeded"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// chop cuts a text into pieces that are not empty, between characters.
func chop(t *rapid.T, text string) (pieces []string) {
	for runes := []rune(text); len(runes) > 0; {
		size := rapid.IntRange(1, len(runes)).Draw(t, "size")
		pieces = append(pieces, string(runes[:size]))
		runes = runes[size:]
	}
	return pieces
}

func oneOf(t *rapid.T, label string, values ...string) string {
	return rapid.SampledFrom(values).Draw(t, label)
}

// callDeltas sends calls in the manner of some compatible server.
func callDeltas(t *rapid.T, calls []transcript.Call) (deltas []string) {
	ids, indexes := oneOf(t, "ids", "own", "none", "shared"), oneOf(t, "indexes", "own", "zero", "none", "from one")
	manner := oneOf(t, "manner", "pieces", "name each time", "cumulative", "whole", "object", "braces first", "braces last", "name in pieces")
	repeat := oneOf(t, "repeat", "never", "whole", "whole with no name", "under another index", "only the name")
	for i, call := range calls {
		id := map[string]string{"own": fmt.Sprintf(`"id":"c%d",`, i), "shared": `"id":"c",`}[ids]
		index := map[string]string{"own": fmt.Sprintf(`"index":%d,`, i), "zero": `"index":0,`, "from one": fmt.Sprintf(`"index":%d,`, i+1)}[indexes]
		send := func(head, name, args string) {
			deltas = append(deltas, fmt.Sprintf(`{"tool_calls":[{%s"function":{"name":%s,"arguments":%s}}]}`, head, quoted(name), args))
		}
		pieces := chop(t, call.Args)
		switch manner {
		case "whole":
			send(index+id, call.Alias, quoted(call.Args))
			pieces = nil
		case "object":
			send(index+id, call.Alias, call.Args)
			pieces = nil
		case "braces first":
			send(index+id, call.Alias, `""`)
			send(index, "", `"{}"`)
		case "name in pieces":
			send(index+id, call.Alias[:2], `""`)
			send(index, call.Alias[2:], `""`)
		default:
			send(index+id, call.Alias, `""`)
		}
		for j, piece := range pieces {
			switch manner {
			case "name each time":
				send(index+id, call.Alias, quoted(piece))
			case "cumulative":
				send(index, "", quoted(strings.Join(pieces[:j+1], "")))
			default:
				send(index, "", quoted(piece))
			}
		}
		if manner == "braces last" {
			send(index, "", `"{}"`)
		}
		switch repeat {
		case "whole":
			send(index+id, call.Alias, quoted(call.Args))
		case "whole with no name":
			send(index, "", quoted(call.Args))
		case "under another index":
			send(fmt.Sprintf(`"index":%d,`, 100+i)+id, call.Alias, quoted(call.Args))
		case "only the name":
			send(index+id, call.Alias, `""`)
		}
	}
	return deltas
}

func TestAReplyMeansTheSameHoweverItIsChoppedAndRepeated(t *testing.T) {
	var contentType, body string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	}))
	defer server.Close()
	client := model.Client{Egress: egress.New(nil, true)}
	agent := &v1alpha1.Agent{Spec: v1alpha1.AgentSpec{Model: &v1alpha1.Model{BaseURL: server.URL, Name: "m"}}}
	prompt := model.Prompt{Start: &transcript.Start{Tools: []transcript.Tool{{Alias: "send", Schema: []byte(`{}`)}, {Alias: "purge", Schema: []byte(`{}`)}}}, Input: "hi"}
	anyCall := rapid.Custom(func(t *rapid.T) transcript.Call {
		return transcript.Call{Alias: oneOf(t, "tool", "send", "purge"), Args: oneOf(t, "args", `{"a":1}`, `{"a":{"a":1}}`, `{"é":"}{\"","n":9007199254740993}`, `{"a":[{},{}]}`)}
	})

	seeded.Check(t, func(rt *rapid.T) {
		g := NewWithT(rt)
		calls := rapid.SliceOfNDistinct(anyCall, 1, 4, rapid.ID).Draw(rt, "calls")
		const text, thought = "It is é, é and é.", "so so so"
		var deltas []string
		for _, piece := range chop(rt, thought) {
			deltas = append(deltas, fmt.Sprintf(`{"reasoning_content":%[1]s,"reasoning_details":[{"type":"reasoning.text","index":0,"text":%[1]s}]}`, quoted(piece)))
		}
		deltas = append(deltas, `{"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"s"},{"type":"reasoning.encrypted","index":1,"data":"d"}]}`)
		for _, piece := range chop(rt, text) {
			deltas = append(deltas, fmt.Sprintf(oneOf(rt, "content", `{"content":%s}`, `{"role":"assistant","content":[{"type":"text","text":%s}],"tool_calls":null}`), quoted(piece)))
		}
		var stream strings.Builder
		for _, delta := range append(deltas, callDeltas(rt, calls)...) {
			fmt.Fprintf(&stream, "data: {\"error\":null,\"choices\":[{\"delta\":%s}]}\n\n%s", delta, oneOf(rt, "noise", "", ": busy\n\n", "data: {\"choices\":[]}\n\n"))
		}
		ending := oneOf(rt, "ending", "tool_calls", "STOP", "length", "broken off")
		if ending != "broken off" {
			fmt.Fprintf(&stream, "data: {\"choices\":[{\"finish_reason\":%q}]}\n\ndata: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", ending)
		}
		contentType, body = "text/event-stream", stream.String()
		var shown strings.Builder
		prompt.OnText = func(delta string) { shown.WriteString(delta) }
		reply, err := client.Next(t.Context(), agent, prompt)
		if ending == "broken off" {
			g.Expect(err).To(MatchError(ContainSubstring("broke off")))
			return
		}
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(reply.Ending == transcript.CutOff).To(Equal(ending == "length"))
		g.Expect([]string{reply.Text, shown.String()}).To(HaveEach(text))
		for i := range reply.Calls {
			reply.Calls[i].ID = ""
		}
		g.Expect(reply.Calls).To(Equal(calls), body)
		var raw map[string]json.RawMessage
		g.Expect(json.Unmarshal(reply.Raw, &raw)).To(Succeed())
		g.Expect(raw["reasoning_content"]).To(MatchJSON(quoted(thought)))
		g.Expect(raw["reasoning_details"]).To(MatchJSON(`[{"type":"reasoning.text","index":0,"text":"so so so","signature":"s"},{"type":"reasoning.encrypted","index":1,"data":"d"}]`))

		contentType, body = "application/json", fmt.Sprintf(`{"choices":[{"finish_reason":%q,"message":%s}]}`, ending, reply.Raw)
		whole, err := client.Next(t.Context(), agent, prompt)
		g.Expect(whole, err).To(And(HaveField("Text", text), HaveField("Ending", reply.Ending), HaveField("Calls", HaveLen(len(calls))), HaveField("Raw", MatchJSON(reply.Raw))))
	})
}
