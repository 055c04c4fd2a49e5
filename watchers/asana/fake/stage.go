package fake

import (
	"fmt"
	"time"

	"github.com/hookmedic/hookmedic/internal/stage"
)

// Script is Asana's part in the demo and the conformance suite.
var Script = stage.Script{
	Start: func(now func() time.Time) stage.Stage { return StartStage(now) },
	Place: "project", Thing: "task",
	Recovery: "Has re-created the hook, saved its new secret, and sends the gap from its journal.",
}

// Stage is a workspace whose OAuth app has a hook for the project's new tasks.
type Stage struct {
	*Receiver
	Workspace *Workspace
	secret    string
}

// StartStage is Script.Start for callers that want more of the workspace, such as Flood.
func StartStage(now func() time.Time) *Stage {
	s := &Stage{Receiver: StartReceiver(Overwrite), Workspace: Start(Options{Now: now})}
	s.secret = s.Workspace.Subscribe(stage.RefreshToken, ProjectID, s.URL, Filter{ResourceType: "task", Action: "added"}).Secret
	return s
}

// API implements stage.Stage.
func (s *Stage) API() string { return s.Workspace.URL }

// Source implements stage.Stage.
func (s *Stage) Source() string {
	return fmt.Sprintf("workspace: %q, %s, rate_limit: 6000000, hooks: [{url: %q, resource: %q, secret: %s, filters: [{resource_type: task, action: added}]}]",
		WorkspaceID, stage.OAuthKeys, s.URL, ProjectID, s.secret)
}

// Secrets implements stage.Stage.
func (s *Stage) Secrets() []string { return s.Workspace.Secrets() }

// Act implements stage.Stage.
func (s *Stage) Act() string { return s.Workspace.AddTask(ProjectID) }

// GiveUp implements stage.Stage.
func (s *Stage) GiveUp() string {
	s.Remove()
	return "24 hours of retries have failed. It deletes the hook, and the events that it had queued."
}

// Remove implements stage.Stage.
func (s *Stage) Remove() { s.Workspace.Remove(s.URL) }

// Alter implements stage.Stage.
func (s *Stage) Alter() {
	s.Workspace.Alter(s.URL, func(h *Hook) { h.Filters = []Filter{{ResourceType: "task", Action: "deleted"}} })
}

// Crowd implements stage.Stage.
func (s *Stage) Crowd() int {
	const others = 120
	s.Workspace.Crowd(stage.RefreshToken, others)
	return others
}

// ExpireToken implements stage.Stage.
func (s *Stage) ExpireToken() { s.Workspace.Tokens.Expire() }

// Hooks implements stage.Stage.
func (s *Stage) Hooks() (live, healthy int) {
	for _, h := range s.Workspace.Hooks(s.URL) {
		if live++; h.DoomedAt.IsZero() && !h.Inactive {
			healthy++
		}
	}
	return live, healthy
}

// Arrivals implements stage.Stage.
func (s *Stage) Arrivals() (arrivals []stage.Arrival) {
	for _, receipt := range s.Receipts() {
		arrivals = append(arrivals, stage.Arrival{ID: receipt.GID, Recovered: receipt.Recovered})
	}
	return arrivals
}

// Close implements stage.Stage.
func (s *Stage) Close() {
	s.Workspace.Close()
	s.Receiver.Close()
}
