package fake

import (
	"fmt"
	"time"

	"github.com/hookmedic/hookmedic/internal/stage"
)

// Script is Patreon's part in the demo and in the conformance suite.
var Script = stage.Script{
	Start: func(now func() time.Time) stage.Stage { return StartStage(now) },
	Place: "campaign", Thing: "member",
	Recovery: "Has unpaused the hook and seen Patreon's queue drain. Sends nothing on top.",
}

// Stage is a campaign with one hook for new members.
type Stage struct {
	Campaign *Campaign
	*Receiver
}

// StartStage serves a campaign and its receiver.
func StartStage(now func() time.Time) *Stage {
	s := &Stage{Campaign: Start(Options{Now: now}), Receiver: StartReceiver(false)}
	s.InstallSecret(s.Campaign.AddHook(Hook{URL: s.URL, Triggers: []string{"members:create"}}).Secret)
	return s
}

// API implements stage.Stage.
func (s *Stage) API() string { return s.Campaign.URL }

// Source implements stage.Stage.
func (s *Stage) Source() string {
	return fmt.Sprintf(`campaign: %q, %s, rate_limit: 1000000, hooks: [{url: %q, events: ["members:create"]}]`, CampaignID, stage.OAuthKeys, s.URL)
}

// Secrets implements stage.Stage.
func (s *Stage) Secrets() []string { return s.Campaign.Secrets() }

// Act implements stage.Stage.
func (s *Stage) Act() string { return s.Campaign.Join(cohortCents) }

// GiveUp implements stage.Stage.
func (s *Stage) GiveUp() string {
	s.Campaign.EditHooks(s.URL, func(h *Hook) { h.Paused, h.Failures = true, pauseAfter })
	return "Its retries have run out. It pauses the hook."
}

// Remove implements stage.Stage.
func (s *Stage) Remove() { s.Campaign.RemoveHooks(s.URL) }

// Alter implements stage.Stage.
func (s *Stage) Alter() {
	s.Campaign.EditHooks(s.URL, func(h *Hook) { h.Triggers = []string{"posts:publish"} })
}

// Crowd implements stage.Stage.
func (s *Stage) Crowd() int {
	const others = 25
	for n := range others {
		s.Campaign.AddHook(Hook{URL: fmt.Sprintf("%s/other/%d", s.Campaign.URL, n), Triggers: []string{"posts:delete"}})
	}
	return others
}

// ExpireToken implements stage.Stage.
func (s *Stage) ExpireToken() { s.Campaign.Tokens.Expire() }

// Hooks implements stage.Stage.
func (s *Stage) Hooks() (live, healthy int) {
	for _, h := range s.Campaign.Hooks(s.URL) {
		if live++; !h.Paused && h.Failures == 0 {
			healthy++
		}
	}
	return live, healthy
}

// Arrivals implements stage.Stage.
func (s *Stage) Arrivals() (arrivals []stage.Arrival) {
	for _, receipt := range s.Receipts() {
		arrivals = append(arrivals, stage.Arrival{ID: receipt.ID, Recovered: receipt.Recovered})
	}
	return arrivals
}

// Close implements stage.Stage.
func (s *Stage) Close() {
	s.Campaign.Close()
	s.Receiver.Close()
}
