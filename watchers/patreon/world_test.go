package patreon_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers/patreon"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

const day = 24 * time.Hour

type setup struct {
	// keys are the source's, besides its campaign and hook. They default to a token and a high rate limit.
	keys     string
	triggers []string
	pageSize int
}

// world is a campaign with one hook, its receiver, and an engine that reaches it through a proxy.
type world struct {
	*enginetest.Rig
	campaign *fake.Campaign
	receiver *fake.Receiver
	proxy    *stage.Proxy
	triggers []string
	// names has what a test calls each member and post.
	names map[string]string
}

const plainKeys = "token: " + stage.Token + ", rate_limit: 1000000"

func start(t *testing.T, given setup) *world {
	t.Helper()
	t.Parallel()
	w := &world{Rig: enginetest.New(t), receiver: fake.StartReceiver(true), triggers: given.triggers, names: map[string]string{}}
	if w.triggers == nil {
		w.triggers = fake.Triggers
	}
	w.campaign = fake.Start(fake.Options{Now: w.Clock.Now, PageSize: given.pageSize})
	w.proxy = stage.StartProxy(w.campaign.URL)
	t.Cleanup(func() { w.proxy.Close(); w.campaign.Close(); w.receiver.Close() })
	w.receiver.InstallSecret(w.campaign.AddHook(fake.Hook{URL: w.receiver.URL, Triggers: w.triggers}).Secret)
	w.restart(given.keys)
	return w
}

func (w *world) source(name, keys string, triggers []string) string {
	return fmt.Sprintf(`{name: %s, provider: patreon, campaign: 56, api_url: %q, %s, hooks: [{url: %q, events: "%s"}]}`,
		name, w.proxy.URL, cmp.Or(keys, plainKeys), w.receiver.URL, strings.Join(triggers, ","))
}

func (w *world) restart(keys string) {
	w.Start(patreon.Type, "sources: ["+w.source("fans", keys, w.triggers)+"]")
}

func (w *world) api() provider.Source { return w.Catalog.Sources[0].API }

func (w *world) name(name, id string) string {
	w.names[id] = name
	return id
}

func (w *world) join(name string, cents int) string { return w.name(name, w.campaign.Join(cents)) }
func (w *world) publish(name string) string         { return w.name(name, w.campaign.Publish(name)) }

// step lets a minute pass, and returns a moment that is clear of what came before and comes after.
func (w *world) step() time.Time {
	w.Pass(30 * time.Second)
	defer w.Pass(30 * time.Second)
	return w.Clock.Now()
}

func (w *world) observe(observation provider.Observation) error {
	return w.api().(provider.Observer).Observe(w.Context(), observation)
}

// snapshot takes one as soon as it is due, and returns a moment just after it.
func (w *world) snapshot() time.Time {
	w.Helper()
	w.Pass(time.Hour)
	w.OK(w.observe(provider.Observation{}))
	return w.step()
}

// requests counts those that work makes.
func (w *world) requests(work func()) int {
	before := w.proxy.Requests()
	work()
	return w.proxy.Requests() - before
}

// answer makes the proxy answer the requests whose address has part in it.
func (w *world) answer(part string, status int, body string) {
	w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		if !strings.Contains(r.Method+" "+r.URL.String(), part) {
			api.ServeHTTP(out, r)
			return
		}
		out.WriteHeader(status)
		_, _ = out.Write([]byte(body))
	})
}

// harvest is the outcome of a search, and its sink.
type harvest struct {
	*world
	events []provider.Event
	losses []provider.Loss
}

func (*harvest) State(context.Context, string) ([]byte, error) { return nil, nil }
func (*harvest) Progress(string, int64, int64)                 {}

func (*harvest) Known(_ context.Context, events []provider.Event) ([]bool, error) {
	return make([]bool, len(events)), nil
}

func (h *harvest) Commit(_ context.Context, batch provider.Batch) error {
	h.events = append(h.events, batch.Events...)
	return nil
}

func (w *world) try(want provider.Want, records ...string) (h *harvest, err error) {
	h, want.Subscription.Events = &harvest{world: w}, w.triggers
	h.losses, err = w.api().(provider.Recoverer).Recover(w.Context(), provider.Search{Wants: []provider.Want{want}, Records: records}, h)
	return h, err
}

func (w *world) between(since, until time.Time) *harvest {
	w.Helper()
	h, err := w.try(provider.Want{Window: window.Window{Since: since, Until: until}})
	w.OK(err)
	return h
}

func (w *world) since(since time.Time) *harvest {
	w.Helper()
	return w.between(since, w.step())
}

// want compares each record's events in their order. A "~" marks one that has only a span of time.
func (h *harvest) want(lines ...string) *harvest {
	h.Helper()
	var got []string
	for _, event := range h.events {
		got = append(got, h.names[event.Record]+" "+event.Name+map[bool]string{false: "~"}[event.Earliest.IsZero()])
	}
	enginetest.Equal(h, "events", byRecord(got), byRecord(lines))
	return h
}

func byRecord(lines []string) string {
	slices.SortStableFunc(lines, func(a, b string) int { return cmp.Compare(strings.Split(a, " ")[0], strings.Split(b, " ")[0]) })
	return strings.Join(lines, "\n")
}

func (h *harvest) event(name, trigger string) provider.Event {
	h.Helper()
	at := slices.IndexFunc(h.events, func(event provider.Event) bool { return h.names[event.Record] == name && event.Name == trigger })
	if at < 0 {
		h.Fatalf("no %s of %s", trigger, name)
	}
	return h.events[at]
}

func (h *harvest) ids() (ids string) {
	for _, event := range h.events {
		ids += event.ID + " "
	}
	return ids
}

func (h *harvest) lost() (text string) {
	for _, loss := range h.losses {
		text += loss.What + ": " + loss.Why + "\n"
	}
	return text
}

// remembered returns all that the provider has stored.
func (w *world) remembered() string {
	w.Helper()
	var values []string
	w.OK(w.DB.Select(w.Context(), &values, `SELECT value FROM memories`))
	return strings.Join(values, "\n")
}
