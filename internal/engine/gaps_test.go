package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

func TestAfternoonOutageIsOneIncidentWithAnAccount(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.missed()
	w.pass(2 * day)
	beforeOutage := w.missed()
	w.repair()

	w.receiver.Fail(503)
	w.watch(20 * time.Minute)
	whileDown := w.missed()
	w.watch(4 * time.Hour)
	justBeforeRemoval := w.missed()
	lastListed := w.clock.Now()
	w.check(watchers.Options{})
	w.Shop.Unsubscribe(enum(create))
	w.watch(10 * time.Minute)
	whileGone := w.missed()
	w.receiver.Fail(0)
	w.repair()

	w.wantReceived(create, whileDown, justBeforeRemoval, whileGone)
	w.wantHeld(delivery.Unknown, beforeOutage)
	g := w.gap()
	equal(t, "account", g.Account, gap.Account{Found: 4, Delivered: 3, Held: 1})
	equal(t, "lookback", lastListed.Sub(g.Since.Time).Round(time.Minute), 28*time.Hour)

	var outage []string
	for _, heard := range w.alerts() {
		if heard.Data.ID == w.alerts()[0].Data.ID {
			outage = append(outage, heard.Type)
			if heard.Type == "incident.resolved" {
				contains(t, heard.Data.Problems[0].Outcome, "re-created", "Found 4 events: 3 delivered, 1 held")
			}
		}
	}
	equal(t, "messages", fmt.Sprint(outage), "[incident.opened incident.updated incident.resolved]")
	contains(t, w.openProblems(), "hookmedic deliveries release --gap 1")

	w.operate(delivery.Release, delivery.Filter{GapIDs: []int64{1}})
	w.pass(time.Hour)
	w.repair()
	w.wantReceived(create, beforeOutage, whileDown, justBeforeRemoval, whileGone)
	equal(t, "open problems", w.openProblems(), "")
	equal(t, "status", w.gap().Status, "recovered")
}

func TestOutageThatEndedBeforeTheRemovalProvesNothing(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.receiver.Fail(503)
	w.watch(20 * time.Minute)
	retriedInTime := w.missed()
	w.watch(10 * time.Minute)
	w.receiver.Fail(0)
	w.watch(time.Hour)
	w.Shop.Unsubscribe(enum(create))
	w.watch(10 * time.Minute)
	w.wantReceived(create)
	w.wantHeld(delivery.Unknown, retriedInTime)
}

func TestTimeInWhichNobodyLookedProvesNothing(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.receiver.Fail(503)
	w.watch(20 * time.Minute)
	w.pass(time.Hour)
	unobserved := w.missed()
	w.pass(time.Hour)
	w.Shop.Unsubscribe(enum(create))
	w.repair()
	w.receiver.Fail(0)
	w.watch(10 * time.Minute)
	w.wantHeld(delivery.Unknown, unobserved)
}

func TestProbeGapIsLeftToTheProviderUntilItsRetriesAreOver(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, updated}})
	w.repair()
	w.receiver.Fail(503)
	w.watch(20 * time.Minute)
	id := w.missed()
	w.receiver.Fail(0)
	w.watch(time.Hour)
	for _, g := range w.gaps() {
		equal(t, "status and account", fmt.Sprint(g.Cause, g.Status, g.Account), fmt.Sprint(gap.ReceiverDown, "settling", gap.Account{Found: 1, Deferred: 1}))
	}
	equal(t, "incidents", w.alerts()[0].Data.ID, w.alerts()[len(w.alerts())-1].Data.ID)
	equal(t, "deliveries", len(w.deliveries()), 0)

	w.pass(4 * time.Hour)
	w.repair()
	w.wantReceived(updated, id)
	w.wantReceived(create)
	w.wantHeld(delivery.Unknown, id)
}

func TestOneFailedProbeOpensNoGap(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.pass(time.Minute)
	w.receiver.Fail(503)
	equal(t, "receiver", w.repair().Hooks[0].Receiver, "down")
	w.receiver.Fail(0)
	w.repair()
	equal(t, "gaps and alerts", len(w.gaps())+len(w.alerts()), 0)
}

func TestHookReplacedBetweenChecksOpensAGap(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	between := w.missed()
	w.Shop.Subscribe(fake.Subscription{Topic: enum(create), URI: w.url})
	w.missed()
	w.repair()
	equal(t, "cause", w.gap().Cause, gap.Replaced)
	w.wantHeld(delivery.Unknown, between)
}

func TestSecondPassFindsWhatTheSearchIndexHid(t *testing.T) {
	w := newWorld(t, setup{shop: fake.Options{SearchLag: 20 * time.Minute}})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.check(watchers.Options{})
	late := w.missed()
	w.repair()
	equal(t, "status", w.gap().Status, "settling")
	w.wantReceived(create)
	w.watch(40 * time.Minute)
	w.wantReceived(create, late)
	equal(t, "status", w.gap().Status, "recovered")
}

func TestEventsFromBeforeTheFirstCheckAreHeldUntilAskedFor(t *testing.T) {
	w := newWorld(t, setup{topics: []string{updated}})
	early := w.order(10 * time.Hour)
	w.repair()
	w.Shop.Unsubscribe(enum(updated))
	w.repair()
	w.wantHeld(delivery.Early, early)

	w.backfill(typed{since: day})
	w.wantReceived(updated, early)
	equal(t, "open problems", w.openProblems(), "")
}

func TestIdempotentReceiverHasNothingHeld(t *testing.T) {
	w := newWorld(t, setup{hook: "duplicates: ok"})
	early := w.order(10 * time.Hour)
	w.repair()
	unknown := w.missed()
	w.Shop.Unsubscribe(enum(create))
	w.repair()
	w.wantReceived(create, early, unknown)
}

func TestTypedStartNeverNarrowsAGap(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	guessed, vouchedFrom, vouched := w.missed(), w.clock.Now(), w.missed()
	w.Shop.Unsubscribe(enum(create))
	w.repair(watchers.Options{Since: vouchedFrom})
	w.wantReceived(create, vouched)
	w.wantHeld(delivery.Unknown, guessed)

	w.repair(watchers.Options{Since: vouchedFrom.Add(-time.Hour)})
	w.wantReceived(create, guessed, vouched)
}

func TestTypedStartGoesOnlyToTheGapThatAskedForOne(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.pass(3 * day)
	arrived := w.order(2*day, fake.Pay)
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.topics = []string{create, paid}
	w.start()
	w.repair(watchers.Options{Since: w.clock.Now().Add(-3 * day)})
	w.wantReceived(paid, arrived)
	w.wantReceived(create)
}

func TestRehearsalShowsWhatTheRepairThenDoes(t *testing.T) {
	w := newWorld(t, setup{absent: true})
	rehearse := func(options watchers.Options) gap.Account {
		options.Repair, options.DryRun = true, true
		drafts := engine.RepairDrafts(w.check(options), w.clock.Now())
		w.ok(w.Backfiller.Preview(t.Context(), drafts, nil, nil))
		return drafts[0].Account
	}
	old := w.yesterday(2)
	w.repair(watchers.Options{Create: true})
	dated := watchers.Options{Since: w.clock.Now().Add(-2 * day)}
	equal(t, "an undated gap", rehearse(dated), gap.Account{Found: 2, Pending: 2})
	w.repair(dated)

	unknown := w.missed()
	w.Shop.Unsubscribe(enum(create))
	equal(t, "a missing hook", rehearse(watchers.Options{}), gap.Account{Found: 3, Received: 2, Held: 1})
	w.repair()
	w.wantReceived(create, old...)
	w.wantHeld(delivery.Unknown, unknown)
}

func TestHookSeenMissingDaysApartMayHaveLivedBetween(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.check(watchers.Options{})
	w.pass(3 * day)
	between := w.order(day)
	w.repair()
	w.wantHeld(delivery.Unknown, between)
}

func TestReceiverIsWatchedWhileTheProviderCannotBeAsked(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.ExpireTokens("unrelated")
	w.receiver.Fail(503)
	w.watch(20 * time.Minute)
	id := w.missed()
	w.watch(5 * time.Hour)
	w.receiver.Fail(0)
	w.check(watchers.Options{})
	w.Shop.ExpireTokens(fake.Token)
	w.repair()
	w.wantHeld(delivery.Unknown, id)
}

func TestHeldCreateIsNotReleasedAfterItsCancellation(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, cancelled}})
	w.repair()
	id := w.missed()
	w.Shop.Unsubscribe(enum(create))
	w.Shop.Unsubscribe(enum(cancelled))
	w.check(watchers.Options{})
	w.pass(time.Minute)
	w.change(id, 30*time.Second, fake.Cancel)
	w.repair()
	w.wantReceived(cancelled, id)
	w.wantHeld(delivery.Cancelled, id)
}

func TestInterruptedAgainDoesNotStartOver(t *testing.T) {
	w := newWorld(t, setup{})
	id := w.order(day)
	w.backfill(typed{since: 2 * day})
	w.queue(typed{since: 2 * day, again: true})
	w.ok(w.DB.Tx(t.Context(), func(tx *store.Tx) error {
		return tx.Exec(t.Context(), `UPDATE deliveries SET state = 'delivered'`)
	}))
	w.backfill(typed{since: 2 * day, again: true})
	w.wantReceived(create, id)
}

func TestTypedWindowIsExact(t *testing.T) {
	w := newWorld(t, setup{})
	now := w.clock.Now().Truncate(time.Second)
	at := func(t time.Time) uint64 { return w.Shop.Place(fake.Order{CreatedAt: t}) }
	since, until := now.Add(-day), now.Add(-12*time.Hour)
	at(since.Add(-time.Second))
	first, last := at(since), at(until.Add(-time.Second))
	at(until)
	w.requestWindow(window.Window{Since: since, Until: until}, typed{})
	w.ok(w.drain())
	w.wantReceived(create, first, last)
}

func TestOrderEditedAfterTheWindowStillGetsItsCreate(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, updated}})
	editedLater, older := w.order(20*time.Hour), w.order(3*day)
	w.order(5 * time.Hour)
	w.order(3 * day)
	w.change(editedLater, time.Hour, fake.Note("later"))
	w.change(older, 15*time.Hour, fake.Note("inside"))
	w.backfill(typed{since: day, until: 12 * time.Hour})
	w.wantReceived(create, editedLater)
	w.wantReceived(updated, editedLater, older)
}

func TestOverlappingRunsSendNothingTwice(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, paid}})
	first, second := w.order(30*time.Hour, fake.Pay), w.order(10*time.Hour, fake.Pay)
	w.request(typed{since: 40 * time.Hour, until: 20 * time.Hour})
	w.backfill(typed{since: 35 * time.Hour, until: 25 * time.Hour})
	w.change(first, time.Hour, fake.Fulfil, fake.RefundLines(1))
	report := w.backfill(typed{since: 2 * day})[0]
	equal(t, "account", report.Account, gap.Account{Found: 2, Delivered: 1, Received: 1})
	w.wantReceived(create, first, second)
	w.wantReceived(paid, first, second)
	equal(t, "details read for known events", w.Shop.Stats().Operations["nodes"], 0)
}

func TestAgainResendsOnceUnderTheSameEventID(t *testing.T) {
	w := newWorld(t, setup{})
	id := w.order(day)
	w.backfill(typed{since: 2 * day})
	w.backfill(typed{since: 2 * day, again: true})
	w.watch(time.Hour)
	w.wantReceived(create, id, id)
	first, second := w.receiver.Receipts()[0].Header, w.receiver.Receipts()[1].Header
	equal(t, "event id", second.Get("X-Shopify-Webhook-Id"), first.Get("X-Shopify-Webhook-Id"))
	equal(t, "same request id", second.Get("X-Request-ID") == first.Get("X-Request-ID"), false)
}

func TestTypedWindowHoldsWhatTheProviderMayStillRetry(t *testing.T) {
	w := newWorld(t, setup{})
	old, recent := w.order(5*time.Hour), w.order(3*time.Hour)
	w.backfill(typed{since: day})
	w.wantReceived(create, old)
	w.pass(6 * time.Hour)
	w.repair()
	w.wantHeld(delivery.Retrying, recent)

	newest := w.missed()
	w.backfill(typed{since: day, sendAll: true})
	w.wantReceived(create, old, recent, newest)
}

func TestDeletedHookHasNoRetriesToWaitFor(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	recent := w.missed()
	w.Shop.Unsubscribe(enum(create))
	w.backfill(typed{since: time.Hour})
	w.wantReceived(create, recent)
}

func TestCreateOfACancelledOrderIsHeldUnlessTheCancellationFollows(t *testing.T) {
	w := newWorld(t, setup{topics: []string{cancelled, create}})
	inGap, afterGap := w.order(20*time.Hour), w.order(20*time.Hour)
	w.change(inGap, 15*time.Hour, fake.Cancel)
	w.change(afterGap, 6*time.Hour, fake.Cancel)
	w.backfill(typed{since: day, until: 12 * time.Hour, sendAll: true})
	receipts := w.receiver.Receipts()
	equal(t, "order", fmt.Sprint(len(receipts), receipts[0].Topic, receipts[1].Topic), fmt.Sprint(2, create, cancelled))
	w.wantHeld(delivery.Cancelled, afterGap)

	equal(t, "released without naming it", w.operate(delivery.Release, delivery.Filter{}), 0)
	contains(t, w.openProblems(), "--reason cancelled")
	equal(t, "released by reason", w.operate(delivery.Release, delivery.Filter{Holds: []delivery.Hold{delivery.Cancelled}}), 1)
	w.ok(w.drain())
	w.wantReceived(create, inGap, afterGap)
}

func TestPaymentOfACancelledOrderIsHeld(t *testing.T) {
	w := newWorld(t, setup{topics: []string{paid}})
	refunded, cancelledSince := w.order(day, fake.Pay), w.order(day, fake.Pay)
	w.change(refunded, time.Hour, fake.RefundLines(3))
	w.change(cancelledSince, time.Hour, fake.Cancel)
	w.backfill(typed{since: 2 * day})
	w.wantReceived(paid, refunded)
	w.wantHeld(delivery.Cancelled, cancelledSince)
}

func TestTopicThatCannotBeRebuiltIsRepairedAndSaysSo(t *testing.T) {
	w := newWorld(t, setup{topics: []string{"products/update"}})
	w.repair()
	w.Shop.Unsubscribe("PRODUCTS_UPDATE")
	w.repair()
	w.wantInOrder()
	equal(t, "status", w.gap().Status, "not recovered")
	contains(t, w.alerts()[1].Data.Problems[0].Outcome, "Could not recover all products/update events")
}

func TestMissingScopesAreNeverAFullRecovery(t *testing.T) {
	w := newWorld(t, setup{topics: []string{updated}, shop: fake.Options{Scopes: []string{"read_orders"}}})
	visible, tooOld := w.order(day), w.order(90*day)
	w.change(tooOld, day, fake.Note("refunded"))
	g := w.backfill(typed{since: 2 * day, until: 6 * time.Hour})[0]
	w.wantReceived(updated, visible)
	equal(t, "status", g.Status, "partly recovered")
	contains(t, fmt.Sprint(g.Unrecoverable), "read_all_orders", "read_customers", "read_products")
}

func TestDismissedGapIsNotSearched(t *testing.T) {
	w := newWorld(t, setup{})
	w.order(day)
	w.ok(w.Dismiss(t.Context(), w.request(typed{since: 2 * day})[0]))
	w.repair()
	w.wantReceived(create)
	equal(t, "status", w.gap().Status, "not recovered")
}

func TestRepairWithinTheGroupWaitIsStillAnnounced(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, updated, paid}, top: "group_wait: 30s"})
	w.repair()
	for _, topic := range w.topics {
		w.Shop.Unsubscribe(enum(topic))
	}
	w.daemon()
	w.eventually("the incident was told", func() bool { return len(w.alerts()) >= 2 })
	heard := w.alerts()
	equal(t, "messages", slices.EqualFunc(heard, []string{"incident.opened", "incident.resolved"}, func(a alert, want string) bool { return a.Type == want }), true)
	equal(t, "problems in it", len(heard[0].Data.Problems), 3)
}
