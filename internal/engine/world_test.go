package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/shopify"
	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

const (
	create    = "orders/create"
	updated   = "orders/updated"
	paid      = "orders/paid"
	cancelled = "orders/cancelled"
	fulfilled = "orders/fulfilled"

	day = 24 * time.Hour
)

// setup is how a world differs from the usual one: a shop with one orders/create subscription.
type setup struct {
	shop   fake.Options
	topics []string
	// absent leaves the shop without the declared subscriptions.
	absent bool
	// top, source and hook are extra lines or keys of the config.
	top, source, hook string
	// wrap changes the provider, for what Shopify never does.
	wrap func(provider.Type) provider.Type
}

// world is a shop, a receiver, an alert channel and an engine, on a clock that can jump.
type world struct {
	*testing.T
	setup
	*engine.Engine
	clock    *storetest.Clock
	Shop     *fake.Shop
	receiver *fake.Receiver
	url      string
	database string
	channel  *httptest.Server

	mu    sync.Mutex
	heard []alert
}

type alert struct {
	Type string
	Data struct {
		ID, Summary string
		Problems    []alerting.Problem
	}
}

func TestMain(m *testing.M) {
	// Pooled connections belong to net/http, and close in their own time.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

func enum(topic string) string { return strings.ToUpper(strings.ReplaceAll(topic, "/", "_")) }

func newWorld(t *testing.T, s setup) *world {
	t.Helper()
	t.Parallel()
	return buildWorld(t, s)
}

func buildWorld(t *testing.T, s setup) *world {
	t.Helper()
	w := &world{T: t, setup: s, clock: &storetest.Clock{}, receiver: fake.StartReceiver(true), database: storetest.Location(t)}
	w.shop.Now, w.shop.RestoreRate = w.clock.Now, cmp.Or(s.shop.RestoreRate, 1e6)
	w.Shop, w.url = fake.Start(w.shop), w.receiver.URL+"/hooks"
	w.channel = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var heard alert
		if err := json.NewDecoder(r.Body).Decode(&heard); err != nil {
			t.Error(err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.heard = append(w.heard, heard)
	}))
	t.Cleanup(func() {
		w.Shop.Close()
		w.receiver.Close()
		w.channel.Close()
		if forged := w.receiver.Forged(); forged > 0 && !strings.Contains(w.hook, "secret") {
			t.Errorf("%d deliveries failed verification", forged)
		}
	})
	if w.topics == nil {
		w.topics = []string{create}
	}
	for _, topic := range w.topics {
		if !s.absent {
			w.Shop.Subscribe(fake.Subscription{Topic: enum(topic), URI: w.url})
		}
	}
	w.start()
	return w
}

// start opens a new engine on the same database, as a restart with the world's present config would.
func (w *world) start() {
	w.Helper()
	kind := shopify.Type
	if w.wrap != nil {
		kind = w.wrap(kind)
	}
	cfg, err := config.Parse(fmt.Sprintf(`
database: %q
%s
sources:
  - {provider: shopify, shop: acme, api_url: %q, secret: %s, %s,
     hooks: [{url: %q, events: [%s], %s}]}
alerts:
  - webhook: {url: %q, secret: s}
`, w.database, w.top, w.Shop.URL, fake.Secret, cmp.Or(w.source, "name: acme, token: "+fake.Token),
		w.url, strings.Join(w.topics, ", "), w.hook, w.channel.URL), w.TempDir(), []provider.Type{kind}, nil)
	w.ok(err)
	opened, err := engine.Open(w.Context(), cfg, engine.Options{Log: slog.New(slog.NewTextHandler(w.Output(), nil))})
	w.ok(err)
	w.Cleanup(func() { _ = opened.Close() })
	opened.DB.Now, opened.Watcher.ConfirmPause = w.clock.Now, 0
	w.Engine = opened
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) pass(d time.Duration) { w.clock.Advance(d) }

// order adds an order that was placed some time ago, and fires no webhook.
func (w *world) order(ago time.Duration, changes ...fake.Change) uint64 {
	return w.Shop.Place(fake.Order{CreatedAt: w.clock.Now().Add(-ago)}, changes...)
}

// yesterday adds orders that are a day old.
func (w *world) yesterday(count int) (ids []uint64) {
	for range count {
		ids = append(ids, w.order(day))
	}
	return ids
}

// missed adds an order in the middle of the next minute, and fires no webhook.
func (w *world) missed() uint64 {
	w.pass(time.Minute)
	return w.order(30 * time.Second)
}

func (w *world) change(id uint64, ago time.Duration, changes ...fake.Change) {
	w.Shop.Change(id, w.clock.Now().Add(-ago), changes...)
}

func (w *world) check(options watchers.Options) watchers.Report {
	return w.Check(w.Context(), options)[0]
}

// drain gives up soon on a receiver that fails.
func (w *world) drain() error {
	return w.Drain(w.Context(), engine.Drain{Gaps: func(*gap.Gap) bool { return true }, Wait: 3 * time.Second, Alert: true})
}

// repair is one pass of the daemon's work.
func (w *world) repair(options ...watchers.Options) watchers.Report {
	w.Helper()
	chosen := append(options, watchers.Options{})[0]
	chosen.Repair = true
	report := w.check(chosen)
	w.ok(w.drain())
	return report
}

// watch makes a pass every ten minutes for a while.
func (w *world) watch(span time.Duration) {
	w.Helper()
	for range span / (10 * time.Minute) {
		w.pass(10 * time.Minute)
		w.check(watchers.Options{Repair: true})
	}
	w.ok(w.drain())
}

type typed struct {
	since, until   time.Duration
	sendAll, again bool
}

// request stores a typed window, given as ages.
func (w *world) request(r typed) []int64 {
	w.Helper()
	now := w.clock.Now()
	return w.requestWindow(window.Window{Since: now.Add(-r.since), Until: now.Add(-r.until)}, r)
}

func (w *world) requestWindow(span window.Window, r typed) (ids []int64) {
	w.Helper()
	request := engine.Request{Window: span, SendAll: r.sendAll}
	w.pass(2 * time.Second)
	var gaps []*gap.Gap
	for _, draft := range request.Drafts(w.check(watchers.Options{}), w.clock.Now()) {
		if gaps = append(gaps, draft.Gap); r.again {
			draft.Gap.AgainUpTo = math.MaxInt64
		}
	}
	w.ok(w.Backfiller.Request(w.Context(), gaps))
	for _, g := range gaps {
		ids = append(ids, g.ID)
	}
	return ids
}

func (w *world) backfill(r typed) []engine.GapReport {
	w.Helper()
	ids := w.request(r)
	w.ok(w.drain())
	gaps, err := w.Gaps(w.Context(), `id IN (?)`, ids)
	w.ok(err)
	return gaps
}

// queue searches a typed window, and sends nothing yet.
func (w *world) queue(r typed) {
	w.Helper()
	w.request(r)
	w.ok(w.Backfiller.Finish(w.Context(), w.Catalog.Sources[0], func(*gap.Gap) bool { return true }, nil))
}

func (w *world) gaps() []engine.GapReport {
	w.Helper()
	gaps, err := w.Gaps(w.Context(), `TRUE`)
	w.ok(err)
	return gaps
}

func (w *world) gap() engine.GapReport {
	w.Helper()
	gaps := w.gaps()
	if len(gaps) != 1 {
		w.Fatalf("gaps = %+v, want one", gaps)
	}
	return gaps[0]
}

func (w *world) deliveries(states ...delivery.State) []delivery.Delivery {
	w.Helper()
	found, err := delivery.List(w.Context(), w.DB, delivery.Filter{States: states}, 10_000)
	w.ok(err)
	slices.Reverse(found)
	return found
}

func (w *world) operate(act func(context.Context, *store.Tx, delivery.Filter) (int, error), filter delivery.Filter) (changed int) {
	w.Helper()
	w.ok(w.DB.Tx(w.Context(), func(tx *store.Tx) (err error) {
		changed, err = act(w.Context(), tx, filter)
		return err
	}))
	return changed
}

// daemon runs the engine until the test ends, or stop is called.
func (w *world) daemon() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	stopped := make(chan error, 1)
	running := w.Engine
	go func() { stopped <- running.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			w.Error(err)
		}
	})
	w.Cleanup(stop)
	return stop
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("waited in vain until %s", what)
		}
	}
}

// wantReceived checks that the receiver has had exactly these orders under a topic, once each.
func (w *world) wantReceived(topic string, ids ...uint64) {
	w.Helper()
	var got []uint64
	for _, receipt := range w.receiver.Receipts() {
		if receipt.Topic == topic {
			got = append(got, receipt.OrderID)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		w.Fatalf("%s: received %v, want %v", topic, got, ids)
	}
}

// wantHeld checks that exactly these orders are held, for this reason.
func (w *world) wantHeld(reason delivery.Hold, ids ...uint64) {
	w.Helper()
	var got, want []string
	for _, d := range w.deliveries(delivery.Held) {
		got = append(got, d.Record+" "+string(d.Hold))
	}
	for _, id := range ids {
		want = append(want, fmt.Sprint(id, " ", reason))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.Fatalf("held %v, want %v", got, want)
	}
}

func (w *world) alerts() []alert {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.heard)
}

// openProblems returns the text of all that is open, one problem a line.
func (w *world) openProblems() string {
	w.Helper()
	incidents, err := w.Incidents(w.Context())
	w.ok(err)
	var lines []string
	for _, incident := range incidents {
		for _, p := range incident.Problems {
			if p.Outcome == "" {
				lines = append(lines, p.Title+" "+p.Detail+" "+p.Next)
			}
		}
	}
	return strings.Join(lines, "\n")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %+v, want %+v", what, got, want)
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%q lacks %q", got, want)
		}
	}
}

// answerWith intercepts an operation, and lets the first skip requests through.
func answerWith(operation string, skip, status int, body string) fake.Interceptor {
	var seen atomic.Int64
	return func(asked string, w http.ResponseWriter, _ func(http.ResponseWriter)) bool {
		if asked != operation || int(seen.Add(1)) <= skip {
			return false
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	}
}
