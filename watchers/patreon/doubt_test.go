package patreon_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// These are about events that Patreon may never have sent.

// doubting compares the events that carry a doubt.
func (h *harvest) doubting(lines ...string) *harvest {
	h.Helper()
	var got []string
	for _, event := range h.events {
		if event.Doubt != "" {
			got = append(got, h.names[event.Record]+" "+event.Name)
		}
	}
	enginetest.Equal(h, "doubted events", byRecord(got), byRecord(lines))
	return h
}

func TestRemovalOfAMemberWhoHasPaidIsDoubted(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:delete"}})
	free, paying := w.join("free", 0), w.join("paying", 500)
	since := w.snapshot()
	w.campaign.Leave(free)
	w.campaign.Leave(paying)
	w.since(since).want("free members:delete~", "paying members:delete~").doubting("paying members:delete")
}

func TestGiftIsNotTakenForAPledge(t *testing.T) {
	w := start(t, setup{triggers: pledgeTriggers})
	listed, unlisted := w.join("listed", 0), w.join("unlisted", 0)
	since := w.snapshot()
	w.campaign.Gift(listed)
	w.since(since).doubting("listed members:pledge:create")

	since = w.step()
	w.campaign.SetQuirks(fake.Quirks{HiddenHistory: []string{"pledge_start"}})
	w.campaign.Gift(unlisted)
	w.campaign.Lapse(listed)
	w.since(since).doubting("listed members:pledge:delete", "unlisted members:pledge:create")
}

func TestCancellationsAreReportedLostWithoutTheHistory(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:pledge:delete"}})
	w.campaign.SetQuirks(fake.Quirks{Retired: []string{"pledge_history"}})
	earlier, missed := w.join("earlier", 500), w.join("missed", 500)
	w.campaign.Cancel(earlier)
	since := w.snapshot()
	w.campaign.Lapse(earlier)
	w.campaign.Cancel(missed)
	h := w.since(since).want("earlier members:pledge:delete~")
	enginetest.Contains(t, h.lost(), "cancellations", "pledge history")
	h.doubting("earlier members:pledge:delete")
}

func TestPledgeKeepsItsIDWhenAnOlderOneTurnsUpInTheHistory(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:pledge:create"}})
	returning := w.join("returning", 500)
	w.campaign.Cancel(returning)
	w.Pass(day)
	since := w.step()
	w.campaign.Pledge(returning, 500)
	w.campaign.SetQuirks(fake.Quirks{Retired: []string{"pledge_history"}})
	inferred := w.since(since).want("returning members:pledge:create").ids()
	w.campaign.SetQuirks(fake.Quirks{})
	enginetest.Equal(t, "ids", w.since(since).ids(), inferred)
}

func TestShortListingIsALossAndImpliesNoRemoval(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create", "members:delete"}})
	leaving := w.join("leaving", 0)
	since := w.snapshot()
	w.campaign.Leave(leaving)
	w.join("paying", 500)
	w.campaign.SetQuirks(fake.Quirks{Unlisted: []string{w.join("skipped", 500)}})
	enginetest.Contains(t, w.since(since).want("paying members:create").lost(), "1 member, and any removal", "hookmedic backfill --since")

	w.answer("/members?", http.StatusOK, `{"data":[],"meta":{"pagination":{"total":2}}}`)
	enginetest.Equal(t, "requests for an empty listing", w.requests(func() { enginetest.Contains(t, w.since(since).want().lost(), "2 members") }), 1)

	w.proxy.Intercept(nil)
	w.campaign.SetQuirks(fake.Quirks{})
	h := w.since(since).want("paying members:create", "skipped members:create", "leaving members:delete~").doubting("leaving members:delete")
	enginetest.Equal(t, "losses", h.lost(), "")
}

func TestRecordThatASnapshotSkippedIsNotTakenForNew(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create", "posts:publish"}})
	w.campaign.Enrol(400, w.Clock.Now())
	w.campaign.SetQuirks(fake.Quirks{Unlisted: []string{w.join("free", 0), w.join("paying", 500), w.publish("post")}})
	since := w.snapshot()
	w.campaign.SetQuirks(fake.Quirks{HiddenHistory: []string{"pledge_start"}})
	w.since(since).want("free members:create~", "post posts:publish~").doubting("free members:create", "post posts:publish")

	since = w.step()
	w.join("new", 0)
	w.since(since).want("new members:create~").doubting()
}

func TestShortListingOfHooksIsAnErrorOnlyIfADeclaredOneIsAbsent(t *testing.T) {
	w := start(t, setup{})
	w.campaign.SetQuirks(fake.Quirks{Unlisted: []string{w.campaign.AddHook(fake.Hook{URL: w.receiver.URL + "/other", Triggers: w.triggers}).ID}})
	enginetest.Equal(t, "drift", w.drift(watchers.Options{}), watchers.StateOK)

	w.campaign.SetQuirks(fake.Quirks{Unlisted: []string{w.hook().ID}})
	enginetest.Contains(t, w.Look(watchers.Options{Repair: true}).Error, "1 of its 2")
	w.hook()
}

func TestFirstPledgeWithNoEarlierSnapshotIsADoubtfulCreationOnlyBesideItsPledge(t *testing.T) {
	w := start(t, setup{})
	free := w.join("free", 0)
	since := w.step()
	w.campaign.Pledge(free, 500)
	doubted := func(typed bool, triggers ...string) string {
		w.triggers = triggers
		h, err := w.try(provider.Want{Window: window.Window{Since: since, Until: w.step()}, Silent: true, Typed: typed})
		w.OK(err)
		var names []string
		for _, event := range h.events {
			if event.Name == "members:create" {
				names = append(names, fmt.Sprint(w.names[event.Record], " ", event.Doubt != ""))
			}
		}
		return strings.Join(names, ", ")
	}
	enginetest.Equal(t, "a typed window", doubted(true, "members:create", "members:pledge:create"), "free false")
	enginetest.Equal(t, "a hook without pledges", doubted(false, "members:create"), "free false")
	w.Pass(time.Minute)
	w.join("new", 500)
	enginetest.Equal(t, "a gap", doubted(false, "members:create", "members:pledge:create"), "free true, new false")
}
