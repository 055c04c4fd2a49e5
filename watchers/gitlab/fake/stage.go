package fake

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/stage"
)

// The secrets of the stage's hook.
const (
	Secret       = "fake-hook-token"
	SigningToken = "whsec_ZmFrZS1zaWduaW5nLXRva2VuLW9mLTMyLWJ5dGVzLi4="
)

// Receipt is one request that a receiver accepted.
type Receipt struct {
	Header http.Header
	Body   []byte
}

// Get reads a part of the body, by a gjson path.
func (r Receipt) Get(path string) gjson.Result { return gjson.GetBytes(r.Body, path) }

// Receiver is an app's endpoint.
type Receiver = stage.Receiver[Receipt]

// StartReceiver serves a receiver that checks the token, signing token and headers of a hook.
func StartReceiver(wants Hook) *Receiver {
	return stage.StartReceiver(func(_, header http.Header, body []byte) ([]Receipt, int) {
		genuine := header.Get("X-Gitlab-Token") == wants.Token && (wants.SigningToken == "" ||
			header.Get("Webhook-Signature") == signature(wants.SigningToken, header.Get("Webhook-Id"), header.Get("Webhook-Timestamp"), body))
		for name, value := range wants.Headers {
			genuine = genuine && header.Get(name) == value
		}
		if !genuine {
			return nil, http.StatusUnauthorized
		}
		return []Receipt{{Header: header, Body: bytes.Clone(body)}}, 0
	})
}

// Script is the stage of a project whose pushes start builds.
var Script = stage.Script{
	Start: func(now func() time.Time) stage.Stage { return StartStage(Options{Now: now}) },
	Place: "project", Thing: "push",
	Recovery: "Has enabled the hook with a harmless test. Replays the logged failures, and rebuilds the rest.",
}

// Stage implements stage.Stage.
type Stage struct {
	*Receiver
	Instance *Instance
	Project  *Project

	pushes atomic.Int64
}

// StartStage serves a project with one hook, and its receiver.
func StartStage(options Options) *Stage {
	settings := Hook{Owner: "acme/app", Events: []string{"push", "issues"}, Token: Secret, SigningToken: SigningToken}
	s := &Stage{Receiver: StartReceiver(settings), Instance: Start(options)}
	s.Project, settings.URL = s.Instance.AddProject(settings.Owner), s.URL
	s.Instance.AddHook(settings)
	return s
}

// API implements stage.Stage.
func (s *Stage) API() string { return s.Instance.URL }

// Source implements stage.Stage.
func (s *Stage) Source() string {
	return fmt.Sprintf("project: %s, %s, rate_limit: 6000000, secret: %s, signing_token: %q, hooks: [{url: %q, events: [push, issues]}]",
		s.Project.Path, stage.OAuthKeys, Secret, SigningToken, s.URL)
}

// Secrets implements stage.Stage.
func (s *Stage) Secrets() []string {
	return append(s.Instance.Tokens.Secrets(), Secret, strings.TrimPrefix(SigningToken, "whsec_"))
}

// Act pushes to a new branch, so that no push is held for having been overtaken by the next.
func (s *Stage) Act() string {
	return s.Project.Push(fmt.Sprintf("topic-%d", s.pushes.Add(1)), 1)
}

func (s *Stage) ours() []Live {
	return slices.DeleteFunc(s.Instance.Hooks(), func(h Live) bool { return h.URL != s.URL })
}

// HookID is that of the first hook that points at the receiver.
func (s *Stage) HookID() int { return s.ours()[0].ID }

// GiveUp implements stage.Stage.
func (s *Stage) GiveUp() string {
	s.Instance.Disable(s.HookID())
	return "After 40 failures it disables the hook for good, and drops its events unlogged."
}

// Remove implements stage.Stage.
func (s *Stage) Remove() { s.Instance.DeleteHook(s.HookID()) }

// Alter implements stage.Stage.
func (s *Stage) Alter() {
	s.Instance.EditHook(s.HookID(), func(h *Hook) { h.Events = []string{"push"} })
}

// Crowd adds more hooks than GitLab.com allows, as an instance may. None of them ever fires.
func (s *Stage) Crowd() int {
	const others = 120
	for i := range others {
		s.Instance.AddHook(Hook{Owner: s.Project.Path, URL: fmt.Sprintf("%s/other/%d", s.URL, i), Events: []string{"feature_flag"}})
	}
	return others
}

// ExpireToken implements stage.Stage.
func (s *Stage) ExpireToken() { s.Instance.Tokens.Expire() }

// Hooks counts a hook as healthy unless GitLab has disabled it, or would at its next failure.
func (s *Stage) Hooks() (live, healthy int) {
	ours := s.ours()
	return len(ours), len(where(ours, func(h Live) bool { return h.Failures < temporaryFrom }))
}

// InstallSecret has nothing to do, as GitLab issues no secrets.
func (s *Stage) InstallSecret(string) {}

// Arrivals implements stage.Stage.
func (s *Stage) Arrivals() (arrivals []stage.Arrival) {
	for _, receipt := range s.Receipts() {
		if kind := receipt.Get("object_kind").Str; kind == "push" || kind == "issue" {
			arrivals = append(arrivals, stage.Arrival{ID: cmp.Or(receipt.Get("after").Str, kind), Recovered: stage.Recovered(receipt.Header)})
		}
	}
	return arrivals
}

// Close implements stage.Stage.
func (s *Stage) Close() {
	s.Instance.Close()
	s.Receiver.Close()
}
