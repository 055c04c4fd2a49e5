package asana

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/asana/fake"
)

var newTasks = []fake.Filter{{ResourceType: "task", Action: "added"}}

// lose lets the hook be deleted while the receiver is down, and returns a task that it missed.
func (w *world) lose() string {
	w.Helper()
	w.Repair()
	w.Pass(time.Hour)
	w.Repair()
	w.receiver.Fail(http.StatusInternalServerError)
	task := w.asana.AddTask(fake.ProjectID)
	w.look()
	w.Pass(20 * time.Hour)
	w.look()
	w.Pass(5 * time.Hour)
	enginetest.Equal(w, "hooks after a day of failures", len(w.asana.Hooks(w.receiver.URL)), 0)
	w.receiver.Fail(0)
	return task
}

// settle makes the passes that follow a repair, up to the second search.
func (w *world) settle() {
	w.Helper()
	w.Pass(eventLag + time.Minute)
	w.Repair()
}

func TestDeletedHookIsMadeAgainAndItsEventsAreSentOnce(t *testing.T) {
	w := newWorld(t, setting{filters: newTasks})
	w.Repair()
	before := w.asana.AddTask(fake.ProjectID)
	first := w.lose()
	second := w.asana.AddTask(fake.ProjectID)
	w.asana.Comment(second)
	w.asana.Delete(second)
	w.Pass(time.Minute)
	w.Repair()
	w.Pass(time.Minute)
	after := w.asana.AddTask(fake.ProjectID)
	w.settle()

	enginetest.Equal(t, "arrivals", w.arrivals(), fmt.Sprintf("%s %s* %s* %s", before, first, second, after))
	receipts := w.receiver.Receipts()
	enginetest.Equal(t, "batch", receipts[1].Batch, receipts[2].Batch)
	enginetest.Equal(t, "filters, which the config leaves out", fmt.Sprint(w.only().Filters), fmt.Sprint(newTasks))
	enginetest.Equal(t, "handshakes", w.receiver.Handshakes(), 2)
	enginetest.Equal(t, "forged", w.receiver.Forged(), 0)
	enginetest.Equal(t, "gap", w.Gap().Status, "recovered")
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestFailingHookIsLeftToAsanaWithAWarning(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	w.Pass(time.Hour)
	w.receiver.Fail(http.StatusInternalServerError)
	task := w.asana.AddTask(fake.ProjectID)
	w.Watch(30 * time.Minute)
	enginetest.Contains(t, w.OpenProblems(), "HTTP 500", text.Time(w.only().DoomedAt))
	enginetest.Equal(t, "the receiver's page is quoted", strings.Contains(w.OpenProblems(), "Private"), false)

	w.receiver.Fail(0)
	w.Watch(30 * time.Minute)
	enginetest.Equal(t, "arrivals", w.arrivals(), task)
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestReceiverThatRefusesTheHandshakeGetsAdvice(t *testing.T) {
	w := newWorld(t, setting{policy: fake.Refuse})
	task := w.lose()
	w.Repair()
	enginetest.Contains(t, w.OpenProblems(), "handshake", "status 403", "clear the secret")
	enginetest.Equal(t, "arrivals", w.arrivals(), "")

	w.receiver.InstallSecret("")
	w.Watch(time.Hour)
	enginetest.Equal(t, "arrivals", w.arrivals(), task+"*")
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestReceiverThatKeepsItsSecretIsToldOfTheNewOne(t *testing.T) {
	w := newWorld(t, setting{policy: fake.Ignore})
	missed := w.lose()
	w.Repair()
	w.settle()
	made := w.only()
	enginetest.Contains(t, w.OpenProblems(), "hookmedic secret show", "within 24 hours")
	enginetest.Equal(t, "the secret is shown", strings.Contains(w.OpenProblems(), made.Secret), false)

	queued := w.asana.AddTask(fake.ProjectID)
	w.Watch(20 * time.Minute)
	w.receiver.InstallSecret(made.Secret)
	w.Watch(time.Hour)
	enginetest.Equal(t, "arrivals", w.arrivals(), missed+"* "+queued)
	enginetest.Equal(t, "hook", w.only().GID, made.GID)
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

// loseAnswer has a repair create a hook, and never hear of it.
func (w *world) loseAnswer() (task string) {
	task = w.lose()
	w.intercept(http.MethodPost, "/webhooks", func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		w.proxy.Intercept(nil)
		api.ServeHTTP(httptest.NewRecorder(), r)
		out.WriteHeader(http.StatusBadGateway)
	})
	w.Look(watchers.Options{Repair: true})
	return task
}

func TestWorkingHookWhoseSecretWasLostIsReplacedOnlyOnRequest(t *testing.T) {
	w := newWorld(t, setting{})
	task := w.loseAnswer()
	made := w.only()
	w.Pass(time.Hour)
	w.Look(watchers.Options{Repair: true})
	enginetest.Equal(t, "hook", w.only().GID, made.GID)
	enginetest.Contains(t, w.OpenProblems(), "never reached hookmedic", "repair --force")
	w.Repair(watchers.Options{Force: true})
	enginetest.Equal(t, "handshakes", w.receiver.Handshakes(), 3)
	enginetest.Equal(t, "arrivals", w.arrivals(), task+"*")
}

func TestLostSecretCanBeCopiedFromTheReceiver(t *testing.T) {
	w := newWorld(t, setting{})
	task := w.loseAnswer()
	w.hook = w.only()
	w.restart("token: "+stage.Token+",", "", w.receiver.URL)
	w.Watch(30 * time.Minute)
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
	enginetest.Equal(t, "arrivals and problems", w.arrivals()+w.OpenProblems(), task+"*")
}

func TestFailingHookWhoseSecretWasLostIsMadeAgain(t *testing.T) {
	w := newWorld(t, setting{policy: fake.Ignore})
	task := w.loseAnswer()
	w.Watch(10 * time.Minute)
	enginetest.Equal(t, "handshakes", w.receiver.Handshakes(), 3)
	enginetest.Equal(t, "arrivals", w.arrivals(), task+"*")
	enginetest.Contains(t, w.OpenProblems(), "hookmedic secret show")
}

func TestHookThatTheAppHasJustMadeIsLeftAlone(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	w.asana.Remove(w.receiver.URL)
	w.intercept(http.MethodPost, "/webhooks", func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		w.asana.Subscribe(stage.Token, fake.ProjectID, w.receiver.URL)
		api.ServeHTTP(out, r)
	})
	w.Repair()
	made := w.only()
	w.Watch(30 * time.Minute)
	enginetest.Equal(t, "hook", w.only().GID, made.GID)
	enginetest.Equal(t, "handshakes", w.receiver.Handshakes(), 2)
}

func TestWrongWorkspaceIsNamedWhenAsanaFindsADuplicate(t *testing.T) {
	w := newWorld(t, setting{})
	w.Start(Type, fmt.Sprintf("sources: [{name: work, provider: asana, api_url: %q, workspace: 99, token: %s, hooks: [{url: %q, resource: %s}]}]",
		w.asana.URL, stage.Token, w.receiver.URL, fake.ProjectID))
	w.Look(watchers.Options{Repair: true, Create: true})
	enginetest.Contains(t, w.OpenProblems(), "already has a hook", "not in workspace 99")
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
}

func TestChangedFiltersArePutBackInPlace(t *testing.T) {
	w := newWorld(t, setting{hook: "filters: [],"})
	w.Repair()
	w.asana.Alter(w.receiver.URL, func(h *fake.Hook) { h.Filters = newTasks })
	w.Repair()
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
	enginetest.Equal(t, "filters", len(w.only().Filters), 0)
}

func TestOldURLIsDeletedOnlyOnceTheNewOneWorks(t *testing.T) {
	w := newWorld(t, setting{filters: newTasks, policy: fake.Refuse, hook: "name: tasks,"})
	w.Repair()
	moved := w.receiver.URL + "/moved"
	w.restart("token: "+stage.Token+",", "name: tasks,", moved)
	w.Repair()
	enginetest.Equal(t, "hook after a refused handshake", w.only().GID, w.hook.GID)

	w.receiver.InstallSecret("")
	w.Repair(watchers.Options{Force: true})
	enginetest.Equal(t, "old hooks", len(w.asana.Hooks(w.receiver.URL)), 0)
	enginetest.Equal(t, "filters", fmt.Sprint(w.asana.Hooks(moved)[0].Filters), fmt.Sprint(newTasks))
}

func TestOldHookThatCannotBeDeletedIsReportedUntilItIsGone(t *testing.T) {
	w := newWorld(t, setting{hook: "name: tasks,"})
	w.Repair()
	w.restart("token: "+stage.Token+",", "name: tasks,", w.receiver.URL+"/moved")
	w.intercept(http.MethodDelete, w.hook.GID, func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		stage.Reply(out, http.StatusForbidden, map[string]any{"errors": []any{map[string]any{"message": "The token may not delete hooks."}}})
	})
	w.Repair()
	enginetest.Contains(t, w.OpenProblems(), "is still delivering to", w.hook.GID)
	w.Watch(20 * time.Minute)
	enginetest.Contains(t, w.OpenProblems(), "is still delivering to")

	w.asana.Remove(w.receiver.URL)
	w.Watch(20 * time.Minute)
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestInactiveHookIsReplacedOnlyIfASecondReadAgrees(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	setInactive := func(inactive bool) { w.asana.Alter(w.receiver.URL, func(h *fake.Hook) { h.Inactive = inactive }) }
	setInactive(true)
	w.Pass(time.Hour)
	w.intercept(http.MethodGet, "/webhooks/"+w.hook.GID, func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		setInactive(false)
		api.ServeHTTP(out, r)
	})
	w.Repair()
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)

	w.proxy.Intercept(nil)
	setInactive(true)
	w.Pass(2 * time.Hour)
	w.look()
	w.Pass(time.Minute)
	task := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Minute)
	w.Repair()
	enginetest.Equal(t, "inactive", w.only().Inactive, false)
	enginetest.Equal(t, "arrivals", w.arrivals(), task+"*")
}

func TestHookWithoutHeartbeatIsOnlyWarnedOf(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	w.asana.Alter(w.receiver.URL, func(h *fake.Hook) { h.Silent = true })
	w.Pass(10 * time.Hour)
	w.Watch(20 * time.Minute)
	enginetest.Contains(t, w.OpenProblems(), "heartbeat")
	enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
}

func TestOtherCredentialsCreateNothing(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{
		"another user": "token: " + fake.OtherUserToken, "another personal token": "token: " + fake.SecondToken, "an app": stage.OAuthKeys,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setting{})
			w.Repair()
			w.restart(keys+",", "", w.receiver.URL)
			w.Repair()
			enginetest.Equal(t, "hook", w.only().GID, w.hook.GID)
			enginetest.Contains(t, w.OpenProblems(), "only to the user and app that made it")
		})
	}
}

func TestRotatedAccessTokenKeepsItsIdentity(t *testing.T) {
	w := newWorld(t, setting{})
	file := filepath.Join(t.TempDir(), "token")
	w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		r.Header.Set("Authorization", "Bearer "+stage.Token)
		api.ServeHTTP(out, r)
	})
	for i, token := range []string{"head.first.signature", "head.second.signature"} {
		if w.OK(os.WriteFile(file, []byte(token), 0o600)); i == 0 {
			w.restart(fmt.Sprintf("token: {file: %q},", file), "", w.receiver.URL)
		}
		listing, err := w.source().List(w.Context(), nil)
		w.OK(err)
		enginetest.Equal(t, "identity", listing.Identity, "user "+fake.UserID)
	}
}

func TestAppWithWebhookScopesAloneIsWatchedAndItsLossIsTold(t *testing.T) {
	w := newWorld(t, setting{})
	for _, scope := range []string{"users", "events", "tasks", "stories"} {
		w.asana.Forbid(scope, true)
	}
	w.lose()
	w.Repair()
	w.settle()
	w.only()
	enginetest.Equal(t, "gap", w.Gap().Status, "not recovered")
}

func TestOutageThatOutlastsTheSyncTokenIsPartlyRecovered(t *testing.T) {
	w := newWorld(t, setting{filters: newTasks})
	first := w.lose()
	w.look()
	w.Pass(time.Hour)
	second := w.asana.AddTask(fake.ProjectID)
	w.asana.ExpireSyncTokens()
	w.Pass(time.Hour)
	w.Repair()
	w.settle()
	enginetest.Equal(t, "arrivals", w.arrivals(), first+"* "+second+"*")
	enginetest.Equal(t, "gap", w.Gap().Status, "partly recovered")
}

func TestHookLostRightAfterTheFirstCheckIsFullyRecovered(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	w.asana.Remove(w.receiver.URL)
	w.look()
	w.Pass(time.Minute)
	task := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Minute)
	w.Repair()
	w.settle()
	enginetest.Equal(t, "arrivals", w.arrivals(), task+"*")
	enginetest.Equal(t, "gap", w.Gap().Status, "recovered")
}

func TestHealthyCheckCostsTwoRequests(t *testing.T) {
	w := newWorld(t, setting{})
	w.Repair()
	before := w.proxy.Requests()
	w.Repair()
	enginetest.Equal(t, "requests", w.proxy.Requests()-before, 2)
}

func TestListingIsWholeOrAnError(t *testing.T) {
	w := newWorld(t, setting{})
	w.asana.Crowd(stage.Token, 120)
	listing, err := w.source().List(w.Context(), nil)
	w.OK(err)
	enginetest.Equal(t, "hooks", len(listing.Live), 121)

	w.intercept(http.MethodGet, "/webhooks", func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.URL.Query().Has("offset") {
			w.Pass(time.Hour)
		}
		api.ServeHTTP(out, r)
	})
	_, err = w.source().List(w.Context(), nil)
	enginetest.Contains(t, fmt.Sprint(err), "page 2", "expired")
	enginetest.Equal(t, "taken for a refusal", refused(err), false)
}

func TestHookThatTheAppReplacedBetweenChecksHasItsGapSearched(t *testing.T) {
	w := newWorld(t, setting{hook: "duplicates: ok,"})
	w.Repair()
	w.Pass(time.Hour)
	w.asana.Remove(w.receiver.URL)
	missed := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Hour)
	w.hook = w.asana.Subscribe(stage.Token, fake.ProjectID, w.receiver.URL)
	w.asana.Alter(w.receiver.URL, func(h *fake.Hook) { h.CreatedAt = w.Clock.Now() })
	w.restart("token: "+stage.Token+",", "duplicates: ok,", w.receiver.URL)
	w.Pass(time.Hour)
	live := w.asana.AddTask(fake.ProjectID)
	w.Repair()
	enginetest.Equal(t, "arrivals", w.arrivals(), live+" "+missed+"*")
}

func TestEventsThatNarrowedFiltersLeftOutAreRecovered(t *testing.T) {
	w := newWorld(t, setting{hook: "filters: [],"})
	task := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Hour)
	w.Repair()
	w.asana.Alter(w.receiver.URL, func(h *fake.Hook) { h.Filters = newTasks })
	w.Pass(time.Minute)
	w.asana.Edit(task, "tags")
	w.Pass(time.Hour)
	live := w.asana.AddTask(fake.ProjectID)
	w.Repair()
	enginetest.Equal(t, "arrivals", w.arrivals(), task+" "+live+" "+task+"*")
}

func TestEventThatWasOnItsWayWhenTheHookWasMadeIsNotSentTwice(t *testing.T) {
	w := newWorld(t, setting{filters: newTasks})
	missed := w.lose()
	w.look()
	w.Pass(time.Minute)
	w.asana.Lag(5 * time.Minute)
	slow := w.asana.AddTask(fake.ProjectID)
	w.Pass(time.Minute)
	w.Repair()
	w.settle()
	enginetest.Equal(t, "arrivals", w.arrivals(), missed+"* "+slow)
	enginetest.Equal(t, "held", w.Gap().Held, 1)
}

func TestQueueOfAFailingHookFollowsItToANewURL(t *testing.T) {
	w := newWorld(t, setting{hook: "name: tasks,"})
	w.Repair()
	w.Pass(time.Hour)
	old := w.receiver
	defer old.Close()
	old.Fail(http.StatusInternalServerError)
	queued := w.asana.AddTask(fake.ProjectID)
	w.Watch(time.Hour)
	w.receiver = fake.StartReceiver(fake.Overwrite)
	w.restart("token: "+stage.Token+",", "name: tasks,", w.receiver.URL)
	w.Watch(30 * time.Minute)
	enginetest.Equal(t, "arrivals and problems", w.arrivals()+w.OpenProblems(), queued+"*")
}

// share adds a second source of the workspace, whose own app has a hook on the same resource.
func (w *world) share(keys string) {
	w.Helper()
	other := fake.StartReceiver(fake.Overwrite)
	w.Cleanup(other.Close)
	source := func(keys string, hook fake.Hook) string {
		return fmt.Sprintf("{%s provider: asana, api_url: %q, workspace: %s, rate_limit: 6000000, hooks: [{url: %q, resource: %s, secret: %s}]}",
			keys, w.proxy.URL, fake.WorkspaceID, hook.Target, hook.Resource, hook.Secret)
	}
	w.Start(Type, "sources: ["+source("name: work, token: "+stage.Token+",", w.hook)+", "+
		source(keys+" name: other, token: "+fake.SecondToken+",", w.asana.Subscribe(fake.SecondToken, w.hook.Resource, other.URL))+"]")
}

func TestSourcesOfOneWorkspaceLeaveEachOthersJournalsAlone(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{"another token": "", "no journal": "journal: false,"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setting{})
			w.share(keys)
			w.look()
			w.Pass(time.Minute)
			since, other := w.Clock.Now(), w.Catalog.Sources[1].API.(*source)
			task := w.asana.AddTask(fake.ProjectID)
			w.Pass(2 * time.Hour)
			_, err := other.Recover(w.Context(), provider.Search{ID: "other", Wants: []provider.Want{w.wantSince(since)}}, &collector{state: map[string][]byte{}})
			w.OK(err)
			// It has no unfinished gap that needs the past.
			w.OK(other.Observe(w.Context(), provider.Observation{KeepSince: w.Clock.Now().Add(-time.Hour)}))
			found := w.search(w.wantSince(since))
			enginetest.Equal(t, "events and losses", fmt.Sprint(found.summary(), found.losses), "exact task.added "+task+"[]")
		})
	}
}
