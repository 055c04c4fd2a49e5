package patreon_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/patreon"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// These are about what the engine concludes at a provider that queues.

const look = 10 * time.Minute

func watchedPledges(t *testing.T) *world {
	t.Helper()
	w := start(t, setup{triggers: []string{"members:pledge:create"}})
	w.Watch(look)
	return w
}

// pledge has a member join between two checks.
func (w *world) pledge(name string) {
	w.step()
	w.join(name, 500)
	w.Watch(look)
}

// wantEnd lets the receiver work, and checks what it has an hour later. A * marks what came from us.
func (w *world) wantEnd(arrivals string, held int) {
	w.Helper()
	w.receiver.Fail(0)
	w.step()
	w.Repair()
	w.Watch(time.Hour)
	var got []string
	for _, receipt := range w.receiver.Receipts() {
		got = append(got, w.names[receipt.ID]+map[bool]string{true: "*"}[receipt.Recovered])
	}
	slices.Sort(got)
	enginetest.Equal(w, "arrivals", strings.Join(got, " "), arrivals)
	enginetest.Equal(w, "held", len(w.Deliveries(delivery.Held)), held)
}

func TestQueueOfADeletedHookIsRecovered(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Fail(http.StatusServiceUnavailable)
	w.pledge("first")
	w.pledge("second")
	w.campaign.RemoveHooks(w.receiver.URL)
	w.Watch(look)
	// Nothing shows that the first was the one that failed.
	w.wantEnd("second*", 1)
}

func TestWhatIsQueuedWhileTheURLIsWrongIsLeftToTheFlush(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Fail(http.StatusServiceUnavailable)
	w.pledge("first")
	w.campaign.EditHooks(w.receiver.URL, func(h *fake.Hook) { h.Paused, h.URL = true, h.URL+"/other" })
	w.Watch(look)
	w.pledge("second")
	w.wantEnd("first second", 2)
}

func TestReceiverThatWasMovedAtTheProviderFirstGetsNothingTwice(t *testing.T) {
	w := watchedPledges(t)
	old := w.receiver
	defer old.Close()
	w.receiver = fake.StartReceiver(true)
	w.receiver.InstallSecret(w.campaign.Hooks(old.URL)[0].Secret)
	w.campaign.EditHooks(old.URL, func(h *fake.Hook) { h.URL = w.receiver.URL })
	old.Fail(http.StatusServiceUnavailable)
	w.Watch(look)
	w.pledge("moved")
	w.restart("")
	w.wantEnd("moved", 1)
}

func TestGapOutlastsAHookThatWasRecreatedWithTheWrongEvents(t *testing.T) {
	w := watchedPledges(t)
	w.campaign.RemoveHooks(w.receiver.URL)
	w.Look(watchers.Options{})
	w.receiver.InstallSecret(w.campaign.AddHook(fake.Hook{URL: w.receiver.URL, Triggers: []string{"posts:publish"}}).Secret)
	w.step()
	w.Look(watchers.Options{})
	w.step()
	w.join("left out", 500)
	w.wantEnd("", 1)
}

func TestOutageThatOnlyTheProbeSawIsNotConfirmedByADeletion(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Answer(func(r *http.Request) int {
		return map[string]int{http.MethodHead: http.StatusServiceUnavailable}[r.Method]
	})
	w.Watch(2 * look)
	w.pledge("arrived")
	w.campaign.RemoveHooks(w.receiver.URL)
	w.Watch(look)
	w.wantEnd("arrived", 1)
}

func TestQueueThatWasPartlyFlushedIsNotSentAgain(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Fail(http.StatusServiceUnavailable)
	for _, name := range []string{"a", "b", "poison"} {
		w.pledge(name)
	}
	var posts atomic.Int64
	w.receiver.Answer(func(r *http.Request) int {
		if r.Method == http.MethodPost && posts.Add(1) > 2 {
			return http.StatusInternalServerError
		}
		return 0
	})
	w.Watch(look)
	w.campaign.RemoveHooks(w.receiver.URL)
	w.wantEnd("a b", 3)
}

func TestBackfillHoldsWhatIsStillQueuedAndSendsWhatWasFlushed(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Fail(http.StatusServiceUnavailable)
	w.pledge("queued")
	enginetest.Equal(t, "held", w.Backfill(enginetest.Typed{Since: time.Hour})[0].Held, 1)
	w.Operate(delivery.Discard, delivery.Filter{})
	w.pledge("flushed")
	w.wantEnd("flushed queued", 0)
	enginetest.Equal(t, "status", w.AllGaps()[0].Status, "flushed")
	w.Backfill(enginetest.Typed{Since: day})
	w.wantEnd("flushed flushed* queued", 0)
}

func TestHookThatIsNoLongerManagedIsNotReportedAsFlushed(t *testing.T) {
	w := watchedPledges(t)
	w.receiver.Fail(http.StatusInternalServerError)
	w.pledge("queued")
	w.Start(patreon.Type, "sources: ["+strings.Replace(w.source("fans", "", w.triggers), "events:", "managed: false, secret: theirs, events:", 1)+"]")
	w.Watch(time.Hour)
	enginetest.Equal(t, "left to the provider's retries", w.Gap().Deferred, 1)
	enginetest.Equal(t, "status", w.Gap().Status, "settling")
}

func TestDryRunCountsWhatTheRepairWouldSend(t *testing.T) {
	w := watchedPledges(t)
	w.lose()
	w.join("missed", 500)
	w.step()
	drafts := engine.RepairDrafts(w.Check(t.Context(), watchers.Options{Repair: true, DryRun: true})[0], w.Clock.Now())
	w.OK(w.Backfiller.Preview(t.Context(), drafts, nil, nil))
	enginetest.Equal(t, "preview", drafts[0].Account, gap.Account{Found: 1, Pending: 1})
	w.wantEnd("missed*", 0)
}
