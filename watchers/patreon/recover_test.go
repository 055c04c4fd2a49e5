package patreon_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

var pledgeTriggers = []string{"members:pledge:create", "members:pledge:update", "members:pledge:delete"}

func TestEveryTriggerIsRebuiltWithTheSameIDEachTime(t *testing.T) {
	w := start(t, setup{pageSize: 3})
	w.join("idle", 500)
	free, raising, quitting, charged, noted, leaving := w.join("free", 0), w.join("raising", 500), w.join("quitting", 500), w.join("charged", 500), w.join("noted", 500), w.join("leaving", 0)
	w.publish("untouched")
	edited, deleted := w.publish("edited"), w.publish("deleted")
	since := w.snapshot()

	w.join("paying", 500)
	w.join("lurking", 0)
	w.campaign.Pledge(free, 300)
	w.campaign.Repledge(raising, 700)
	w.step()
	w.campaign.Repledge(raising, 900)
	w.campaign.Cancel(quitting)
	w.campaign.Charge(charged)
	w.campaign.Annotate(noted, "sent a map")
	w.campaign.Leave(leaving)
	w.publish("new")
	w.campaign.Retitle(edited, "again")
	w.campaign.DeletePost(deleted)
	until := w.step()

	first := w.between(since, until).want(
		"paying members:create", "paying members:pledge:create", "lurking members:create~",
		"free members:pledge:create", "free members:update~", "raising members:pledge:update", "raising members:update~",
		"quitting members:pledge:delete", "quitting members:update~", "charged members:update~", "noted members:update~", "leaving members:delete~",
		"new posts:publish", "edited posts:update~", "deleted posts:delete~")
	enginetest.Equal(t, "losses", first.lost(), "")

	w.step()
	w.campaign.Annotate(noted, "after the gap")
	w.campaign.Lapse(quitting)
	w.snapshot()
	w.restart("")
	enginetest.Equal(t, "ids", w.between(since, until).ids(), first.ids())
}

func TestHistoryNeedsNoSnapshotAndTheRestIsReportedLost(t *testing.T) {
	w := start(t, setup{})
	charged, quitting := w.join("charged", 500), w.join("quitting", 500)
	w.publish("old")
	since := w.step()
	w.join("paying", 500)
	w.join("lurking", 0)
	w.campaign.Charge(charged)
	w.campaign.Cancel(quitting)
	w.publish("new")
	until := w.step()
	w.join("late", 500)

	h := w.between(since, until).want("paying members:create", "paying members:pledge:create", "charged members:update",
		"quitting members:pledge:delete", "quitting members:update", "new posts:publish")
	enginetest.Contains(t, h.lost(), "joined for free", "removed members", "edits of posts", "there was none yet")
	again := w.between(since, until)
	enginetest.Equal(t, "ids", again.ids(), h.ids())
	enginetest.Contains(t, again.lost(), "those go back to")

	w.triggers = append([]string{"posts:publish"}, pledgeTriggers...)
	enginetest.Equal(t, "losses of dated triggers", w.between(since, until).lost(), "")
}

func TestEventKeepsItsIDWhenTheHistoryCatchesUp(t *testing.T) {
	w := start(t, setup{triggers: append([]string{"members:create"}, pledgeTriggers...)})
	raising, quitting := w.join("raising", 500), w.join("quitting", 500)
	since := w.snapshot()
	w.campaign.Repledge(raising, 900)
	w.campaign.Cancel(quitting)
	w.campaign.Lapse(quitting)
	w.join("paying", 500)
	until := w.step()

	w.campaign.SetQuirks(fake.Quirks{HiddenHistory: []string{"pledge_start", "pledge_upgrade", "pledge_delete"}})
	inferred := w.between(since, until).want("raising members:pledge:update~", "quitting members:pledge:delete~", "paying members:create~", "paying members:pledge:create")
	w.campaign.SetQuirks(fake.Quirks{})
	dated := w.between(since, until).want("raising members:pledge:update", "quitting members:pledge:delete", "paying members:create~", "paying members:pledge:create")
	enginetest.Equal(t, "ids", dated.ids(), inferred.ids())
}

func TestStatusThatFollowsACancellationIsNoSecondCancellation(t *testing.T) {
	w := start(t, setup{})
	quitting := w.join("quitting", 500)
	w.campaign.Cancel(quitting)
	since := w.snapshot()
	w.campaign.Lapse(quitting)
	w.since(since).want("quitting members:update~")
}

func TestPledgeFromBeforeTheGapIsLeftOutThoughTheSnapshotIsOlder(t *testing.T) {
	w := start(t, setup{triggers: append([]string{"members:create"}, pledgeTriggers...)})
	w.snapshot()
	w.join("before", 500)
	since := w.step()
	undecided := w.join("undecided", 0)
	until := w.step()
	w.campaign.Pledge(undecided, 500)
	w.between(since, until).want("undecided members:create~")
}

func TestLateEventNamesTheOneThatUndoesIt(t *testing.T) {
	w := start(t, setup{triggers: pledgeTriggers})
	since := w.snapshot()
	wavering := w.join("wavering", 500)
	w.step()
	w.campaign.Cancel(wavering)
	w.step()
	w.campaign.Pledge(wavering, 300)
	events := w.since(since).want("wavering members:pledge:create", "wavering members:pledge:delete", "wavering members:pledge:create").events
	enginetest.Equal(t, "undone by", [3]string{events[0].UndoneBy, events[1].UndoneBy, events[2].UndoneBy}, [3]string{events[1].ID, events[2].ID, ""})
	enginetest.Equal(t, "the two pledges share an id", events[0].ID == events[2].ID, false)
}

func TestMemberWhoReturnsIsCreatedAnew(t *testing.T) {
	w := start(t, setup{})
	since := w.snapshot()
	restless := w.join("restless", 0)
	w.snapshot()
	w.campaign.Leave(restless)
	w.snapshot()
	w.campaign.Rejoin(restless)
	events := w.since(since).want("restless members:create~", "restless members:delete~", "restless members:create~").events
	enginetest.Equal(t, "the two creations share an id", events[0].ID == events[2].ID, false)
}

func TestBackdatedPostIsFoundAndOneThatIsScheduledWaits(t *testing.T) {
	w := start(t, setup{})
	since := w.snapshot()
	w.name("backdated", w.campaign.PublishDated("backdated", since.Add(-day)))
	w.name("scheduled", w.campaign.PublishDated("scheduled", since.Add(day)))
	backdated := w.since(since).want("backdated posts:publish~").ids()
	enginetest.Equal(t, "ids", w.between(since.Add(-2*day), w.step()).want("backdated posts:publish").ids(), backdated)
	since = w.step()
	w.Pass(2 * day)
	w.since(since).want("scheduled posts:publish")
}

func TestEachBodyHasItsOwnIncludesAndNoNeedlessEscapes(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	since := w.step()
	w.join("small", 300)
	large := w.join("large", 900)
	w.campaign.AddAddress(large)
	w.campaign.Annotate(large, `<b>"naïve" & \ 😀</b>`)
	h := w.since(since)
	for name, want := range map[string]string{
		"small": `[["campaign","user","tier"],["56","40000000","7000300"]]`, "large": `[["campaign","user","tier","address"],["56","40000001","7000900","900001"]]`,
	} {
		body := h.event(name, "members:create").Message.Body
		enginetest.Equal(t, "included", gjson.GetBytes(body, "[included.#.type,included.#.id]").Raw, want)
		enginetest.Equal(t, "relationships", gjson.GetBytes(body, "data.relationships.@keys").Raw, `["address","campaign","currently_entitled_tiers","user"]`)
	}
	enginetest.Contains(t, string(h.event("large", "members:create").Message.Body), `"note":"<b>\"naïve\" & \\ 😀</b>"`)
}

func TestDeletionTakesACompleteListingAndTheAPIsOwn404(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:delete"}, pageSize: 2})
	w.campaign.Enrol(200, w.Clock.Now())
	skipped, leaving := w.join("skipped", 0), w.join("leaving", 0)
	since := w.snapshot()
	w.campaign.Leave(leaving)
	w.campaign.SetQuirks(fake.Quirks{Unlisted: []string{skipped}})

	for _, broken := range []struct {
		part   string
		status int
		body   string
	}{
		{"/members?", http.StatusOK, `{}`},
		{"cursor", http.StatusNotFound, `{"errors":[{"status":"404"}]}`},
		{"/members/", http.StatusNotFound, `<html>Not found</html>`},
		{"/members/", http.StatusNotFound, `{"message":"no route"}`},
	} {
		w.answer(broken.part, broken.status, broken.body)
		if h, err := w.try(provider.Want{}); err == nil || len(h.events) > 0 {
			t.Fatalf("%+v gave %d events and the error %v", broken, len(h.events), err)
		}
	}
	w.answer("/members/"+leaving, http.StatusForbidden, `{"errors":[{"status":"403"}]}`)
	enginetest.Contains(t, w.since(since).want().lost(), "the possible removal of 1 member")

	w.proxy.Intercept(nil)
	body := w.since(since).want("leaving members:delete~").events[0].Message.Body
	enginetest.Equal(t, "body", gjson.GetBytes(body, "[data.id,data.attributes.email,data.relationships.user.data.id,included.#.type]").Raw,
		`["`+leaving+`","member201@example.com","40000201",["campaign","user"]]`)
}

func TestStaleCursorStartsTheListingAgain(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}, pageSize: 1})
	since := w.step()
	w.join("a", 500)
	w.join("b", 500)
	w.campaign.SetQuirks(fake.Quirks{StaleCursors: 2})
	w.since(since).want("a members:create", "b members:create")

	w.campaign.SetQuirks(fake.Quirks{StaleCursors: 100})
	_, err := w.try(provider.Want{})
	enginetest.Contains(t, err.Error(), "went stale")
}

func TestSnapshotThatIsCutShortInventsNothing(t *testing.T) {
	w := start(t, setup{pageSize: 1})
	first := w.join("first", 0)
	w.join("second", 0)
	cutShort := func() {
		w.answer("cursor", http.StatusOK, `{"data":[`)
		w.Pass(time.Hour)
		enginetest.Contains(t, w.observe(provider.Observation{}).Error(), "cut short")
		w.proxy.Intercept(nil)
	}
	since := w.step()
	cutShort()
	w.snapshot()
	w.campaign.Annotate(first, "kept")
	cutShort()
	w.since(since).want("first members:update~")
}

func TestPageThatWasOvertakenDoesNotTurnARecordBack(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:update"}})
	noted := w.join("noted", 0)
	since := w.snapshot()
	var quicker *harvest
	w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
		old := httptest.NewRecorder()
		api.ServeHTTP(old, r)
		w.proxy.Intercept(nil)
		w.campaign.Annotate(noted, "newer")
		quicker, _ = w.try(provider.Want{})
		_, _ = old.Body.WriteTo(out)
	})
	slower := w.since(since).want("noted members:update~")
	enginetest.Equal(t, "ids", slower.ids(), quicker.ids())
	enginetest.Contains(t, string(slower.events[0].Message.Body), "newer")
}

func TestMissingScopesDegradeWithALoss(t *testing.T) {
	w := start(t, setup{})
	w.campaign.AddAddress(w.join("idle", 500))
	since := w.snapshot()
	w.join("paying", 500)
	w.campaign.SetQuirks(fake.Quirks{Denied: []string{"campaigns.members[email]", "campaigns.members.address", "campaigns.posts"}, Retired: []string{"is_follower"}})

	h := w.since(since).want("paying members:create", "paying members:pledge:create")
	enginetest.Equal(t, "losses", len(h.losses), 3)
	enginetest.Contains(t, h.lost(), "campaigns.members[email]", "campaigns.members.address", "the events of posts: the token lacks the scope campaigns.posts")
	enginetest.Equal(t, "body", gjson.GetBytes(h.events[0].Message.Body, "[data.attributes.email,data.attributes.full_name,included.1.attributes.first_name]").Raw, `["Member 1","Member"]`)

	w.Pass(time.Hour)
	enginetest.Contains(t, w.observe(provider.Observation{}).Error(), "give the token the scope campaigns.posts")
	enginetest.Equal(t, "requests of the next check", w.requests(func() {
		enginetest.Contains(t, w.observe(provider.Observation{}).Error(), "campaigns.posts")
	}), 0)

	w.campaign.SetQuirks(fake.Quirks{})
	enginetest.Equal(t, "losses", w.since(since).want("paying members:create", "paying members:pledge:create").lost(), "")
}

func TestExpiredTokenFailsTheSearchInsteadOfLosingItsEvents(t *testing.T) {
	w := start(t, setup{})
	w.campaign.Tokens.Expire()
	_, err := w.try(provider.Want{})
	class, _ := provider.Classify(err)
	enginetest.Equal(t, "class", class, provider.Unauthorised)
}

func TestSnapshotsFollowTheirIntervalAndNewGaps(t *testing.T) {
	w := start(t, setup{keys: plainKeys + ", snapshots: 6h", triggers: []string{"members:create"}})
	cost := func(gapOpenedAt time.Time) int {
		return w.requests(func() {
			w.OK(w.observe(provider.Observation{Subscriptions: []provider.Observed{{Subscription: provider.Subscription{Events: w.triggers}, GapOpenedAt: gapOpenedAt}}}))
		})
	}
	enginetest.Equal(t, "first", cost(time.Time{}), 1)
	w.Pass(5 * time.Hour)
	enginetest.Equal(t, "too soon", cost(time.Time{}), 0)
	opened := w.step()
	enginetest.Equal(t, "new gap", cost(opened), 1)
	enginetest.Equal(t, "same gap", cost(opened), 0)
	w.Pass(6 * time.Hour)
	enginetest.Equal(t, "due", cost(time.Time{}), 1)
}

func TestSnapshotsHoldNoMoreThanTheHooksNeed(t *testing.T) {
	w := start(t, setup{})
	member := w.join("member", 0)
	w.join("paying", 500)
	w.campaign.AddAddress(member)
	w.campaign.Annotate(member, "a private note")
	w.publish("post")
	holds := func(want string, secrets ...string) {
		t.Helper()
		w.snapshot()
		stored := w.remembered()
		enginetest.Contains(t, stored, want)
		for _, secret := range secrets {
			enginetest.Equal(t, "holds "+secret, strings.Contains(stored, secret), false)
		}
	}
	holds("member0@example.com", "private note", "Example Street", "members only", "thumb", "member1@", "Member 1")

	w.triggers = []string{"members:create"}
	w.restart("")
	holds(`"m":`, "member0@", "Member 0", "40000000")

	w.restart(plainKeys + ", snapshots: off")
	enginetest.Equal(t, "requests", w.requests(func() { holds("", `"m":`) }), 0)
	since := w.step()
	w.join("paying", 500)
	enginetest.Contains(t, w.since(since).want("paying members:create").lost(), "those are off")
}

func TestOldChangesAreForgottenAndTheLossIsTold(t *testing.T) {
	w := start(t, setup{})
	leaving := w.join("leaving", 0)
	since := w.snapshot()
	w.campaign.Leave(leaving)
	keepSince := w.snapshot()
	w.join("lurking", 0)
	w.snapshot()
	w.Pass(2 * day)
	w.OK(w.observe(provider.Observation{KeepSince: keepSince}))
	enginetest.Equal(t, "holds the removed member", strings.Contains(w.remembered(), "member0@"), false)
	enginetest.Contains(t, w.since(since).want("lurking members:create~").lost(), "removed members")
	enginetest.Equal(t, "losses", w.since(keepSince).lost(), "")
}

func TestFlushedWindowOfALargeCampaignCostsNoRequest(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}, pageSize: 2})
	w.campaign.Enrol(20, w.Clock.Now())
	since := w.snapshot()
	w.join("paying", 500)
	w.snapshot()
	enginetest.Equal(t, "requests", w.requests(func() {
		h, err := w.try(provider.Want{Window: window.Window{Since: since}, Flushed: true})
		w.OK(err)
		h.want("paying members:create")
	}), 0)
}

func (w *world) changed(since time.Time) (changed map[string]time.Time, requests int) {
	w.Helper()
	requests = w.requests(func() {
		var err error
		changed, err = w.api().(provider.Tracker).Changed(w.Context(), since)
		w.OK(err)
	})
	return changed, requests
}

func TestFewWaitingBodiesAreTrackedOneByOne(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create", "members:delete"}, pageSize: 2})
	w.campaign.Enrol(20, w.Clock.Now())
	since := w.snapshot()
	paying := w.join("paying", 500)
	built := w.since(since).events[0]
	changed, requests := w.changed(since)
	enginetest.Equal(t, "changes and requests", [2]int{len(changed), requests}, [2]int{0, 1})

	w.campaign.Annotate(paying, "since")
	changed, _ = w.changed(since)
	h, err := w.try(provider.Want{}, paying)
	w.OK(err)
	rebuilt := h.want("paying members:create").events[0]
	if rebuilt.ID != built.ID || !rebuilt.Version.After(built.Version) || !rebuilt.Version.Equal(changed[paying]) {
		t.Fatalf("built at %v, changed at %v, rebuilt at %v", built.Version, changed[paying], rebuilt.Version)
	}

	w.campaign.Leave(paying)
	changed, _ = w.changed(since)
	h, err = w.try(provider.Want{}, paying)
	w.OK(err)
	enginetest.Equal(t, "changed again", changed[paying].After(rebuilt.Version), true)
	enginetest.Equal(t, "undone by", h.events[0].UndoneBy, h.event("paying", "members:delete").ID)
}

func TestManyWaitingBodiesAreTrackedNoMoreOftenThanTheRateAllows(t *testing.T) {
	w := start(t, setup{keys: "token: fake-personal-token, rate_limit: 600", triggers: []string{"members:create"}, pageSize: 1})
	since := w.step()
	w.campaign.Enrol(20, w.Clock.Now())
	w.since(since)
	w.campaign.Annotate(fake.MemberID(7), "since")
	_, requests := w.changed(since)
	enginetest.Equal(t, "requests at once", requests, 0)
	w.Pass(20 * time.Second)
	changed, requests := w.changed(w.Clock.Now())
	enginetest.Equal(t, "changes and requests later", [2]int{len(changed), requests}, [2]int{1, 20})
}
