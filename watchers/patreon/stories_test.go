package patreon_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/patreon"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// wantReceipts compares each record's deliveries in their order. A "*" marks one of ours.
func (w *world) wantReceipts(lines ...string) {
	w.Helper()
	var got []string
	for _, receipt := range w.receiver.Receipts() {
		got = append(got, w.names[receipt.ID]+" "+receipt.Trigger+map[bool]string{true: "*"}[receipt.Recovered])
	}
	enginetest.Equal(w, "receipts", byRecord(got), byRecord(lines))
}

func (w *world) drift(options watchers.Options) watchers.Drift {
	w.Helper()
	report := w.Look(options)
	enginetest.Equal(w, "error", report.Error, "")
	return watchers.Drift(report.Hooks[0].State)
}

func (w *world) hook() fake.Hook {
	w.Helper()
	hooks := w.campaign.Hooks(w.receiver.URL)
	enginetest.Equal(w, "hooks", len(hooks), 1)
	return hooks[0]
}

// lose deletes a hook that has been healthy, and lets a check notice.
func (w *world) lose() {
	w.Helper()
	w.Watch(10 * time.Minute)
	w.campaign.RemoveHooks(w.receiver.URL)
	w.step()
	enginetest.Equal(w, "drift", w.drift(watchers.Options{}), watchers.Missing)
	w.step()
}

func TestHealthyCheckCostsOneRequest(t *testing.T) {
	w := start(t, setup{})
	w.Repair()
	w.step()
	enginetest.Equal(t, "requests", w.requests(func() { w.Repair() }), 1)
}

func TestPausedHookIsFlushedAndNothingIsSentOnTop(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	original := w.hook()
	w.Watch(10 * time.Minute)
	w.receiver.Fail(http.StatusServiceUnavailable)
	w.step()
	w.join("first", 500)
	for range 7 {
		w.Pass(3 * day)
		w.campaign.Retry()
		w.Repair()
	}
	w.join("second", 0)
	enginetest.Equal(t, "paused while the receiver is down", w.hook().Paused, true)

	w.receiver.Fail(0)
	w.step()
	w.Repair()
	w.Watch(20 * time.Minute)
	w.wantReceipts("first members:create", "second members:create")
	enginetest.Equal(t, "the hook's secret", w.hook().Secret, original.Secret)
	enginetest.Equal(t, "counted", w.Gap().Flushed, 2)
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestQueueThatDoesNotDrainIsReportedAndKept(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	w.Repair()
	w.receiver.Fail(http.StatusInternalServerError)
	w.join("queued", 500)
	w.step()
	w.Repair()
	enginetest.Contains(t, w.OpenProblems(), "queue did not drain")
	w.receiver.Fail(0)
	w.Watch(time.Hour)
	w.wantReceipts("queued members:create")
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestMissingHookIsRecreatedAndItsEventsArriveOnce(t *testing.T) {
	w := start(t, setup{})
	quitting, leaving, post := w.join("quitting", 500), w.join("leaving", 0), w.publish("post")
	before := []string{"quitting members:create", "quitting members:pledge:create", "leaving members:create", "post posts:publish"}
	w.lose()
	w.join("paying", 500)
	w.join("lurking", 0)
	w.campaign.Cancel(quitting)
	w.campaign.Leave(leaving)
	w.campaign.Retitle(post, "again")
	w.step()
	w.Repair()
	enginetest.Contains(t, w.OpenProblems(), "does not tell the receiver", "hookmedic secret show")

	w.step()
	w.join("meanwhile", 0)
	w.Repair()
	w.receiver.InstallSecret(w.hook().Secret)
	w.Watch(time.Hour)
	w.wantReceipts(append(before, "paying members:create*", "paying members:pledge:create*", "lurking members:create*",
		"quitting members:pledge:delete*", "quitting members:update*", "leaving members:delete*", "post posts:update*", "meanwhile members:create")...)
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
	enginetest.Equal(t, "status", w.AllGaps()[0].Status, "recovered")
}

func TestChangeThatMayPrecedeTheLossIsHeld(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	w.Repair()
	w.step()
	w.join("delivered", 0)
	w.lose()
	w.Repair()
	w.wantReceipts("delivered members:create")
	enginetest.Equal(t, "held", len(w.Deliveries(delivery.Held)), 1)
}

func TestSnapshotBeforeTheRepairMayFailWithoutStoppingIt(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	w.lose()
	w.answer("/members", http.StatusNotFound, `{"errors":[{"status":"404"}]}`)
	w.Look(watchers.Options{Repair: true})
	w.hook()
	enginetest.Contains(t, w.Search().Error(), "list the members")
	enginetest.Equal(t, "unfinished", w.Gap().Unfinished, true)
}

func TestBodyThatWaitedForTheSecretIsCurrent(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:pledge:create"}})
	w.lose()
	w.receiver.InstallSecret("neither the old one nor the new")
	raising, quitting := w.join("raising", 500), w.join("quitting", 500)
	w.step()
	w.Look(watchers.Options{Repair: true})
	w.OK(w.Search())
	enginetest.Equal(t, "pending", len(w.Deliveries(delivery.Pending)), 2)

	w.Pass(time.Hour)
	w.campaign.Repledge(raising, 900)
	w.campaign.Cancel(quitting)
	w.receiver.InstallSecret(w.hook().Secret)
	w.Repair()
	w.wantReceipts("raising members:pledge:create*")
	enginetest.Contains(t, string(w.receiver.Receipts()[0].Body), `"will_pay_amount_cents":900`)
	enginetest.Equal(t, "hold", w.Deliveries(delivery.Held)[0].Hold, delivery.Cancelled)
}

func TestTypedWindowNeedsNoEarlierRun(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	w.campaign.Enrol(1, w.Clock.Now().Add(-2*day))
	w.campaign.Enrol(1, w.Clock.Now().Add(-time.Hour))
	w.name("missed", fake.MemberID(1))
	enginetest.Equal(t, "loss", w.Backfill(enginetest.Typed{Since: day})[0].Unrecoverable[0].What, "members who joined for free")
	w.Backfill(enginetest.Typed{Since: day})
	w.wantReceipts("missed members:create*")
}

func TestAnotherClientsTokenCreatesNothing(t *testing.T) {
	w := start(t, setup{})
	w.Repair()
	w.campaign.SetQuirks(fake.Quirks{Client: "another-client"})
	w.restart("token: " + w.anotherToken() + ", rate_limit: 1000000")
	enginetest.Equal(t, "drift", w.drift(watchers.Options{Repair: true}), watchers.Unseen)
	w.hook()
}

func TestRenewedTokenOfTheSameClientStillRepairs(t *testing.T) {
	w := start(t, setup{})
	w.Repair()
	w.restart("token: " + w.anotherToken() + ", rate_limit: 1000000")
	w.Repair()
	w.campaign.RemoveHooks(w.receiver.URL)
	w.Repair()
	w.hook()
}

func TestSingleUseRefreshTokenSurvivesRestartsAndRivals(t *testing.T) {
	const keys = stage.OAuthKeys + ", rate_limit: 1000000"
	w := start(t, setup{keys: keys})
	w.Repair()
	rival := w.api()
	w.restart(keys)
	enginetest.Equal(t, "drift after a restart", w.drift(watchers.Options{}), watchers.StateOK)
	enginetest.Equal(t, "refreshes", w.campaign.Tokens.Refreshes(), 1)

	w.Pass(32 * day)
	var both sync.WaitGroup
	for _, source := range []provider.Source{rival, w.api()} {
		both.Go(func() {
			if _, err := source.List(w.Context(), nil); err != nil {
				t.Error(err)
			}
		})
	}
	both.Wait()
	enginetest.Equal(t, "refreshes after a month", w.campaign.Tokens.Refreshes(), 2)

	w.campaign.Tokens.Expire()
	w.restart(keys)
	enginetest.Equal(t, "drift after an early expiry", w.drift(watchers.Options{}), watchers.StateOK)
	enginetest.Equal(t, "refreshes", w.campaign.Tokens.Refreshes(), 3)
}

func TestSourcesOfOneCampaignKeepEachOthersSnapshots(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:delete"}})
	other := strings.Replace(w.source("blog", "", []string{"posts:publish"}), w.receiver.URL, w.receiver.URL+"/blog", 1)
	w.Start(patreon.Type, "sources: ["+w.source("fans", "", w.triggers)+", "+other+"]")
	w.join("member", 0)
	w.Look(watchers.Options{})
	w.OK(w.Catalog.Sources[1].API.(provider.Observer).Observe(w.Context(), provider.Observation{}))
	enginetest.Contains(t, w.remembered(), "member0@example.com")
}

// anotherToken gets an access token as the user's own app would.
func (w *world) anotherToken() string {
	w.Helper()
	app := oauth2.Config{ClientID: stage.ClientID, ClientSecret: stage.ClientSecret,
		Endpoint: oauth2.Endpoint{TokenURL: w.campaign.URL + "/api/oauth2/token", AuthStyle: oauth2.AuthStyleInParams}}
	token, err := app.TokenSource(w.Context(), &oauth2.Token{RefreshToken: stage.RefreshToken}).Token()
	w.OK(err)
	return token.AccessToken
}
