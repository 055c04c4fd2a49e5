package asana

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/asana/fake"
)

// world is an engine, and a workspace whose app has one hook.
type world struct {
	*enginetest.Rig
	asana    *fake.Workspace
	proxy    *stage.Proxy
	receiver *fake.Receiver
	hook     fake.Hook
}

// setting is what differs from a hook on the project, with no filters, whose receiver takes new secrets.
type setting struct {
	policy  fake.Policy
	filters []fake.Filter
	// resource makes what the hook watches.
	resource func(*fake.Workspace) string
	// source and hook are further keys, each with a comma after it.
	source, hook string
}

func newWorld(t *testing.T, s setting) *world {
	t.Helper()
	t.Parallel()
	w := &world{Rig: enginetest.New(t), receiver: fake.StartReceiver(s.policy)}
	w.asana = fake.Start(fake.Options{Now: w.Clock.Now})
	w.proxy = stage.StartProxy(w.asana.URL)
	t.Cleanup(func() { w.proxy.Close(); w.asana.Close(); w.receiver.Close() })
	resource := fake.ProjectID
	if s.resource != nil {
		resource = s.resource(w.asana)
	}
	w.hook = w.asana.Subscribe(stage.Token, resource, w.receiver.URL, s.filters...)
	w.restart(s.source+" token: "+stage.Token+",", s.hook, w.receiver.URL)
	return w
}

func (w *world) restart(sourceKeys, hookKeys, url string) {
	w.Helper()
	w.Start(Type, fmt.Sprintf("sources: [{%s name: work, provider: asana, api_url: %q, workspace: %s, rate_limit: 6000000, hooks: [{%s url: %q, resource: %s, secret: %s}]}]",
		sourceKeys, w.proxy.URL, fake.WorkspaceID, hookKeys, url, w.hook.Resource, w.hook.Secret))
}

func (w *world) source() *source { return w.Catalog.Sources[0].API.(*source) }

func (w *world) look() { w.Look(watchers.Options{}) }

// only returns the one hook that points at the receiver.
func (w *world) only() fake.Hook {
	w.Helper()
	hooks := w.asana.Hooks(w.receiver.URL)
	enginetest.Equal(w, "hooks", len(hooks), 1)
	return hooks[0]
}

// intercept hands the requests for a method and path to a function.
func (w *world) intercept(method, path string, handle stage.Interceptor) {
	w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, path) {
			handle(out, r, api)
		} else {
			api.ServeHTTP(out, r)
		}
	})
}

// arrivals returns the gids of the events that the receiver has had, with a * on recovered ones.
func (w *world) arrivals() string {
	var gids []string
	for _, receipt := range w.receiver.Receipts() {
		gids = append(gids, receipt.GID+map[bool]string{true: "*"}[receipt.Recovered])
	}
	return strings.Join(gids, " ")
}

// busyDay does everything to tasks that leaves a trace, a minute apart.
func (w *world) busyDay(old string) {
	task := w.asana.AddTask(fake.ProjectID)
	visitor := w.asana.AddTask(fake.OtherProjectID)
	for _, act := range []func(){
		func() { w.asana.Assign(task) },
		func() { w.asana.Follow(task) },
		func() { w.asana.MoveToSection(task) },
		func() { w.asana.Comment(w.asana.AddSubtask(old)) },
		func() { w.asana.Comment(w.asana.AddSubtask(visitor)) },
		func() { w.asana.Comment(visitor) },
		func() { w.asana.Join(visitor) },
		func() { w.asana.Leave(task) },
		func() { w.asana.Assign(task) },
		func() { w.asana.Join(task) },
		func() { w.asana.Complete(task) },
	} {
		w.Pass(time.Minute)
		act()
	}
	w.Pass(time.Minute)
}

// collector is a sink that keeps what a search finds.
type collector struct {
	events []provider.Event
	losses []provider.Loss
	state  map[string][]byte
}

func (c *collector) State(_ context.Context, key string) ([]byte, error) { return c.state[key], nil }
func (c *collector) Progress(string, int64, int64)                       {}

func (c *collector) Known(_ context.Context, events []provider.Event) ([]bool, error) {
	return make([]bool, len(events)), nil
}

func (c *collector) Commit(_ context.Context, batch provider.Batch) error {
	c.events = append(c.events, batch.Events...)
	maps.Copy(c.state, batch.State)
	return nil
}

func (c *collector) each(describe func(provider.Event) string) []string {
	var all []string
	for _, e := range c.events {
		all = append(all, describe(e))
	}
	return all
}

func (c *collector) ids() string {
	return strings.Join(c.each(func(e provider.Event) string { return e.ID }), " ")
}

// summary is each event's fidelity, name and gid.
func (c *collector) summary() string {
	return strings.Join(c.each(func(e provider.Event) string {
		return fmt.Sprint(e.Fidelity, " ", e.Name, " ", gjson.GetBytes(e.Message.Body, "events.0.resource.gid"))
	}), ", ")
}

func (c *collector) bodies() []string {
	return c.each(func(e provider.Event) string { return gjson.GetBytes(e.Message.Body, "events.0").Raw })
}

func (w *world) wantSince(since time.Time) provider.Want {
	return provider.Want{
		Subscription: w.Catalog.Sources[0].Hooks[0].Subscriptions[0], Typed: true,
		Window: window.Window{Since: since.Truncate(time.Millisecond), Until: w.Clock.Now().Add(time.Millisecond)},
	}
}

func (w *world) search(want provider.Want) *collector {
	w.Helper()
	c := &collector{state: map[string][]byte{}}
	var err error
	c.losses, err = w.source().Recover(w.Context(), provider.Search{ID: "search", Wants: []provider.Want{want}}, c)
	w.OK(err)
	return c
}

// delivered returns the events that Asana itself has sent, from the nth on.
func (w *world) delivered(n int) []string {
	var events []string
	for _, receipt := range w.receiver.Receipts()[n:] {
		events = append(events, receipt.Event)
	}
	return events
}

// normal sorts the keys of each event, and leaves out those named.
func normal(events []string, without ...string) []string {
	events = slices.Clone(events)
	for i, e := range events {
		decoded := gjson.Parse(e).Value().(map[string]any)
		for _, key := range without {
			delete(decoded, key)
		}
		events[i] = fmt.Sprint(decoded)
	}
	return events
}

func lines(all []string) string { return "\n" + strings.Join(all, "\n") + "\n" }
