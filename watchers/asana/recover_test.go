package asana

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers/asana/fake"
)

func TestJournalGivesWhatTheHookWouldHaveHad(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]setting{
		"no filters": {},
		"filters": {
			hook: "filters: [{resource_type: task, action: changed, fields: [completed, assignee]}, {resource_subtype: comment_added}, {action: deleted}],",
			filters: []fake.Filter{
				{ResourceType: "task", Action: "changed", Fields: []string{"completed", "assignee"}}, {ResourceSubtype: "comment_added"}, {Action: "deleted"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			old := w.asana.AddTask(fake.ProjectID)
			w.look()
			w.Pass(time.Minute)
			since, before := w.Clock.Now(), len(w.receiver.Receipts())
			w.busyDay(old)
			w.asana.Delete(old)

			found := w.search(w.wantSince(since))
			enginetest.Equal(t, "events", lines(normal(found.bodies())), lines(normal(w.delivered(before))))
			enginetest.Equal(t, "losses", len(found.losses), 0)
			enginetest.Contains(t, found.summary(), "exact task.deleted "+old)
			for _, e := range found.events {
				enginetest.Equal(t, e.Name+" is a state event", e.Kind == provider.State, strings.HasSuffix(e.Name, ".changed"))
			}
		})
	}
}

func TestRebuildGivesWhatTheHookWouldHaveHad(t *testing.T) {
	w := newWorld(t, setting{source: "journal: false,"})
	old := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Hour)
	since, before := w.Clock.Now(), len(w.receiver.Receipts())
	w.busyDay(old)
	want, sent := w.wantSince(since), w.delivered(before)
	w.intercept(http.MethodGet, "/events", func(http.ResponseWriter, *http.Request, http.Handler) { t.Error("the stream was read") })
	w.look()
	first := w.search(want)

	// The fake's clock runs on between an event and its story.
	enginetest.Equal(t, "events", lines(slices.Sorted(slices.Values(normal(first.bodies(), "created_at")))),
		lines(slices.Sorted(slices.Values(normal(sent, "created_at")))))
	enginetest.Equal(t, "exact events", strings.Count(first.summary(), "exact"), 0)
	enginetest.Contains(t, fmt.Sprint(first.losses), "journal: false", "since deleted", "deleted comments")

	w.Pass(time.Minute)
	w.asana.Comment(old)
	w.asana.Edit(first.events[0].Record, "tags")
	enginetest.Equal(t, "ids after later edits", w.search(want).ids(), first.ids())
}

func TestRebuiltTasksComeBeforeTheirSubtasksAndStories(t *testing.T) {
	w := newWorld(t, setting{source: "journal: false,"})
	since := w.Clock.Now()
	task := w.asana.AddTask(fake.ProjectID)
	subtask := w.asana.AddSubtask(task)
	below, above := w.asana.Comment(subtask), w.asana.Comment(task)
	w.Pass(time.Minute)
	w.asana.Edit(subtask, "tags")

	enginetest.Equal(t, "events", w.search(w.wantSince(since)).summary(), fmt.Sprintf(
		"rebuilt task.added %s, rebuilt story.added %s, rebuilt task.added %s, rebuilt story.added %s, rebuilt task.changed %[3]s", task, above, subtask, below))
}

func TestSubtaskThatIsAlsoInTheProjectIsRebuiltOnce(t *testing.T) {
	w := newWorld(t, setting{source: "journal: false,"})
	subtask := w.asana.AddSubtask(w.asana.AddTask(fake.ProjectID))
	w.asana.Join(subtask)
	w.Pass(time.Minute)
	since := w.Clock.Now()
	story := w.asana.Comment(subtask)
	enginetest.Equal(t, "events", w.search(w.wantSince(since)).summary(), "rebuilt story.added "+story)
}

func TestHookOnATaskIsRebuiltFromThatTask(t *testing.T) {
	w := newWorld(t, setting{source: "journal: false,", resource: func(asana *fake.Workspace) string { return asana.AddTask(fake.ProjectID) }})
	since := w.Clock.Now().Add(-time.Hour)
	w.asana.Comment(w.asana.AddTask(fake.ProjectID))
	story, subtask := w.asana.Comment(w.hook.Resource), w.asana.AddSubtask(w.hook.Resource)
	enginetest.Equal(t, "events", w.search(w.wantSince(since)).summary(), "rebuilt story.added "+story+", rebuilt task.added "+subtask)
}

func TestExpiredTokenLeavesAHoleThatOverlapsNothing(t *testing.T) {
	w := newWorld(t, setting{})
	w.look()
	w.Pass(time.Hour)
	since := w.Clock.Now()
	// Read in time, but close enough to the hole for a rebuild to find it too.
	copied := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Minute)
	w.asana.Edit(copied, "tags")
	// Still on its way to the stream at the last read.
	w.asana.Lag(5 * time.Minute)
	slow := w.asana.AddTask(fake.ProjectID)
	w.look()
	w.Pass(time.Hour)
	w.asana.ExpireSyncTokens()
	// From before the new token, which will stream it all the same.
	late := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Minute)

	want := w.wantSince(since)
	want.Window.Until = want.Window.Until.Add(time.Hour)
	first := w.search(want)
	upToTheHole := fmt.Sprintf("exact task.added %s, exact task.changed %[1]s, rebuilt task.added %s, rebuilt task.added %s", copied, slow, late)
	enginetest.Equal(t, "first search", first.summary(), upToTheHole)
	enginetest.Equal(t, "losses", len(first.losses), 1)
	enginetest.Contains(t, first.losses[0].Why, "sync token had expired")

	w.Pass(time.Minute)
	after := w.asana.AddTask(fake.ProjectID)
	w.Pass(10 * time.Minute)
	second := w.search(want)
	enginetest.Equal(t, "second search", second.summary(), upToTheHole+", exact task.added "+after)
	enginetest.Contains(t, second.ids(), first.ids())
}

func TestFlushedWindowIsNotRebuilt(t *testing.T) {
	w := newWorld(t, setting{})
	since := w.Clock.Now()
	w.asana.AddTask(fake.ProjectID)
	want := w.wantSince(since)
	want.Flushed = true
	found := w.search(want)
	enginetest.Equal(t, "events and losses", len(found.events)+len(found.losses), 0)
}

func TestRefusedStreamFailsNoCheckAndIsNamedInTheLoss(t *testing.T) {
	w := newWorld(t, setting{})
	observe := func() error {
		return w.source().Observe(w.Context(), provider.Observation{Subscriptions: []provider.Observed{{Subscription: w.wantSince(time.Time{}).Subscription}}})
	}
	w.OK(observe())
	w.Pass(time.Hour)
	w.asana.Forbid("events", true)
	since := w.Clock.Now()
	task := w.asana.AddTask(fake.ProjectID)
	w.OK(observe())
	want := w.wantSince(since)
	first := w.search(want)
	enginetest.Equal(t, "events", first.summary(), "rebuilt task.added "+task)
	enginetest.Contains(t, fmt.Sprint(first.losses), "refuses its event stream", "HTTP 403", "personal token")

	w.Pass(time.Minute)
	w.asana.Forbid("events", false)
	enginetest.Equal(t, "events once the stream is back", w.search(want).summary(), first.summary())
}

func TestResourceWithoutStreamOrTasksIsAWholeLoss(t *testing.T) {
	w := newWorld(t, setting{filters: []fake.Filter{{Action: "added"}}, resource: func(*fake.Workspace) string { return fake.PortfolioID }})
	found := w.search(w.wantSince(w.Clock.Now().Add(-time.Hour)))
	enginetest.Equal(t, "losses", len(found.losses), 1)
	enginetest.Equal(t, "whole", found.losses[0].Whole, true)
	enginetest.Contains(t, found.losses[0].Why, "refuses its event stream", "cannot be read as a project or a task")
}

func TestRefusedStoriesAreALossAndHoldNothingUp(t *testing.T) {
	w := newWorld(t, setting{hook: "filters: [{resource_type: task, action: added}],"})
	since := w.Clock.Now()
	task := w.asana.AddTask(fake.ProjectID)
	w.asana.Forbid("stories", true)
	found := w.search(w.wantSince(since))
	enginetest.Equal(t, "events", found.summary(), "rebuilt task.added "+task)
	enginetest.Contains(t, fmt.Sprint(found.losses), "1 listing", "stories:read")
	enginetest.Equal(t, "losses that cannot apply", strings.Contains(fmt.Sprint(found.losses), "comments"), false)
}

func TestBrokenAnswerCostsNoEvent(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]struct {
		status int
		body   string
	}{
		"HTML 403": {403, "<html>"}, "HTML 412": {412, "<html>"}, "a proxy's JSON": {404, `{"message":"no route"}`},
		"no token": {200, `{"data":[]}`}, "no events": {200, `{"sync":"x"}`}, "cut": {200, `{"sync":"x","data":[{"action":"added"}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setting{})
			w.look()
			w.Pass(time.Minute)
			since := w.Clock.Now()
			task := w.asana.AddTask(fake.ProjectID)
			var spoilt atomic.Bool
			w.intercept(http.MethodGet, "/events", func(out http.ResponseWriter, r *http.Request, api http.Handler) {
				if spoilt.Swap(true) {
					api.ServeHTTP(out, r)
					return
				}
				api.ServeHTTP(httptest.NewRecorder(), r)
				out.WriteHeader(answer.status)
				_, _ = out.Write([]byte(answer.body))
			})
			enginetest.Equal(t, "events", w.search(w.wantSince(since)).summary(), "exact task.added "+task)
		})
	}
}

func TestBacklogIsCopiedOverSeveralTurns(t *testing.T) {
	w := newWorld(t, setting{})
	w.look()
	w.Pass(time.Minute)
	since, count := w.Clock.Now(), 100*pagesPerTurn+150
	w.asana.Remove(w.receiver.URL)
	w.asana.Flood(count)
	w.look()
	w.Pass(time.Hour)
	w.asana.ExpireSyncTokens()
	want := w.wantSince(since)
	want.Flushed = true
	ids := strings.Fields(w.search(want).ids())
	enginetest.Equal(t, "events", len(ids), count)
	enginetest.Equal(t, "distinct ids", len(slices.Compact(slices.Sorted(slices.Values(ids)))), count)
}

func TestInterruptedRebuildResumes(t *testing.T) {
	w := newWorld(t, setting{source: "journal: false,"})
	since := w.Clock.Now()
	const count = 2*tasksPerCheckpoint + 20
	w.asana.Flood(count)
	var reads atomic.Int64
	w.intercept(http.MethodGet, "/stories", func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		if reads.Add(1) == 2*tasksPerCheckpoint+10 {
			stage.Reply(out, http.StatusUnauthorized, nil)
		} else {
			api.ServeHTTP(out, r)
		}
	})
	sink, search := &collector{state: map[string][]byte{}}, provider.Search{ID: "one", Wants: []provider.Want{w.wantSince(since)}}
	_, err := w.source().Recover(w.Context(), search, sink)
	enginetest.Contains(t, fmt.Sprint(err), "HTTP 401")
	_, err = w.source().Recover(w.Context(), search, sink)
	w.OK(err)
	enginetest.Equal(t, "reads of stories", reads.Load(), count+10)
	enginetest.Equal(t, "checkpoint", len(sink.state[checkpointKey]), 0)
	enginetest.Equal(t, "events", len(sink.events), count)
	enginetest.Equal(t, "ids", sink.ids(), w.search(search.Wants[0]).ids())
}

func TestForgottenEventsAreNotClaimed(t *testing.T) {
	w := newWorld(t, setting{})
	w.look()
	w.Pass(time.Minute)
	since := w.Clock.Now()
	old := w.asana.AddTask(fake.ProjectID)
	w.look()
	w.Pass(2 * time.Hour)
	recent := w.asana.AddTask(fake.ProjectID)
	observed := []provider.Observed{{Subscription: w.wantSince(since).Subscription}}
	w.OK(w.source().Observe(w.Context(), provider.Observation{Subscriptions: observed, KeepSince: since.Add(time.Hour)}))
	found := w.search(w.wantSince(since))
	enginetest.Equal(t, "events", found.summary(), "rebuilt task.added "+old+", exact task.added "+recent)
	enginetest.Contains(t, fmt.Sprint(found.losses), "the journal begins at")

	// Its hook has left the config.
	w.Pass(2 * time.Hour)
	w.OK(w.source().Observe(w.Context(), provider.Observation{KeepSince: w.Clock.Now().Add(-time.Hour)}))
	for entry, err := range w.source().memory().Scan(w.Context(), "", lastKey) {
		w.OK(err)
		t.Errorf("%q is still kept", entry.Key)
	}
}
