package main

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

const day = 24 * time.Hour

func TestMyHookIsAlreadyGone(t *testing.T) {
	d := newDesk(t, fake.Options{Scopes: []string{"read_orders", "read_customers", "read_products"}})
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	steps := regexp.MustCompile("(?s)## My hook is already gone.*?```yaml\n(.*?)```.*?```sh\n(.*?)```").FindStringSubmatch(string(readme))
	d.write(strings.NewReplacer(
		"https://app.example.com", d.receiver.URL,
		"    provider: shopify\n", "    provider: shopify\n    api_url: "+d.shop.URL+"\n",
	).Replace(steps[1]))
	commands := regexp.MustCompile(`(?m)^(?:bin/)?hookmedic (.*)$`).FindAllStringSubmatch(steps[2], -1)
	if len(commands) != 1 {
		t.Fatalf("the README takes %d commands", len(commands))
	}
	for _, ago := range []time.Duration{3*day - time.Minute, day, time.Hour, 0} {
		d.orders(5, ago)
	}

	first := d.run(0, strings.Fields(commands[0][1])...).says("ok (was missing) created")
	d.contains(first.stderr.String(), "no history", "Window: ")
	d.wantEachOrderOnce()
	d.run(0, "check")

	d.shop.Place(fake.Order{})
	d.eventually("the new hook delivered", func() bool { return len(d.receiver.Receipts()) == 21 })
	d.contains(d.run(0, strings.Fields(commands[0][1])...).stderr.String(), "No gap needed a start")
	d.wantEachOrderOnce()
}

func TestDaemonRecoversAnOutageAcrossARestart(t *testing.T) {
	d := newDesk(t, fake.Options{})
	told := func(words string) func() bool {
		return func() bool { return strings.Count(d.alerts.String(), words) > 0 }
	}
	d.subscribe()
	daemon := d.start("run")
	d.eventually("it had checked", func() bool { return d.shop.Stats().Operations["webhookSubscriptions"] >= 2 })
	d.receiver.Fail(http.StatusServiceUnavailable)
	d.shop.Unsubscribe("ORDERS_CREATE")
	d.eventually("PagerDuty was told", told(`"summary":"The hook orders/create of acme is gone`))
	d.run(2, "status").says("[critical] The hook orders/create of acme is gone", "missing down (HTTP 503)", "cannot see a handler")
	d.orders(10, 0)
	_ = daemon.Process.Signal(syscall.SIGTERM)
	daemon.exits(0)

	d.receiver.Fail(0)
	daemon = d.start("run", "--json")
	d.eventually("PagerDuty heard the end", told(`"event_action":"resolve"`))
	d.eventually("Slack heard the end", told(`"text":"Resolved: `))
	d.wantEachOrderOnce()
	d.contains(d.alerts.String(), "Found 10 events: 10 delivered, 0 held")
	keys := regexp.MustCompile(`"dedup_key":"[^"]+"`).FindAllString(d.alerts.String(), -1)
	if len(keys) != 2 || keys[0] != keys[1] {
		t.Fatalf("PagerDuty got %v", keys)
	}

	d.orders(300, 3*day)
	d.run(0, "backfill", "--since", "4d", "--until", "2d").says("recovered 300 300 0")
	d.wantEachOrderOnce()
	d.run(0, "repair")
	_ = daemon.Process.Signal(syscall.SIGTERM)
	d.contains(daemon.exits(0).stderr.String(), `"msg":"stopped"`)
}

func TestSIGTERMMidDeliveryRepeatsNothing(t *testing.T) {
	d := newDesk(t, fake.Options{})
	d.orders(400, day)
	d.receiver.Answer(func(*http.Request) int {
		time.Sleep(10 * time.Millisecond)
		return 0
	})
	first := d.start("backfill", "--since", "2d")
	d.eventually("some arrived", func() bool { return len(d.receiver.Receipts()) > 50 })
	_ = first.Process.Signal(syscall.SIGTERM)
	d.contains(first.exits(1).stderr.String(), "the same command resumes")
	d.run(0, "backfill", "--since", "2d")
	d.wantEachOrderOnce()
}

func TestKillAtAnyPointLosesNothing(t *testing.T) {
	const orders = 400
	// A point is a request to the shop, which is answered only after the kill, or a number of receipts.
	for name, point := range map[string]struct {
		operation string
		receipts  int
	}{
		"at the listing":     {operation: "webhookSubscriptions"},
		"at the create":      {operation: "webhookSubscriptionCreate"},
		"before the search":  {operation: "shop"},
		"at the job's start": {operation: "bulkOperationRunQuery"},
		"while it runs":      {operation: "bulkOperation"},
		"between batches":    {operation: "nodes"},
		"first delivery":     {receipts: 1},
		"half-way":           {receipts: orders / 2},
		"last delivery":      {receipts: orders},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, fake.Options{})
			d.orders(orders-1, day)
			d.shop.Place(fake.Order{CreatedAt: time.Now().Add(-day)}, fake.Pay, fake.RefundLines(1))
			var reached atomic.Bool
			killed := make(chan struct{})
			d.shop.Intercept(func(operation string, _ http.ResponseWriter, _ func(http.ResponseWriter)) bool {
				if operation == point.operation {
					reached.Store(true)
					<-killed
				}
				return false
			})
			command := []string{"repair", "--create", "--since", "3d"}
			first := d.start(command...)
			d.eventually("it got there", func() bool {
				return reached.Load() || point.receipts > 0 && len(d.receiver.Receipts()) >= point.receipts
			})
			_ = first.Process.Kill()
			_ = first.Wait()
			close(killed)

			d.run(0, command...)
			// At most one batch of answers, and the requests in flight, were unrecorded.
			if repeats := d.repeats(); repeats > 256+32 || len(d.shop.Subscriptions()) != 1 {
				t.Fatalf("%d repeats, %d subscriptions", repeats, len(d.shop.Subscriptions()))
			}
			d.run(0, "status")
			d.contains(d.alerts.String(), `"event_action":"resolve"`, "Found 400 events: 400 delivered")
		})
	}
}
