package engine_test

import (
	"context"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

// talkative is Shopify with the abilities that other providers have: it reports a hook's health,
// revives it, and issues secrets.
type talkative struct {
	shopifySource
	config provider.SourceConfig

	mu          sync.Mutex
	health      provider.Health
	lastSuccess time.Time
	issued      provider.Created
}

type shopifySource interface {
	provider.Source
	provider.Creator
	provider.Recoverer
	provider.Signer
}

func (p *talkative) wrap(kind provider.Type) provider.Type {
	p.config = kind.NewConfig()
	kind.NewConfig = func() provider.SourceConfig { return &talkativeConfig{talkative: p} }
	return kind
}

type talkativeConfig struct {
	talkative *talkative
	Shop      string       `key:"shop"`
	Token     secret.Value `key:"token"`
}

func (c *talkativeConfig) Open(setup provider.Setup) (provider.Source, error) {
	inner := reflect.ValueOf(c.talkative.config).Elem()
	inner.FieldByName("Shop").SetString(c.Shop)
	inner.FieldByName("Token").Set(reflect.ValueOf(c.Token))
	source, err := c.talkative.config.Open(setup)
	c.talkative.shopifySource, _ = source.(shopifySource)
	return c.talkative, err
}

func (p *talkative) set(health provider.Health, lastSuccess time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.health, p.lastSuccess = health, lastSuccess
}

func (p *talkative) List(ctx context.Context) (provider.Listing, error) {
	listing, err := p.shopifySource.List(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range listing.Live {
		listing.Live[i].Health, listing.Live[i].LastSuccess = p.health, p.lastSuccess
	}
	return listing, err
}

func (p *talkative) Revive(_ context.Context, live provider.Live) error {
	p.set(provider.Active, live.LastSuccess)
	return nil
}

func (p *talkative) Create(ctx context.Context, sub provider.Subscription, key secret.Value) (provider.Created, error) {
	_, err := p.shopifySource.Create(ctx, sub, key)
	return p.issued, err
}

func TestDisabledHookIsRevivedOnceTheReceiverAnswers(t *testing.T) {
	p := &talkative{}
	w := newWorld(t, setup{wrap: p.wrap})
	w.repair()
	lastSuccess := w.clock.Now().Truncate(time.Second)
	w.pass(time.Hour)
	p.set(provider.Disabled, lastSuccess)
	w.receiver.Fail(503)
	equal(t, "action", w.repair().Hooks[0].Action, "waiting for the receiver")
	id := w.missed()
	w.receiver.Fail(0)
	equal(t, "action", w.repair().Hooks[0].Action, "revived")
	w.wantReceived(create, id)
	equal(t, "start", w.gap().Since.Equal(lastSuccess), true)
}

func TestFailingHookOpensAGapAndIsLeftToTheProvider(t *testing.T) {
	p := &talkative{}
	w := newWorld(t, setup{wrap: p.wrap})
	w.repair()
	p.set(provider.Failing, w.clock.Now())
	w.missed()
	finding := w.repair().Hooks[0]
	equal(t, "state and action", finding.State+finding.Action, "failing")
	p.set(provider.Active, w.clock.Now())
	w.repair()
	equal(t, "cause", w.gap().Cause, gap.Failing)
	equal(t, "left to the provider", w.gap().Deferred, 1)
	w.wantReceived(create)
}

func TestIssuedSecretSignsAndKeepsItsIncidentOpenUntilTheProviderGetsThrough(t *testing.T) {
	p := &talkative{issued: provider.Created{Secret: secret.Text(fake.Secret), Handover: "Give the receiver the new secret."}}
	w := newWorld(t, setup{wrap: p.wrap, hook: "secret: the-old-one"})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.check(watchers.Options{})
	id := w.missed()
	w.repair()
	w.wantReceived(create, id)

	w.start()
	w.repair()
	contains(t, w.openProblems(), "Give the receiver the new secret.")
	w.pass(time.Minute)
	p.set(provider.Active, w.clock.Now())
	w.repair()
	equal(t, "open problems", w.openProblems(), "")
}

func TestDriftThatTheAPICannotMendAsksForAPerson(t *testing.T) {
	w := newWorld(t, setup{wrap: new(talkative).wrap})
	w.repair()
	w.Shop.Alter(enum(create), func(sub *fake.Subscription) { sub.URI = "https://elsewhere.example.com/" })
	equal(t, "action", w.repair().Hooks[0].Action, "needs repair by hand")
	contains(t, w.openProblems(), "changed (url)", "by hand")
}
