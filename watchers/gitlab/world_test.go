package gitlab_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/gitlab"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

var everything = []string{"push", "tag_push", "issues", "merge_requests", "note", "pipeline", "job", "releases", "deployment"}

// setting is how a world differs from a project with a hook for pushes and issues.
type setting struct {
	fake.Options
	// hook's URL is a path at the receiver.
	hook fake.Hook
	// source and keys are further config of the source and of its hook.
	source, keys string
	system       bool
	// ahead is how far GitLab's clock is ahead of ours.
	ahead time.Duration
}

type world struct {
	*enginetest.Rig
	gitlab   *fake.Instance
	proxy    *stage.Proxy
	project  *fake.Project
	receiver *fake.Receiver
	setting  setting
	hookID   int
}

// build leaves the first check to the test.
func build(t *testing.T, s setting) *world {
	t.Helper()
	t.Parallel()
	w := &world{Rig: enginetest.New(t)}
	s.Now = func() time.Time { return w.Clock.Now().Add(s.ahead) }
	s.hook.Token, s.source = fake.Secret, cmp.Or(s.source, "project: acme/app")
	if !s.system {
		s.hook.Owner = cmp.Or(s.hook.Owner, "acme/app")
	}
	if s.hook.Events == nil {
		s.hook.Events = []string{"push", "issues"}
	}
	w.gitlab, w.receiver = fake.Start(s.Options), fake.StartReceiver(s.hook)
	w.proxy = stage.StartProxy(w.gitlab.URL)
	t.Cleanup(func() { w.proxy.Close(); w.gitlab.Close(); w.receiver.Close() })
	s.hook.URL = w.receiver.URL + s.hook.URL
	w.setting, w.project, w.hookID = s, w.gitlab.AddProject("acme/app"), w.gitlab.AddHook(s.hook)
	w.restart(s.keys)
	return w
}

// setup returns a world that has been found healthy.
func setup(t *testing.T, s setting) *world {
	t.Helper()
	w := build(t, s)
	w.wantState(watchers.StateOK)
	w.Pass(time.Minute)
	return w
}

func (w *world) restart(keys string) {
	w.Helper()
	s := w.setting
	w.Start(gitlab.Type, fmt.Sprintf("sources: [{name: app, provider: gitlab, api_url: %q, token: %s, rate_limit: 6000000, secret: %s, %s, hooks: [{url: %q, events: [%s], %s}]}]",
		w.proxy.URL+s.Root, stage.Token, fake.Secret, s.source, s.hook.URL, strings.Join(s.hook.Events, ", "), keys))
}

func (w *world) wantState(state string) watchers.Finding {
	w.Helper()
	report := w.Look(watchers.Options{})
	if report.Error != "" || report.Hooks[0].State != state {
		w.Fatalf("state = %s (%s), want %s", report.Hooks[0].State, report.Error, state)
	}
	return report.Hooks[0]
}

// mend repairs, and makes the second search too.
func (w *world) mend() {
	w.Helper()
	for _, pause := range []time.Duration{time.Minute, 3 * time.Minute} {
		w.Pass(pause)
		if report := w.Repair(); report.Error != "" {
			w.Fatal(report.Error)
		}
	}
}

// failing runs act while the receiver answers 500.
func (w *world) failing(act func()) {
	w.receiver.Fail(http.StatusInternalServerError)
	act()
	w.receiver.Fail(0)
}

func (w *world) hook() fake.Live {
	w.Helper()
	hooks := w.gitlab.Hooks()
	enginetest.Equal(w, "hooks", len(hooks), 1)
	return hooks[0]
}

// requests records the API's requests from now on, as "METHOD path".
func (w *world) requests() func(part string) int {
	seen := make(chan string, 10_000)
	w.proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, api http.Handler) {
		seen <- r.Method + " " + r.URL.Path
		api.ServeHTTP(rw, r)
	})
	var all []string
	return func(part string) (count int) {
		for len(seen) > 0 {
			all = append(all, <-seen)
		}
		return len(slices.DeleteFunc(slices.Clone(all), func(request string) bool { return !strings.Contains(request, part) }))
	}
}

// summary names a receipt in the terms of the receiver's own code.
func summary(r fake.Receipt) string {
	words := []string{r.Get("object_kind").Str}
	for _, path := range []string{"ref", "tag", "environment", "object_attributes.noteable_type", "object_attributes.action", "action", "object_attributes.status", "build_status"} {
		if word := r.Get(path).Str; word != "" && (path != "ref" || strings.HasPrefix(word, "refs/")) {
			words = append(words, strings.TrimPrefix(strings.TrimPrefix(word, "refs/heads/"), "refs/tags/"))
		}
	}
	return strings.Join(words, " ")
}

func (w *world) recovered() []fake.Receipt {
	return slices.DeleteFunc(slices.Clone(w.receiver.Receipts()), func(r fake.Receipt) bool { return !stage.Recovered(r.Header) })
}

func summaries(receipts []fake.Receipt) (all []string) {
	for _, receipt := range receipts {
		all = append(all, summary(receipt))
	}
	return all
}

// wantRecovered ignores the order, as records go in parallel.
func (w *world) wantRecovered(want ...string) {
	w.Helper()
	if got := summaries(w.recovered()); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || w.receiver.Forged() > 0 {
		w.Fatalf("recovered %q with %d forged, want %q\n%+v", got, w.receiver.Forged(), want, w.AllGaps())
	}
}

func (w *world) losses() string {
	var lines []string
	for _, g := range w.AllGaps() {
		for _, loss := range g.Unrecoverable {
			lines = append(lines, loss.What+": "+loss.Why)
		}
	}
	return strings.Join(lines, "\n")
}
