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
	"github.com/hookmedic/hookmedic/internal/wait"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

const (
	patience = 25 * time.Second
	// retryWait shrinks Shopify's four hours of retries to two seconds.
	retryWait = 250 * time.Millisecond

	ordersBefore, ordersWhileDown, ordersWhileGone, ordersAfter = 3, 12, 25, 2
)

const configTemplate = `
schedule: "@every 1s"
group_wait: 200ms
sources:
  - name: acme
    provider: shopify
    shop: %s
    api_url: %s
    token: %s
    secret: %s
    hooks:
      - {url: "%s/webhooks/shopify", events: [orders/create]}
alerts:
  - slack: {webhook_url: "%s/slack"}
  - pagerduty: {routing_key: demo, url: "%s/pagerduty"}
`

// play is one run of the demo.
type play struct {
	shop     *fake.Shop
	receiver *fake.Receiver
	engine   *engine.Engine
	started  time.Time

	mu  sync.Mutex
	out io.Writer
	// heard has, for each channel, the headlines that reached it.
	heard map[string][]string
}

// Play tells the story on out, and compares the shop's orders with what the receiver verified.
func Play(ctx context.Context, providers []provider.Type, out io.Writer, log *slog.Logger) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dir, err := os.MkdirTemp("", "hookmedic-demo-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)

	p := &play{
		shop: fake.Start(fake.Options{RetryWait: retryWait, JobTime: 300 * time.Millisecond}), receiver: fake.StartReceiver(false),
		started: time.Now(), out: out, heard: map[string][]string{},
	}
	defer p.receiver.Close()
	defer p.shop.Close()
	channels := loopback.Serve(http.HandlerFunc(p.hear))
	defer channels.Close()
	p.shop.Subscribe(fake.Subscription{Topic: "ORDERS_CREATE", URI: p.receiver.URL + "/webhooks/shopify"})

	cfg, err := config.Parse(fmt.Sprintf(configTemplate, fake.Domain, p.shop.URL, fake.Token, fake.Secret, p.receiver.URL, channels.URL, channels.URL), dir, providers, nil)
	if err != nil {
		return Result{}, err
	}
	if p.engine, err = engine.Open(ctx, cfg, engine.Options{Log: log}); err != nil {
		return Result{}, err
	}
	defer p.engine.Close()
	stopped := make(chan error, 1)
	go func() { stopped <- p.engine.Run(ctx) }()
	err = p.act(ctx)
	cancel()
	if err = errors.Join(err, <-stopped); err != nil {
		return Result{}, err
	}
	return p.compare(), nil
}

func (p *play) say(who string, lines ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "%5.1fs  %-9s  %s\n", time.Since(p.started).Seconds(), who, strings.Join(lines, "\n"+strings.Repeat(" ", 19)))
}

func (p *play) place(count int) {
	for range count {
		p.shop.Place(fake.Order{}, fake.Pay)
	}
}

// scene is something that happens, and the sign that it has had its effect.
type scene struct {
	who, what string
	do        func()
	until     func() bool
}

func (p *play) act(ctx context.Context) error {
	state := func() watchers.Finding {
		report, err := watchers.Recall(ctx, p.engine.DB, p.engine.Catalog.Sources[0])
		if err != nil {
			return watchers.Finding{}
		}
		return report.Hooks[0]
	}
	received := func(count int) func() bool { return func() bool { return len(p.receiver.Receipts()) >= count } }
	for _, s := range []scene{
		{"hookmedic", "Watching a fake shop. An afternoon will take a few seconds.", func() {}, func() bool { return state().State == watchers.StateOK }},
		{"shop", fmt.Sprintf("%d orders are placed, and their webhooks arrive.", ordersBefore), func() { p.place(ordersBefore) }, received(ordersBefore)},
		{"receiver", "A bad deploy: it answers 503.", func() { p.receiver.Fail(http.StatusServiceUnavailable) }, p.told("is down")},
		{
			"shop", fmt.Sprintf("%d more orders. Their webhooks fail, and so does every retry.", ordersWhileDown),
			func() { p.place(ordersWhileDown) }, func() bool { return len(p.shop.Subscriptions()) == 0 },
		},
		{"Shopify", "Deletes the orders/create subscription.", func() {}, p.told("is gone")},
		{"shop", fmt.Sprintf("%d more orders. No webhook is even tried.", ordersWhileGone), func() { p.place(ordersWhileGone) }, func() bool { return true }},
		{"receiver", "Rolled back: it answers again.", func() { p.receiver.Fail(0) }, func() bool { return state().State == watchers.StateOK }},
		{"hookmedic", "Has re-created the subscription, and recovers the gap with a bulk query.", func() {}, p.told("Resolved")},
		{
			"shop", fmt.Sprintf("%d more orders arrive through the new subscription.", ordersAfter),
			func() { p.place(ordersAfter) }, received(ordersBefore + ordersWhileDown + ordersWhileGone + ordersAfter),
		},
	} {
		p.say(s.who, s.what)
		for s.do(); !s.until(); {
			if err := wait.For(ctx, 20*time.Millisecond); err != nil {
				p.compare()
				return fmt.Errorf("the demo got no further than %q: %w", s.what, err)
			}
		}
	}
	return nil
}
