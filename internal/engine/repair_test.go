package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

const (
	listing  = "webhookSubscriptions"
	creation = "webhookSubscriptionCreate"

	emptyListing = `{"data":{"currentAppInstallation":{"app":{"id":"gid://shopify/App/1001"}},
		"webhookSubscriptions":{"nodes":[],"pageInfo":{"hasNextPage":false,"endCursor":null}}}}`
)

func (w *world) creations() int { return w.Shop.Stats().Operations[creation] }

func (w *world) wantInOrder() {
	w.Helper()
	if report := w.check(watchers.Options{}); report.Troubled() || report.Error != "" {
		w.Fatalf("a second plan is not empty: %+v", report)
	}
}

func TestHealthyCheckIsOneRequestAndSilent(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, updated}})
	w.repair()
	equal(t, "requests", fmt.Sprint(w.Shop.Stats().Operations), "map[webhookSubscriptions:1]")
	equal(t, "gaps and alerts", len(w.gaps())+len(w.alerts()), 0)
}

func TestCheckChangesNothingAtTheProvider(t *testing.T) {
	w := newWorld(t, setup{})
	w.check(watchers.Options{})
	w.Shop.Unsubscribe(enum(create))
	equal(t, "state", w.check(watchers.Options{}).Hooks[0].State, "missing")
	equal(t, "action", w.check(watchers.Options{Repair: true, DryRun: true}).Hooks[0].Action, "would create")
	equal(t, "creations", w.creations(), 0)
}

func TestRecreatedHookKeepsItsOptions(t *testing.T) {
	w := newWorld(t, setup{absent: true})
	before := fake.Subscription{
		Topic: enum(create), URI: w.url, Format: "XML", Filter: "total_price:>10", Name: "big-orders",
		IncludeFields: []string{"id", "total_price"}, Namespaces: []string{"$app:erp", "custom"}, Metafields: []string{"$app.flag", "custom.boxes"},
	}
	w.Shop.Subscribe(before)
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.start()
	w.repair()

	after := w.Shop.Subscriptions()[0]
	got := fake.Subscription{
		Topic: after.Topic, URI: after.URI, Format: after.Format, Filter: after.Filter, Name: after.Name,
		IncludeFields: after.IncludeFields, Namespaces: after.Namespaces, Metafields: after.Metafields,
	}
	if !reflect.DeepEqual(got, before) {
		t.Fatalf("re-created %+v, want %+v", got, before)
	}
	w.wantInOrder()
}

func TestDeclaredOptionsAreRestoredWithoutALoop(t *testing.T) {
	w := newWorld(t, setup{absent: true, hook: `filter: "id:*", include_fields: [note, id], metafield_namespaces: ["$app:erp"], format: JSON`})
	w.repair(watchers.Options{Create: true, Since: w.clock.Now()})
	w.wantInOrder()
	w.Shop.Alter(enum(create), func(sub *fake.Subscription) { sub.Filter, sub.Name = "id:1", "theirs" })
	equal(t, "differences", fmt.Sprint(w.check(watchers.Options{}).Hooks[0].Differences), "[filter]")
	w.repair()
	sub := w.Shop.Subscriptions()[0]
	equal(t, "filter and name", sub.Filter+" "+sub.Name, "id:* theirs")
	equal(t, "cause", w.gaps()[1].Cause, gap.Changed)
	w.wantInOrder()
}

func TestBadListingRepairsNothing(t *testing.T) {
	for name, intercept := range map[string]fake.Interceptor{
		"second page fails": answerWith(listing, 1, 500, "oops"),
		"HTML":              answerWith(listing, 0, 200, "<html>maintenance</html>"),
		"cut JSON":          answerWith(listing, 0, 200, emptyListing[:90]),
		"null data":         answerWith(listing, 0, 200, `{"data":null}`),
		"null list":         answerWith(listing, 0, 200, `{"data":{"currentAppInstallation":{"app":{"id":"gid://shopify/App/1001"}},"webhookSubscriptions":null}}`),
		"no page info":      answerWith(listing, 0, 200, `{"data":{"currentAppInstallation":{"app":{"id":"gid://shopify/App/1001"}},"webhookSubscriptions":{"nodes":[]}}}`),
		"data with errors":  answerWith(listing, 0, 200, `{"errors":[{"message":"partial"}],`+emptyListing[1:]),
		"throttled":         answerWith(listing, 0, 200, `{"errors":[{"message":"Throttled","extensions":{"code":"THROTTLED"}}]}`),
		"frozen shop":       answerWith(listing, 0, 402, `{"errors":"Unavailable Shop"}`),
		"redirect":          answerWith(listing, 0, 302, ""),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{topics: []string{create, updated}, shop: fake.Options{PageSize: 1}})
			w.repair()
			w.Shop.Intercept(intercept)
			report := w.repair(watchers.Options{Create: true})
			equal(t, "state", report.Hooks[1].State, watchers.StateUnknown)
			contains(t, report.Error, "list hooks")
			equal(t, "creations and gaps", w.creations()+len(w.gaps()), 0)
		})
	}
}

func TestUnknownAlertsOnlyIfItLasts(t *testing.T) {
	w := newWorld(t, setup{})
	w.Shop.Intercept(answerWith(listing, 0, 503, ""))
	w.repair()
	w.repair()
	equal(t, "alerts after two failures", len(w.alerts()), 0)
	w.repair()
	contains(t, w.openProblems(), "Cannot check the hooks of acme", "HTTP 503")
	w.Shop.Intercept(nil)
	w.repair()
	equal(t, "open problems", w.openProblems(), "")
	equal(t, "alerts", len(w.alerts()), 2)
}

func TestOneEmptyListingIsNotALoss(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	var lied atomic.Bool
	w.Shop.Intercept(func(_ string, answer http.ResponseWriter, _ func(http.ResponseWriter)) bool {
		if lied.Swap(true) {
			return false
		}
		fmt.Fprint(answer, emptyListing)
		return true
	})
	equal(t, "state", w.repair().Hooks[0].State, watchers.StateOK)
	equal(t, "creations and gaps", w.creations()+len(w.gaps()), 0)
}

func TestHookThatWasNeverGoneSendsNothingTwice(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Intercept(answerWith(listing, 0, 200, emptyListing))
	w.check(watchers.Options{})
	w.missed()
	w.check(watchers.Options{})
	w.Shop.Intercept(nil)
	w.repair()
	w.wantReceived(create)
}

func TestOtherHooksAreShownAndLeftAlone(t *testing.T) {
	w := newWorld(t, setup{})
	w.Shop.Subscribe(fake.Subscription{Topic: enum(create), URI: "https://staging.example.com/hooks"})
	report := w.repair()
	equal(t, "troubled", report.Troubled(), false)
	equal(t, "others", fmt.Sprint(report.Others), "[{orders/create https://staging.example.com/hooks}]")
	equal(t, "alerts", len(w.alerts()), 0)

	w.Shop.Alter(enum(create), func(sub *fake.Subscription) {
		if sub.URI == w.url {
			sub.Topic = "GONE"
		}
	})
	w.Shop.Unsubscribe("GONE")
	w.repair()
	subs := w.Shop.Subscriptions()
	equal(t, "addresses", subs[0].URI+" "+subs[1].URI, "https://staging.example.com/hooks "+w.url)
}

func TestMovedHookIsChangedBackAndItsEventsRecovered(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Alter(enum(create), func(sub *fake.Subscription) { sub.URI = "https://elsewhere.example.com/" })
	w.check(watchers.Options{})
	id := w.missed()
	w.repair()
	equal(t, "creations", w.creations(), 0)
	equal(t, "address", w.Shop.Subscriptions()[0].URI, w.url)
	w.wantReceived(create, id)
}

func TestNewURLAndNamesKeepTheHistory(t *testing.T) {
	w := newWorld(t, setup{})
	id := w.order(day)
	w.backfill(typed{since: 2 * day})
	w.url, w.source, w.hook = w.receiver.URL+"/v2", "name: renamed, token: "+fake.Token, "name: orders"
	stale := w.Engine
	w.start()
	w.repair()
	equal(t, "address", w.Shop.Subscriptions()[0].URI, w.url)
	equal(t, "gaps", len(w.gaps()), 1)
	w.backfill(typed{since: 2 * day})
	w.wantReceived(create, id)

	contains(t, stale.Check(t.Context(), watchers.Options{Repair: true})[0].Error, "restart this one")
	equal(t, "address after the old config's check", w.Shop.Subscriptions()[0].URI, w.url)
}

func TestNeverSeenHooksWaitForCreate(t *testing.T) {
	w := newWorld(t, setup{absent: true})
	equal(t, "state", w.repair(watchers.Options{Since: w.clock.Now().Add(-day)}).Hooks[0].State, "never seen")
	equal(t, "creations", w.creations(), 0)
	contains(t, w.openProblems(), "shopify.app.toml", "repair --source acme --create")

	id := w.order(2 * day)
	w.repair(watchers.Options{Create: true})
	w.wantInOrder()
	equal(t, "status", w.gap().Status, "needs --since")
	contains(t, w.openProblems(), "--since WHEN")
	w.wantReceived(create)

	w.repair(watchers.Options{Since: w.clock.Now().Add(-3 * day)})
	w.wantReceived(create, id)
	equal(t, "open problems", w.openProblems(), "")
}

func TestAnotherAppsTokenCreatesNothing(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.source = "name: acme, token: " + fake.OtherToken
	w.start()
	equal(t, "state", w.repair().Hooks[0].State, "never seen")
	w.source = ""
	w.start()
	w.repair()
	equal(t, "creations and gaps", w.creations()+len(w.gaps()), 0)
	equal(t, "open problems", w.openProblems(), "")
}

func TestUnmanagedHookIsBackfilledButNeverCreated(t *testing.T) {
	w := newWorld(t, setup{absent: true, hook: "managed: false, api_version: 2026-07"})
	equal(t, "state", w.repair(watchers.Options{Create: true}).Hooks[0].State, watchers.StateUnmanaged)
	id := w.order(day)
	w.backfill(typed{since: 2 * day})
	w.wantReceived(create, id)
	equal(t, "version", w.receiver.Receipts()[0].Header.Get("X-Shopify-API-Version"), "2026-07")
	equal(t, "creations", w.creations(), 0)
}

func TestGapIsStoredBeforeTheRepair(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	var open atomic.Int64
	w.Shop.Intercept(func(operation string, _ http.ResponseWriter, _ func(http.ResponseWriter)) bool {
		if operation == creation {
			gaps, _ := gap.Select(t.Context(), w.DB, `phase = ?`, gap.Open)
			open.Store(int64(len(gaps)))
		}
		return false
	})
	w.repair()
	equal(t, "open gaps during the create", open.Load(), 1)
}

func TestCreateWithLostAnswerIsNotRepeated(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.Shop.Intercept(func(operation string, answer http.ResponseWriter, proceed func(http.ResponseWriter)) bool {
		if operation == creation {
			proceed(httptest.NewRecorder())
			answer.WriteHeader(http.StatusGatewayTimeout)
		}
		return operation == creation
	})
	report := w.repair()
	equal(t, "result", report.Error+report.Hooks[0].State, watchers.StateOK)
	equal(t, "creations", w.creations(), 1)
}

func TestCreateThatDidNotTakeIsNotARepair(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.Shop.Intercept(answerWith(creation, 0, 200, `{"data":{"webhookSubscriptionCreate":{"webhookSubscription":{"id":"gid://shopify/WebhookSubscription/1"},"userErrors":[]}}}`))
	contains(t, w.repair().Error, "the hook is missing even so")
	equal(t, "status", w.gap().Status, "open")
}

func TestRefusedRepairDoesNotHoldUpTheOthers(t *testing.T) {
	w := newWorld(t, setup{topics: []string{"products/update", create}, shop: fake.Options{Scopes: []string{"read_orders"}}})
	w.repair()
	w.Shop.Unsubscribe("PRODUCTS_UPDATE")
	w.Shop.Unsubscribe(enum(create))
	w.check(watchers.Options{})
	id := w.missed()
	contains(t, w.repair().Error, "cannot create a webhook subscription")
	contains(t, w.openProblems(), "Cannot repair products/update")
	w.wantReceived(create, id)
}

func TestRepairThatKeepsBeingUndoneBacksOff(t *testing.T) {
	w := newWorld(t, setup{})
	w.repair()
	for range 5 {
		w.Shop.Unsubscribe(enum(create))
		w.pass(time.Minute)
		w.repair()
	}
	equal(t, "creations", w.creations(), 3)
	contains(t, w.openProblems(), "keeps being undone")
	w.pass(5 * time.Minute)
	w.repair()
	equal(t, "creations after the backoff", w.creations(), 4)
	w.Shop.Unsubscribe(enum(create))
	w.repair(watchers.Options{Force: true})
	equal(t, "creations after --force", w.creations(), 5)
}

func TestRepairWaitsForTheReceiver(t *testing.T) {
	for name, c := range map[string]struct {
		hook    string
		status  int
		creates int
	}{
		"502 is down":          {status: 502},
		"503 is down":          {status: 503},
		"500 is reachable":     {status: 500, creates: 1},
		"404 is reachable":     {status: 404, creates: 1},
		"unexpected status":    {status: 500, hook: "probe: {method: get, expect: 200}"},
		"probing switched off": {status: 503, hook: "probe: false", creates: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{hook: c.hook})
			w.check(watchers.Options{})
			w.Shop.Unsubscribe(enum(create))
			w.receiver.Fail(c.status)
			w.repair()
			equal(t, "creations", w.creations(), c.creates)
		})
	}
}

func TestDroppedHookEndsItsIncidentAndKeepsItsGap(t *testing.T) {
	w := newWorld(t, setup{topics: []string{create, paid}})
	w.repair()
	w.Shop.Unsubscribe(enum(create))
	w.check(watchers.Options{})
	id := w.missed()
	w.topics = []string{paid}
	w.start()
	w.ok(w.Tidy(t.Context()))
	w.repair()
	contains(t, w.gap().Status+w.gap().Next[0], "open", "no longer in the config")
	contains(t, w.alerts()[1].Data.Problems[0].Outcome, "No longer watched")

	w.topics = []string{create, paid}
	w.start()
	w.repair()
	w.wantReceived(create, id)
}

func TestEachHookFollowsItsOwnSchedule(t *testing.T) {
	w := newWorld(t, setup{absent: true, topics: []string{create}, top: `schedule: "@every 1h"`,
		hook: `probe: false}, {url: "https://example.com/often", events: [orders/paid], probe: false, schedule: "@every 1s"`})
	w.Shop.Subscribe(fake.Subscription{Topic: enum(create), URI: w.url})
	w.Shop.Subscribe(fake.Subscription{Topic: enum(paid), URI: "https://example.com/often"})
	w.daemon()
	w.eventually("both were checked", func() bool { return w.Shop.Stats().Operations[listing] >= 3 })
	w.Shop.Unsubscribe(enum(create))
	w.Shop.Unsubscribe(enum(paid))
	w.eventually("one was repaired", func() bool { return w.creations() > 0 })
	equal(t, "only the frequent one", slices.EqualFunc(w.Shop.Subscriptions(), []string{enum(paid)}, func(s fake.Subscription, topic string) bool { return s.Topic == topic }), true)
}
