package gitlab_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

// busyDay does one of everything, and returns what a hook for everything is told of its outcome.
func (w *world) busyDay() []string {
	p := w.project
	p.Push("main", 2)
	p.Tag("v1")
	issue, request := p.Open(fake.Issue, "", false), p.Open(fake.MergeRequest, "", false)
	w.Pass(5 * time.Second)
	p.Comment(fake.Issue, issue, false)
	p.Comment(fake.MergeRequest, request, false)
	p.Comment(fake.Commit, 0, false)
	w.Pass(5 * time.Second)
	p.Do(fake.MergeRequest, request, "push")
	p.Do(fake.Issue, issue, "close")
	w.Pass(5 * time.Second)
	p.Do(fake.Issue, issue, "reopen")
	p.Do(fake.MergeRequest, request, "merge")
	w.Pass(5 * time.Second)
	p.Do(fake.Issue, issue, "update")
	_, finish := p.StartPipeline("main", true)
	finish("success")
	p.Release("v1", "First")
	p.Deploy("production")
	return []string{
		"push main", "tag_push v1", "issue open", "issue close", "issue reopen", "issue update", "merge_request open", "merge_request update",
		"merge_request merge", "note Issue create", "note MergeRequest create", "note Commit create", "pipeline success", "build success",
		"release v1 create", "deployment production",
	}
}

func TestEachKindIsReplayedOrRebuiltButNeverBoth(t *testing.T) {
	for _, version := range []string{"19.7.0", "18.2.1-ee"} {
		s := setting{Options: fake.Options{Version: version, NeverDisables: true}, hook: fake.Hook{Events: everything}}
		t.Run("dropped on "+version, func(t *testing.T) {
			w := setup(t, s)
			w.gitlab.Disable(w.hookID)
			want := w.busyDay()
			w.mend()
			w.wantRecovered(want...)
			ofIssue := slices.DeleteFunc(summaries(w.recovered()), func(s string) bool { return !strings.Contains(strings.ToLower(s), "issue") })
			enginetest.Equal(t, "order", strings.Join(ofIssue, ", "), "issue open, note Issue create, issue close, issue reopen, issue update")
			enginetest.Contains(t, w.losses(), "earlier statuses of pipelines", "single edits")
		})
		t.Run("logged on "+version, func(t *testing.T) {
			w := setup(t, s)
			var want []string
			w.failing(func() { want = w.busyDay() })
			w.gitlab.Disable(w.hookID)
			w.mend()
			w.wantRecovered(append(want, "pipeline running", "build running", "deployment production")...)
			enginetest.Equal(t, "status", w.Gap().Status, "recovered")
		})
		t.Run("received on "+version, func(t *testing.T) {
			w := setup(t, s)
			want := w.busyDay()
			w.Pass(5 * time.Minute)
			enginetest.Equal(t, "received", w.Backfill(enginetest.Typed{Since: time.Hour})[0].Received, len(want)-1)
			w.wantRecovered()
		})
	}
}

func TestOutageEndsWithEveryPushOnceAndInOrder(t *testing.T) {
	w := setup(t, setting{})
	want := []string{w.project.Push("main", 1)}
	var keys []string
	w.receiver.Answer(func(r *http.Request) int {
		keys = append(keys, r.Header.Get("Idempotency-Key"))
		return http.StatusInternalServerError
	})
	for range 7 {
		w.Pass(time.Second)
		want = append(want, w.project.Push("main", 1))
	}
	w.receiver.Fail(0)
	w.project.AddNoise(120)
	want = append(want, w.project.Push("main", 25))
	w.Repair()
	var got []string
	for _, receipt := range w.receiver.Receipts() {
		got = append(got, receipt.Get("after").Str)
	}
	enginetest.Equal(t, "pushes", fmt.Sprint(slices.DeleteFunc(got, func(after string) bool { return after == "" })), fmt.Sprint(want))
	recovered, deliveries := w.recovered(), w.Deliveries(delivery.Delivered)
	enginetest.Equal(t, "attempts before GitLab gave up", len(keys), 4)
	for i, key := range keys {
		enginetest.Equal(t, "key", recovered[i].Header.Get("Idempotency-Key"), key)
		enginetest.Equal(t, "fidelity", deliveries[i].Fidelity, provider.Redacted)
	}
	last := recovered[len(recovered)-1]
	enginetest.Equal(t, "commits", last.Get("[total_commits_count,commits.#,commits.19.id,commits.19.added.#]").Raw, fmt.Sprintf("[25,20,%q,1]", want[len(want)-1]))
	w.mend()
	w.Backfill(enginetest.Typed{Since: time.Hour})
	enginetest.Equal(t, "recovered after two more searches", len(w.recovered()), len(recovered))
	enginetest.Equal(t, "status", w.AllGaps()[0].Status, "recovered")
}

func TestBlipBetweenChecksIsReplayedWithoutASearch(t *testing.T) {
	w := setup(t, setting{})
	w.failing(func() { w.project.Open(fake.Issue, "", false) })
	w.failing(func() { w.project.Push("resent", 1) })
	w.gitlab.Resend(w.hookID)
	count := w.requests()
	w.mend()
	w.wantRecovered("issue open")
	enginetest.Equal(t, "requests for history", count("")-count("/hooks"), 0)
	enginetest.Equal(t, "fidelity", w.Deliveries(delivery.Delivered)[0].Fidelity, provider.Exact)
	enginetest.Equal(t, "received", w.Gap().Received, 1)
}

func TestFailureBehindAPageOfSuccessesIsFound(t *testing.T) {
	for name, copied := range map[string]bool{"by asking for it": false, "in a copy that a search has made since the last check": true} {
		t.Run(name, func(t *testing.T) {
			w := setup(t, setting{})
			w.failing(func() { w.project.Push("failed", 1) })
			for range 25 {
				w.project.Push("main", 1)
			}
			if source := w.Catalog.Sources[0]; copied {
				_, err := source.API.(provider.Witness).Delivered(t.Context(), provider.Declared{Subscription: source.Hooks[0].Subscriptions[0]}, w.Clock.Now())
				w.OK(err)
			}
			w.mend()
			w.wantRecovered("push failed")
			count := w.requests()
			w.wantState(watchers.StateOK)
			enginetest.Equal(t, "requests once the copy has caught up", count(""), 3)
			enginetest.Equal(t, "gaps", len(w.AllGaps()), 1)
		})
	}
}

func TestDisablingThatNoCheckSawIsRebuilt(t *testing.T) {
	w := setup(t, setting{})
	// The run starts days before the gap.
	w.failing(func() {
		for range 3 {
			w.project.Push("early", 1)
		}
	})
	w.mend()
	w.Pass(72 * time.Hour)
	w.Repair()
	w.failing(func() { w.project.Push("fourth", 1) })
	w.project.Push("dropped", 1)
	w.Pass(90 * time.Second)
	w.project.Push("live", 1)
	w.mend()
	w.wantRecovered("push early", "push early", "push early", "push fourth", "push dropped")
}

func TestDisablingWhoseFailuresHaveLeftTheLogIsRebuilt(t *testing.T) {
	w := build(t, setting{})
	w.failFourTimes()
	w.Pass(9 * 24 * time.Hour)
	w.wantState("failing")
	w.Pass(time.Minute)
	w.failing(func() { w.project.Push("fifth", 1) })
	w.project.Push("dropped", 1)
	w.Pass(10 * time.Minute)
	w.mend()
	w.wantRecovered("push fifth", "push dropped")
}

func TestWhatWentToAURLThatNoCheckSawIsHeld(t *testing.T) {
	w := setup(t, setting{})
	w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.URL += "/alias" })
	w.project.Push("main", 1)
	w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.URL = w.receiver.URL })
	w.Pass(time.Minute)
	enginetest.Equal(t, "held", w.Backfill(enginetest.Typed{Since: time.Hour})[0].Held, 1)
}

func TestCopyOutlivesTheLogAndTheHook(t *testing.T) {
	w := setup(t, setting{Options: fake.Options{NeverDisables: true}, hook: fake.Hook{Events: []string{"wiki_page"}}})
	w.receiver.Fail(http.StatusBadGateway)
	for range 45 {
		w.project.EditWiki()
	}
	w.wantState("failing")
	w.Pass(9 * 24 * time.Hour)
	w.gitlab.DeleteHook(w.hookID)
	w.receiver.Fail(0)
	w.mend()
	w.wantRecovered(slices.Repeat([]string{"wiki_page"}, 45)...)
	enginetest.Contains(t, w.losses(), "wiki_page events that GitLab did not log")
}

func TestOldCopiesAreForgotten(t *testing.T) {
	w := setup(t, setting{})
	w.failing(func() { w.project.Push("main", 1) })
	w.mend()
	stored := func() (count int) {
		w.OK(w.DB.Get(t.Context(), &count, `SELECT COUNT(*) FROM memories`))
		return count
	}
	enginetest.Equal(t, "a state, a row and a request", stored(), 3)
	w.Pass(200 * 24 * time.Hour)
	w.wantState(watchers.StateOK)
	enginetest.Equal(t, "the state alone", stored(), 1)
}

func TestFailuresThatOutlivedTheLogAreALoss(t *testing.T) {
	w := setup(t, setting{})
	w.failing(func() { w.project.Push("forgotten", 1) })
	w.Pass(9 * 24 * time.Hour)
	w.failing(func() { w.project.Push("main", 1) })
	w.mend()
	w.wantRecovered("push main")
	enginetest.Contains(t, w.losses(), "7 days")
	w.Backfill(enginetest.Typed{Since: 10 * 24 * time.Hour})
	w.wantRecovered("push main", "push forgotten")
}

func TestEntryThatIsLoggedAfterItsEventWasRebuiltIsNotSentAgain(t *testing.T) {
	w := setup(t, setting{})
	release := w.gitlab.Delay(func() { w.project.Push("main", 1) })
	w.Pass(2 * time.Minute)
	w.Backfill(enginetest.Typed{Since: time.Hour})
	w.mend()
	w.wantRecovered("push main")
	w.failing(release)
	w.mend()
	w.wantRecovered("push main")
	enginetest.Equal(t, "gaps", len(w.AllGaps()), 2)
}

func TestRepeatOfTheSameEventIsAnEventOfItsOwn(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"tag_push"}}})
	again := func() {
		w.Pass(5 * time.Second)
		w.project.DeleteRef("refs/tags/v1")
		w.Pass(5 * time.Second)
		w.project.Tag("v1")
	}
	w.project.Tag("v1")
	w.gitlab.Disable(w.hookID)
	again()
	w.mend()
	w.failing(again)
	w.mend()
	w.wantRecovered(slices.Repeat([]string{"tag_push v1"}, 4)...)
	enginetest.Equal(t, "deletion", w.recovered()[0].Get("[after,checkout_sha]").Raw, `["`+strings.Repeat("0", 40)+`",null]`)
}

func TestOversizeBodyIsRebuiltUnderItsKey(t *testing.T) {
	w := setup(t, setting{})
	long := strings.Repeat("word ", 20_000)
	w.project.Open(fake.Issue, long, false)
	w.Pass(time.Second)
	w.failing(func() { w.project.Open(fake.Issue, long, false) })
	w.mend()
	w.wantRecovered("issue open")
	got := w.recovered()[0]
	if got.Get("object_attributes.iid").Int() != 2 || got.Get("object_attributes.description").Str != long || !strings.HasPrefix(got.Header.Get("Idempotency-Key"), "00000000-") {
		t.Fatalf("got issue %s under %s", got.Get("object_attributes.iid"), got.Header.Get("Idempotency-Key"))
	}
	w.Backfill(enginetest.Typed{Since: time.Hour})
	w.wantRecovered("issue open")
}

func TestTemplatedHookIsReplayedButNeverRebuilt(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Template: `{"text":"{{ref}}"}`}})
	w.failing(func() { w.project.Push("logged", 1) })
	w.gitlab.Disable(w.hookID)
	w.project.Push("dropped", 1)
	w.mend()
	w.wantRecovered("")
	enginetest.Equal(t, "body", string(w.recovered()[0].Body), `{"text":"refs/heads/logged"}`)
	enginetest.Contains(t, w.losses(), "custom template")
}

func TestRebuildKeepsToTheFilterAndToConfidentiality(t *testing.T) {
	for name, c := range map[string]struct {
		hook   fake.Hook
		want   []string
		header string
	}{
		"public":       {fake.Hook{Events: []string{"issues", "note"}}, []string{"issue open", "note Issue create"}, "Issue Hook"},
		"confidential": {fake.Hook{Events: []string{"confidential_note"}}, []string{"note Issue create", "note Issue create"}, "Confidential Note Hook"},
		"wildcard":     {fake.Hook{Events: []string{"push", "tag_push"}, Filter: "release/*"}, []string{"push release/1/a", "tag_push v1"}, "Tag Push Hook"},
		"regex":        {fake.Hook{Events: []string{"push"}, Filter: "release", Strategy: "regex"}, []string{"push release/1/a", "push pre-release/2"}, "Push Hook"},
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t, setting{hook: c.hook})
			w.gitlab.Disable(w.hookID)
			for _, branch := range []string{"main", "release/1/a", "pre-release/2"} {
				w.project.Push(branch, 1)
			}
			w.project.Tag("v1")
			public, private := w.project.Open(fake.Issue, "", false), w.project.Open(fake.Issue, "", true)
			w.project.Comment(fake.Issue, public, false)
			w.project.Comment(fake.Issue, public, true)
			w.project.Comment(fake.Issue, private, false)
			w.mend()
			w.wantRecovered(c.want...)
			enginetest.Equal(t, c.header, slices.ContainsFunc(w.recovered(), func(r fake.Receipt) bool { return r.Header.Get("X-Gitlab-Event") == c.header }), true)
		})
	}
}

func TestWhatWouldUndoALaterEventIsHeld(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"push", "deployment", "pipeline", "issues"}}})
	issue := w.project.Open(fake.Issue, "", false)
	var finish func(string)
	for _, pair := range [][2]func(){
		{func() { w.project.Push("main", 1) }, func() { w.project.Push("main", 1) }},
		{func() { w.project.Deploy("production") }, func() { w.project.Deploy("production") }},
		{func() { _, finish = w.project.StartPipeline("main", false) }, func() { finish("success") }},
		{func() { w.project.Do(fake.Issue, issue, "close") }, func() { w.project.Do(fake.Issue, issue, "reopen") }},
		{func() { w.project.Deploy("staging") }, func() {}},
	} {
		w.failing(pair[0])
		w.Pass(time.Second)
		pair[1]()
	}
	w.mend()
	// A deployment is two events: its start and its end.
	w.wantRecovered("deployment staging", "deployment staging")
	enginetest.Equal(t, "held", len(w.Deliveries(delivery.Held)), 5)
}

func TestWhatWentToADivertedURLIsReplayed(t *testing.T) {
	w := setup(t, setting{})
	elsewhere := fake.StartReceiver(fake.Hook{Token: fake.Secret})
	defer elsewhere.Close()
	w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.URL = elsewhere.URL })
	w.project.Push("main", 1)
	w.mend()
	w.wantRecovered("push main")
	enginetest.Equal(t, "key", w.recovered()[0].Header.Get("Idempotency-Key"), elsewhere.Receipts()[0].Header.Get("Idempotency-Key"))
}

func TestWhatADeletedHookMayHaveSentIsHeld(t *testing.T) {
	w := setup(t, setting{})
	w.project.Push("seen", 1)
	w.wantState(watchers.StateOK)
	w.Pass(20 * time.Second)
	w.project.Push("unseen", 1)
	w.gitlab.DeleteHook(w.hookID)
	w.Pass(20 * time.Second)
	w.wantState("missing")
	w.Pass(20 * time.Second)
	w.project.Push("missed", 1)
	w.mend()
	w.wantRecovered("push missed")
	enginetest.Equal(t, "held and received", [2]int{w.Gap().Held, w.Gap().Received}, [2]int{1, 1})
}

func TestWhatCannotBeRebuiltSurelyIsHeldOrReported(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: everything}})
	w.project.Release("v1", "First")
	request := w.project.Open(fake.MergeRequest, "", false)
	w.project.Forbidden = []string{"pipelines"}
	w.Pass(time.Hour)
	w.wantState(watchers.StateOK)
	w.gitlab.Disable(w.hookID)
	w.project.Release("v1", "Edited")
	w.project.Do(fake.MergeRequest, request, "approved")
	w.project.Prune(w.project.Push("main", 1))
	w.mend()
	w.wantRecovered("merge_request update")
	enginetest.Equal(t, "held", w.Gap().Held, 2)
	enginetest.Contains(t, w.losses(), "approvals", "pipeline events of acme/app: the token cannot read them")
}

func TestPipelineThatStartedInTheGapAndEndedAfterItIsALoss(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"pipeline"}}})
	w.gitlab.Disable(w.hookID)
	_, finish := w.project.StartPipeline("main", false)
	w.Pass(time.Minute)
	w.Look(watchers.Options{Repair: true})
	w.Pass(time.Minute)
	finish("success")
	w.mend()
	w.wantRecovered()
	enginetest.Equal(t, "status", w.Gap().Status, "partly recovered")
}

func TestGroupHookIsRebuiltAcrossItsProjects(t *testing.T) {
	w := setup(t, setting{source: "group: acme", hook: fake.Hook{Owner: "acme"}})
	deep, shared := w.gitlab.AddProject("acme/team/lib"), w.gitlab.AddProject("other/shared")
	shared.SharedWith = "acme"
	w.failing(func() { w.project.Push("main", 1) })
	w.gitlab.Disable(w.hookID)
	deep.Push("main", 1)
	shared.Push("main", 1)
	w.mend()
	w.wantRecovered("push main", "push main")
	enginetest.Equal(t, "status", w.Gap().Status, "recovered")
}

func TestSystemHookIsRecreatedAndSaysWhatItCannotRecover(t *testing.T) {
	w := setup(t, setting{source: "system: true", system: true, hook: fake.Hook{Events: []string{"push", "merge_requests", "repository_update"}}})
	w.gitlab.DeleteHook(w.hookID)
	w.wantState("missing")
	w.Pass(time.Second)
	w.gitlab.AddProject("other/lib").Push("main", 1)
	w.project.Open(fake.MergeRequest, "", false)
	w.mend()
	w.wantRecovered("push main", "merge_request open")
	enginetest.Equal(t, "header", w.recovered()[0].Header.Get("X-Gitlab-Event"), "System Hook")
	enginetest.Contains(t, w.losses(), "repository_update, user, group")
}

func TestOlderInstances(t *testing.T) {
	for name, options := range map[string]fake.Options{"without keys": {Version: "17.3.0"}, "without dates": {Version: "17.6.0", UndatedLog: true}} {
		t.Run(name, func(t *testing.T) {
			w := setup(t, setting{Options: options})
			w.failing(func() { w.project.Push("blip", 1) })
			w.project.Push("live", 1)
			w.mend()
			w.wantRecovered("push blip")
			w.gitlab.Disable(w.hookID)
			w.project.Push("dropped", 1)
			w.mend()
			w.Backfill(enginetest.Typed{Since: time.Hour})
			w.wantRecovered("push blip", "push dropped")
		})
	}
	t.Run("without a log", func(t *testing.T) {
		w := setup(t, setting{Options: fake.Options{Version: "17.0.0"}})
		w.receiver.Fail(http.StatusBadGateway)
		w.project.Push("main", 1)
		w.Watch(20 * time.Minute)
		w.receiver.Fail(0)
		w.mend()
		enginetest.Contains(t, w.losses(), "no delivery log")
		w.Backfill(enginetest.Typed{Since: time.Hour})
		w.wantRecovered("push main")
	})
}

func TestBackfillReadsAPastFromBeforeTheFirstCheck(t *testing.T) {
	w := build(t, setting{})
	w.failing(func() { w.project.Push("failed", 1) })
	w.project.Push("early", 1)
	w.Pass(time.Hour)
	for range 50 {
		w.project.Push("main", 1)
	}
	count := w.requests()
	w.wantState(watchers.StateOK)
	enginetest.Equal(t, "the first page and the newest failure", count("/events"), 2)
	w.Pass(5 * time.Minute)
	enginetest.Equal(t, "received", w.Backfill(enginetest.Typed{Since: 2 * time.Hour, Events: []string{"push"}})[0].Received, 51)
	w.wantRecovered("push failed")
	enginetest.Equal(t, "bodies built", count("/repository/"), 0)
}

func TestNameThatTheLogTakesForAnEmailAddressArrivesWholeAndOnce(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"tag_push", "releases"}}})
	publish := func(tag string) {
		w.project.Push("main", 1)
		w.project.Tag(tag)
		w.project.Release(tag, "")
		w.Pass(time.Second)
	}
	publish("live@1.0.0")
	w.failing(func() { publish("@acme/failed@1.0.0"); publish("acme/failed@1.0.0") })
	w.gitlab.Disable(w.hookID)
	publish("dropped@1.0.0")
	w.mend()
	w.Backfill(enginetest.Typed{Since: time.Hour})
	w.wantRecovered("tag_push @acme/failed@1.0.0", "release @acme/failed@1.0.0 create", "tag_push acme/failed@1.0.0", "release acme/failed@1.0.0 create",
		"tag_push dropped@1.0.0", "release dropped@1.0.0 create")
	for _, receipt := range w.recovered() {
		enginetest.Equal(t, "has GitLab's key", strings.HasPrefix(receipt.Header.Get("Idempotency-Key"), "00000000-"), strings.Contains(summary(receipt), "failed"))
	}
}

func TestUndeclaredHookAtTheSameURL(t *testing.T) {
	t.Run("has none of its failures replayed", func(t *testing.T) {
		w := setup(t, setting{})
		w.gitlab.AddHook(fake.Hook{Owner: "acme/app", URL: w.receiver.URL, Events: []string{"push"}, Token: "an old token"})
		w.project.Push("main", 1)
		w.Pass(5 * time.Minute)
		w.Backfill(enginetest.Typed{Since: time.Hour})
		enginetest.Equal(t, "recovered", len(w.recovered()), 0)
	})
	t.Run("shows what has arrived", func(t *testing.T) {
		w := setup(t, setting{})
		w.gitlab.Disable(w.hookID)
		w.project.Push("dropped", 1)
		w.Pass(time.Second)
		w.gitlab.AddHook(w.setting.hook)
		w.project.Push("arrived", 1)
		w.mend()
		w.wantRecovered("push dropped")
	})
	t.Run("shows nothing if its variables may lead elsewhere", func(t *testing.T) {
		w := setup(t, setting{hook: fake.Hook{URL: "/{team}", Variables: map[string]string{"team": "ours"}}, keys: "url_variables: {team: ours}"})
		theirs := w.setting.hook
		theirs.Variables = map[string]string{"team": "theirs"}
		w.gitlab.AddHook(theirs)
		w.gitlab.Disable(w.hookID)
		w.project.Push("main", 1)
		w.mend()
		w.wantRecovered("push main")
	})
}

func TestEventThatGitLabDatesJustAfterTheGapIsRecovered(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"failed":  func(w *world) { w.failing(func() { w.project.Push("main", 1) }) },
		"dropped": func(w *world) { w.gitlab.Disable(w.hookID); w.project.Push("main", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t, setting{ahead: 20 * time.Second})
			harm(w)
			w.Repair()
			w.project.Push("live", 1)
			w.mend()
			w.wantRecovered("push main")
		})
	}
}

func TestCommentOnAWholeCommitIsHeld(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"note"}}})
	w.gitlab.Disable(w.hookID)
	w.project.Comment(fake.Commit, 1, false)
	w.mend()
	enginetest.Equal(t, "held", w.Gap().Held, 1)
}

func TestInstanceThatHidesItsVersionIsStillRebuilt(t *testing.T) {
	w := setup(t, setting{})
	w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/version") {
			stage.Reply(out, http.StatusForbidden, map[string]string{"message": "403 Forbidden"})
		} else {
			api.ServeHTTP(out, r)
		}
	})
	w.gitlab.Disable(w.hookID)
	w.project.Push("main", 1)
	w.mend()
	w.wantRecovered("push main")
}
