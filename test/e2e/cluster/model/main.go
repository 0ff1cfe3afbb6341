// Command model serves a scripted model in a pod. A prompt is a tool's name and its arguments, and the answer is the result.
package main

import (
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/holdpoint/holdpoint/internal/scripted"
)

func main() {
	for hoard := []string{}; len(os.Args) > 1; { // with any argument, it runs out of memory
		hoard = append(hoard, strings.Repeat("x", 1<<20))
	}
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute, Handler: scripted.Model{Script: func(c scripted.Conversation) scripted.Reply {
		if results := c.LastResults(); len(results) > 0 {
			return scripted.Reply{Text: results[0]}
		}
		tool, args, _ := strings.Cut(c.Prompt, " ")
		return scripted.Reply{Calls: []scripted.Call{{ID: "call_1", Name: tool, Args: args}}}
	}}}
	log.Fatal(server.ListenAndServe())
}
