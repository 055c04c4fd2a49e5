package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

func TestWrongKeyStopsTheWorkAndDestroysNothing(t *testing.T) {
	d := newRoom(t)
	s := fake.StartStage(time.Now)
	t.Cleanup(s.Close)
	d.declare(fmt.Sprintf(`{name: fans, provider: patreon, api_url: %q, campaign: 56, token: %s, hooks: [{name: app, url: %q, events: ["members:create"]}]}`,
		s.API(), stage.Token, s.URL))
	issued := s.Campaign.Hooks(s.URL)[0].Secret
	right, wrong := []string{"HOOKMEDIC_KEY=the key that was used first"}, []string{"HOOKMEDIC_KEY=another key, just as long"}
	wantShown := func() {
		t.Helper()
		if shown := d.run(0, "secret", "show", "--hook", "app").stdout.String(); shown != issued+"\n" {
			t.Fatalf("shown %q", shown)
		}
	}

	d.env = right
	d.contains(d.run(1, "secret", "show").stderr.String(), "no secret is stored")
	d.run(0, "check")
	d.contains(d.run(1, "secret", "show", "--hook", "ap").stderr.String(), `did you mean "app"`)

	d.env = wrong
	for _, command := range [][]string{{"repair"}, {"run"}, {"secret", "show"}} {
		d.contains(d.run(1, command...).stderr.String(), "HOOKMEDIC_KEY is not the key", "nothing was changed")
	}
	d.run(0, "status")
	d.contains(d.run(1, "secret", "reset").stderr.String(), "--yes")
	d.env = right
	wantShown()

	d.env = wrong
	d.run(0, "secret", "reset", "--yes").says("Deleted 1 secret.")
	d.run(0, "check")
	wantShown()
}
