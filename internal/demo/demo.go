// Package demo plays an outage and its recovery: the real engine against fakes on loopback.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/loopback"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
)

const patience = time.Minute

const configTemplate = `
schedule: "@every 1s"
group_wait: 200ms
sources:
  - {name: acme, provider: %s, api_url: "%s", %s}
alerts:
  - slack: {webhook_url: "%s/slack"}
  - pagerduty: {routing_key: demo, url: "%[4]s/pagerduty"}
`

// play is one run of the demo.
type play struct {
	stage.Provider
	stage   stage.Stage
	engine  *engine.Engine
	started time.Time
	// acts has the id of everything that has happened.
	acts []string

	mu  sync.Mutex
	out io.Writer
	// heard has, for each channel, the headlines that reached it.
	heard map[string][]string
}

// Play tells the story on out, and compares what happened with what the receiver verified.
func Play(ctx context.Context, chosen stage.Provider, out io.Writer, log *slog.Logger) (stage.Tally, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dir, err := os.MkdirTemp("", "hookmedic-demo-")
	if err != nil {
		return stage.Tally{}, err
	}
	defer os.RemoveAll(dir)

	p := &play{Provider: chosen, stage: chosen.Start(time.Now), started: time.Now(), out: out, heard: map[string][]string{}}
	defer p.stage.Close()
	channels := loopback.Serve(http.HandlerFunc(p.hear))
	defer channels.Close()
	cfg, err := config.Parse(fmt.Sprintf(configTemplate, p.Name, p.stage.API(), p.stage.Source(), channels.URL), dir, []provider.Type{p.Type}, nil)
	if err != nil {
		return stage.Tally{}, err
	}
	if p.engine, err = engine.Open(ctx, cfg, engine.Options{Log: log}); err != nil {
		return stage.Tally{}, err
	}
	defer p.engine.Close()
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- p.engine.Run(running) }()
	err = p.perform(ctx)
	stop()
	err = errors.Join(err, <-stopped)
	return p.conclude(ctx), err
}

func (p *play) say(who string, lines ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "%5.1fs  %-9s  %s\n", time.Since(p.started).Seconds(), who, strings.Join(lines, "\n"+strings.Repeat(" ", 19)))
}

func (p *play) conclude(ctx context.Context) stage.Tally {
	tally := stage.Compare(p.acts, p.stage.Arrivals(), p.stage.Forged())
	fmt.Fprintf(p.out, `
Events in the %-11s %3d
Verified by the receiver  %3d  (%d from %s, %d recovered)
Missing                   %3d
Twice                     %3d
Bad signatures            %3d
`, p.Place, tally.Events, tally.Live+tally.Recovered, tally.Live, p.Title, tally.Recovered, tally.Missing, tally.Surplus, tally.Forged)
	if !tally.Match {
		return tally
	}
	fmt.Fprintf(p.out, "\nThe receiver has every %s exactly once.\n", p.Thing)
	if backlog, err := p.engine.Backlog(ctx); err == nil && backlog.Held > 0 {
		fmt.Fprintln(p.out, "The held events are from around the outage, and it already had them. hookmedic could not know\nthat, so it asked instead of sending them twice.")
	}
	return tally
}
