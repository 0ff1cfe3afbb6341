// Package slackfake stands in for Slack in the tests and the benchmark. It refuses
// what Slack's documentation says that Slack refuses, and knows nothing else of it.
package slackfake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
	"golang.org/x/time/rate"
)

// The credentials that it wants.
const (
	BotToken      = "xoxb-stand-in-bot"
	AppToken      = "xapp-stand-in-app"
	SigningSecret = "stand-in-signing-secret"
)

// Slack is a workspace. Serve it over HTTP, with its API below /api/.
type Slack struct {
	mu sync.Mutex
	State
	limiters map[string]*rate.Limiter
	triggers map[string]time.Time
	sockets  []*websocket.Conn
	acks     map[string]chan gjson.Result
}

// State is what a workspace has.
type State struct {
	// Rooms are the channels that the app is in.
	Rooms  []string
	People map[string]Person
	Groups map[string][]string
	// PostRate is how many messages a room takes in a second, after a burst of as many, or of three.
	PostRate rate.Limit
	// Failure, when set, is the error of every call.
	Failure string

	Messages, Private []Message
	Forms             []gjson.Result
	// Limited counts the calls that were too soon, and Refused lists the errors of the rest.
	Limited int
	Refused []string
}

// Person is a member of this workspace, or with a Team of another.
type Person struct{ Email, Team string }

// Message is one in a room, or one that only User sees.
type Message struct {
	Room, TS, Thread, User, Text string
	Blocks                       gjson.Result
	At                           time.Time
}

// New gives a workspace whose app is in the rooms C1 and C2.
func New() *Slack {
	return &Slack{
		State:    State{Rooms: []string{"C1", "C2"}, People: map[string]Person{}, Groups: map[string][]string{}, PostRate: 1},
		limiters: map[string]*rate.Limiter{}, triggers: map[string]time.Time{}, acks: map[string]chan gjson.Result{},
	}
}

// Change changes the workspace.
func (s *Slack) Change(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.State)
}

// Now gives what has been posted.
func (s *Slack) Now() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.State
	now.Messages = slices.Clone(now.Messages)
	return now
}

type object = map[string]any

func (s *Slack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/socket" {
		s.serveSocket(w, r)
		return
	}
	method := strings.TrimPrefix(r.URL.Path, "/api/")
	var body json.RawMessage
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		_ = json.NewDecoder(r.Body).Decode(&body) // a bad one fails its checks
	}
	_ = r.ParseForm() // as above
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.limiter(method, r.Form.Get("channel")).Allow() {
		s.Limited++
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	token, wanted := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.Form.Get("token")), BotToken
	if method == "apps.connections.open" {
		wanted = AppToken
	}
	reply, failure := object{}, s.Failure
	if token != wanted {
		failure = "invalid_auth"
	} else if failure == "" {
		reply, failure = s.call(method, r, gjson.ParseBytes(body))
	}
	if failure != "" {
		s.Refused, reply = append(s.Refused, failure), object{"error": failure}
	}
	reply["ok"] = failure == ""
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Slack) limiter(method, room string) *rate.Limiter {
	perMinute, burst := map[string]rate.Limit{"chat.update": 50, "apps.connections.open": 1, "usergroups.users.list": 20}[method], 20
	limit := cmp.Or(perMinute, 100) / 60
	if method == "chat.postMessage" {
		method, limit, burst = room, s.PostRate, max(3, int(s.PostRate))
	}
	if s.limiters[method] == nil {
		s.limiters[method] = rate.NewLimiter(limit, burst)
	}
	s.limiters[method].SetLimit(limit)
	return s.limiters[method]
}

func (s *Slack) call(method string, r *http.Request, body gjson.Result) (reply object, failure string) {
	switch form := r.Form; method {
	case "auth.test":
		return object{"team": "Stand-in", "team_id": "T1"}, ""
	case "apps.connections.open":
		return object{"url": "ws://" + r.Host + "/socket"}, ""
	case "chat.postMessage", "chat.postEphemeral", "chat.update":
		return s.post(method, Message{
			Room: form.Get("channel"), TS: form.Get("ts"), Thread: form.Get("thread_ts"), User: form.Get("user"),
			Text: form.Get("text"), Blocks: gjson.Parse(form.Get("blocks")), At: time.Now(),
		})
	case "views.open":
		if time.Since(s.triggers[body.Get("trigger_id").Str]) > 3*time.Second {
			return nil, "expired_trigger_id"
		} else if err := checkForm(body.Get("view")); err != nil {
			return nil, "invalid_arguments: " + err.Error()
		}
		s.Forms = append(s.Forms, body.Get("view"))
		return object{}, ""
	case "usergroups.users.list":
		if members, ok := s.Groups[form.Get("usergroup")]; ok {
			return object{"users": members}, ""
		}
		return nil, "no_such_subteam"
	case "users.info", "users.lookupByEmail":
		for id, person := range s.People {
			if id == form.Get("user") || (person.Team == "" && strings.EqualFold(person.Email, form.Get("email"))) {
				return object{"user": object{"id": id, "team_id": cmp.Or(person.Team, "T1"), "profile": object{"email": person.Email}}}, ""
			}
		}
		return nil, map[string]string{"users.info": "user_not_found", "users.lookupByEmail": "users_not_found"}[method]
	}
	return nil, "unknown_method"
}

func (s *Slack) post(method string, m Message) (reply object, failure string) {
	if !slices.Contains(s.Rooms, m.Room) {
		return nil, "channel_not_found"
	} else if err := checkBlocks(m.Blocks, 50); err != nil {
		return nil, "invalid_blocks: " + err.Error()
	}
	if utf8.RuneCountInString(m.String()) > 11000 { // which its documentation does not say
		return nil, "msg_blocks_too_long"
	}
	switch i := slices.IndexFunc(s.Messages, func(old Message) bool { return old.Room == m.Room && old.TS == m.TS }); {
	case method == "chat.postEphemeral":
		s.Private = append(s.Private, m)
	case method == "chat.postMessage":
		m.TS = fmt.Sprintf("1700000000.%06d", len(s.Messages))
		s.Messages = append(s.Messages, m)
	case i < 0:
		return nil, "message_not_found"
	default:
		s.Messages[i].Text, s.Messages[i].Blocks = m.Text, m.Blocks
	}
	return object{"channel": m.Room, "ts": m.TS}, ""
}
