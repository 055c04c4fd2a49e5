package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/provider"
	_ "github.com/hookmedic/hookmedic/internal/seeded"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/wait"
)

// Whatever fails, and whenever the sender is stopped, each record's events arrive once and in order.
func TestQueueKeepsEachRecordInOrder(t *testing.T) {
	w := newWorld(t, setup{top: "delivery: {retries: [1ms]}"})
	hookID, lastRecord := w.Catalog.Sources[0].Hooks[0].ID, 0
	var jumping sync.WaitGroup
	defer jumping.Wait()
	ctx, stopJumping := context.WithCancel(t.Context())
	defer stopJumping()
	jumping.Go(func() {
		// Trials for a suspended receiver come due without the wait.
		for wait.For(ctx, 50*time.Millisecond) == nil {
			w.Pass(15 * time.Second)
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		failures := rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 0, 500, 503, 429}), 0, 12).Draw(t, "answers")
		w.onPost(func(number int, _ *http.Request) int {
			return append(slices.Clip(failures), 0)[min(number-1, len(failures))]
		})

		want := map[uint64][]string{}
		var items []delivery.Item
		for i, offset := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 15).Draw(t, "records") {
			record, id := lastRecord+offset, fmt.Sprint(lastRecord, "-", i)
			want[uint64(record)] = append(want[uint64(record)], id)
			items = append(items, delivery.Item{
				HookID: hookID, State: delivery.Pending, Event: &provider.Event{ID: id, Record: fmt.Sprint(record), Fidelity: provider.Exact},
				Message: delivery.Pack(provider.Message{Body: fmt.Appendf(nil, `{"id":%d}`, record), Header: map[string]string{
					"X-Shopify-Topic": create, "X-Shopify-Shop-Domain": "d", "X-Shopify-API-Version": "v", "X-Shopify-Webhook-Id": id,
				}}),
			})
		}
		lastRecord += 4
		before := len(w.receiver.Receipts())
		w.OK(w.DB.Tx(ctx, func(tx *store.Tx) error {
			_, err := delivery.Enqueue(ctx, tx, items)
			return err
		}))
		short, cancel := context.WithTimeout(ctx, time.Duration(rapid.IntRange(0, 10).Draw(t, "stop after ms"))*time.Millisecond)
		defer cancel()
		_ = w.Drain(short, engine.Drain{Wait: time.Minute})
		w.OK(w.Drain(ctx, engine.Drain{Wait: time.Minute}))

		got := map[uint64][]string{}
		for _, receipt := range w.receiver.Receipts()[before:] {
			got[receipt.OrderID] = append(got[receipt.OrderID], receipt.Header.Get("X-Shopify-Webhook-Id"))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
