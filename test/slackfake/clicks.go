package slackfake

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// patience is how long Slack waits for an acknowledgement.
const patience = 3 * time.Second

// Payload is something that a person did.
type Payload = json.RawMessage

func (s *Slack) payload(user string, fields object) Payload {
	s.mu.Lock()
	defer s.mu.Unlock()
	trigger := rand.Text()
	s.triggers[trigger], fields["trigger_id"], fields["user"] = time.Now(), trigger, object{"id": user}
	encoded, _ := json.Marshal(fields)
	return encoded
}

// Click is a person's click on the button with some label.
func (s *Slack) Click(user string, m Message, label string) Payload {
	button := m.Blocks.Get(`#(type=="actions").elements.#(text.text==` + strconv.Quote(label) + `)`)
	return s.payload(user, object{
		"type": "block_actions", "container": object{"type": "message", "channel_id": m.Room, "message_ts": m.TS, "thread_ts": m.Thread},
		"actions": []object{{"type": "button", "block_id": "auto", "action_id": button.Get("action_id").Str, "value": button.Get("value").Str}},
	})
}

// Submit is a person's sending of a form, with a value for each input in turn: text, an option's label, or nothing.
func (s *Slack) Submit(user string, form gjson.Result, values ...string) Payload {
	state := object{}
	for i, input := range form.Get(`blocks.#(type=="input")#`).Array() {
		value := object{"type": input.Get("element.type").Str}
		if option := input.Get(`element.options.#(text.text==` + strconv.Quote(values[i]) + `)`); option.Exists() {
			value["selected_option"] = option.Value()
		} else if values[i] != "" {
			value["value"] = values[i]
		}
		state[input.Get("block_id").Str] = object{input.Get("element.action_id").Str: value}
	}
	return s.payload(user, object{
		"type": "view_submission", "view": object{"id": "V" + rand.Text(), "private_metadata": form.Get("private_metadata").Str, "state": object{"values": state}},
	})
}

// Post sends a payload over HTTP, signed as of some time, and gives the acknowledgement.
func Post(target, secret string, at time.Time, payload Payload) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	body, mac := url.Values{"payload": {string(payload)}}.Encode(), hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%d:%s", at.Unix(), body)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(body))
	request.Header = http.Header{
		"Content-Type": {"application/x-www-form-urlencoded"}, "X-Slack-Signature": {fmt.Sprintf("v0=%x", mac.Sum(nil))},
		"X-Slack-Request-Timestamp": {fmt.Sprint(at.Unix())},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	ack, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return gjson.Result{}, fmt.Errorf("HTTP %d: %s", response.StatusCode, ack)
	}
	return gjson.ParseBytes(ack), err
}

// Sockets counts the open Socket Mode connections.
func (s *Slack) Sockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// Push sends a payload on the newest Socket Mode connection, and gives the acknowledgement.
func (s *Slack) Push(payload Payload) (gjson.Result, error) {
	id, ack, err := rand.Text(), make(chan gjson.Result, 1), errors.New("no socket is open")
	s.mu.Lock()
	if s.acks[id] = ack; len(s.sockets) > 0 {
		err = s.sockets[len(s.sockets)-1].WriteJSON(object{"type": "interactive", "envelope_id": id, "payload": payload, "accepts_response_payload": true})
	}
	s.mu.Unlock()
	if err != nil {
		return gjson.Result{}, err
	}
	select {
	case response := <-ack:
		return response, nil
	case <-time.After(patience):
		return gjson.Result{}, errors.New("no acknowledgement came in three seconds")
	}
}

func (s *Slack) serveSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil || socket.WriteJSON(object{"type": "hello"}) != nil {
		return
	}
	defer socket.Close()
	s.Change(func(*State) { s.sockets = append(s.sockets, socket) })
	defer s.Change(func(*State) {
		s.sockets = slices.DeleteFunc(s.sockets, func(open *websocket.Conn) bool { return open == socket })
	})
	for {
		_, message, err := socket.ReadMessage()
		if err != nil {
			return
		}
		s.Change(func(*State) {
			if ack := s.acks[gjson.GetBytes(message, "envelope_id").Str]; ack != nil && len(message) < 20<<10 {
				ack <- gjson.GetBytes(message, "payload")
			}
		})
	}
}
