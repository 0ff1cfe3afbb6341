package model_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/egress"
	"github.com/holdpoint/holdpoint/internal/model"
	"github.com/holdpoint/holdpoint/internal/transcript"
)

// streamed gives the calls that a Chat Completions stream of these pieces comes to.
func streamed(t *testing.T, finish string, pieces ...string) ([]string, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, piece := range pieces {
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"tool_calls\":[%s]}}]}\n\n", piece)
		}
		if finish != "" {
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{},\"finish_reason\":%q}]}\n\ndata: [DONE]\n\n", finish)
		}
	}))
	defer server.Close()
	client := model.Client{Egress: egress.New(nil, true)}
	agent := &v1alpha1.Agent{Spec: v1alpha1.AgentSpec{Model: &v1alpha1.Model{BaseURL: server.URL, Name: "m"}}}
	reply, err := client.Next(t.Context(), agent, model.Prompt{Start: &transcript.Start{}, Input: "hi", OnText: func(string) {}})
	if err != nil {
		return nil, err
	}
	var calls []string
	for _, call := range reply.Calls {
		calls = append(calls, call.Alias+call.Args)
	}
	return calls, nil
}

func TestStreamedCallsComeOutWholeHoweverAServerCutsThem(t *testing.T) {
	for name, pieces := range map[string][]string{
		"interleaved by index": {
			`{"index":0,"id":"a","function":{"name":"get","arguments":"{\"n\""}}`, `{"index":1,"id":"b","function":{"name":"get","arguments":"{\"n\":"}}`,
			`{"index":0,"function":{"arguments":":1}"}}`, `{"index":1,"function":{"arguments":"2}"}}`,
		},
		"all at index 0, with no ids": {
			`{"index":0,"function":{"name":"get","arguments":"{\"n\":1}"}}`, `{"index":0,"function":{"name":"get","arguments":"{\"n\":2}"}}`,
		},
		"with no index, and objects for arguments": {
			`{"id":"a","function":{"name":"get","arguments":{"n":1}}}`, `{"id":"b","function":{"name":"get","arguments":{"n":2}}}`,
		},
		"side by side, with no index": {
			`{"id":"a","function":{"name":"get"}},{"id":"b","function":{"name":"get"}}`, `{"function":{"arguments":"{\"n\":1}"}},{"function":{"arguments":"{\"n\":2}"}}`,
		},
		"with the second's head under the first's index": {
			`{"index":0,"id":"a","function":{"name":"get","arguments":"{\"n\":1}"}}`, `{"index":0,"id":"b","function":{"name":"get"}}`,
			`{"index":1,"function":{"arguments":"{\"n\":2}"}}`,
		},
		"named again with no arguments, under the same index and another": {
			`{"index":0,"id":"a","function":{"name":"get","arguments":"{\"n\":1}"}}`, `{"index":0,"id":"a","function":{"name":"get","arguments":"{}"}}`,
			`{"index":1,"id":"b","function":{"name":"get","arguments":"{\"n\":2}"}}`, `{"index":2,"id":"b","function":{"name":"get","arguments":""}}`,
		},
		"sent whole again after their pieces": {
			`{"index":0,"id":"a","function":{"name":"get","arguments":"{\"n\""}}`, `{"index":0,"function":{"arguments":":1}"}}`,
			`{"index":0,"id":"a","function":{"name":"get","arguments":"{\"n\":1}"}}`, `{"index":1,"id":"b","function":{"name":"get","arguments":"{\"n\":2}"}}`,
		},
	} {
		NewWithT(t).Expect(streamed(t, "stop", pieces...)).To(Equal([]string{`get{"n":1}`, `get{"n":2}`}), name)
	}
}

func TestAStreamThatBreaksOffGivesNoCall(t *testing.T) {
	NewWithT(t).Expect(streamed(t, "", `{"index":0,"id":"a","function":{"name":"get","arguments":"{}"}}`)).Error().To(HaveOccurred())
}
