package main

import (
	"fmt"
	"strings"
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

func TestRepairThatWaitsForANewSecretSaysSoAndGoesOnOnceItIsInstalled(t *testing.T) {
	d := newRoom(t)
	s := fake.StartStage(time.Now)
	t.Cleanup(s.Close)
	d.env = []string{"HOOKMEDIC_KEY=a key for tests and nothing else"}
	d.declare(fmt.Sprintf("{name: fans, provider: patreon, api_url: %q, %s}", s.API(), s.Source()))
	s.Remove()
	member := s.Act()

	repair := d.start("repair", "--create", "--since", "1h", "--wait", "1m")
	d.eventually("it had asked", func() bool { return strings.Contains(repair.stderr.String(), "hookmedic secret show --source fans") })
	s.InstallSecret(strings.TrimSpace(d.run(0, "secret", "show").stdout.String()))
	repair.exits(2).says("ok (was missing) created", "has a new secret")
	if arrivals := s.Arrivals(); len(arrivals) != 1 || arrivals[0].ID != member {
		t.Fatalf("arrivals = %v", arrivals)
	}
}
