package shopify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
	"github.com/hookmedic/hookmedic/watchers/shopify/export"
	"github.com/hookmedic/hookmedic/watchers/shopify/payload"
)

const (
	checkpointKey = "orders-export"
	// A batch ends at this many orders, or at this much of the file if they are large.
	batchOrders = 128
	batchBytes  = 3 << 19
	// singlesPerBatch is small because each order read by id waits for the rate limit.
	singlesPerBatch = 20
)

// checkpoint is committed with each batch, so a restart takes up the same job at the next order.
type checkpoint struct {
	Search string
	JobID  string
	After  uint64
	Orders int64
	// By index of the want: whether it has any events, and how many were filtered on changed state.
	Found               map[int]bool
	FilteredAfterChange map[int]int
}

// recovery is one search.
type recovery struct {
	*source
	sink       provider.Sink
	shop       admin.Shop
	parts      admin.Parts
	blindPaths []string
	wants      []wanted
	checkpoint checkpoint
}

func (s *source) Changed(ctx context.Context, since time.Time) (map[string]time.Time, error) {
	return s.api.Changed(ctx, since)
}

func (s *source) Recover(ctx context.Context, search provider.Search, sink provider.Sink) ([]provider.Loss, error) {
	r, err := s.newRecovery(ctx, search, sink)
	if err != nil {
		return nil, err
	}
	if search.Records != nil {
		err = r.fromSingles(ctx, search.Records)
	} else {
		err = r.fromExport(ctx, search.ChangedSince)
	}
	return r.losses(), err
}

func (s *source) newRecovery(ctx context.Context, search provider.Search, sink provider.Sink) (*recovery, error) {
	shop, err := s.api.Shop(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the shop: %w", err)
	}
	if !shop.CanRead("orders", "marketplace_orders") {
		return nil, provider.Errorf(provider.Permanent, "the app lacks the read_orders scope; grant it, and run this again")
	}
	r := &recovery{source: s, sink: sink, shop: shop, parts: shop.Parts(), blindPaths: payload.BlindPaths(shop.Parts())}
	for _, want := range search.Wants {
		parsed, err := newWanted(want, shop.AppID)
		if err != nil {
			return nil, err
		}
		r.wants = append(r.wants, parsed)
		r.parts.Metafields = r.parts.Metafields || parsed.shape.Metafield != nil
	}
	saved, err := sink.State(ctx, checkpointKey)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(saved, &r.checkpoint) != nil || r.checkpoint.Search != search.ID {
		r.checkpoint = checkpoint{Search: search.ID}
		r.rewind("")
	}
	return r, nil
}

// rewind starts from the first order. Going over an order again is harmless; the ledger knows it.
func (r *recovery) rewind(jobID string) {
	r.checkpoint = checkpoint{Search: r.checkpoint.Search, JobID: jobID, Found: map[int]bool{}, FilteredAfterChange: map[int]int{}}
}

func (r *recovery) commit(ctx context.Context, events []provider.Event, asOf time.Time) error {
	saved, err := json.Marshal(r.checkpoint)
	if err != nil {
		return err
	}
	return r.sink.Commit(ctx, provider.Batch{Events: events, AsOf: asOf, State: map[string][]byte{checkpointKey: saved}})
}

func (r *recovery) fromExport(ctx context.Context, since time.Time) error {
	if r.checkpoint.JobID == "" {
		if found, err := r.api.AnyChanged(ctx, since); err != nil {
			return fmt.Errorf("search for orders: %w", err)
		} else if !found {
			return nil
		}
	}
	file, asOf, err := r.api.Export(ctx, admin.Bulk{
		Query: admin.ExportQuery(since, r.parts), JobID: r.checkpoint.JobID, TempDir: r.tempDir, Progress: r.sink.Progress,
		Started: func(jobID string) error {
			r.rewind(jobID)
			return r.commit(ctx, nil, time.Time{})
		},
	})
	if errors.Is(err, admin.ErrQueryRefused) {
		// Shopify's docs allow fewer connections in a job than it is known to accept.
		slog.Warn("reading orders one by one, which is slow", "shop", r.domain, "reason", err)
		changed, err := r.api.Changed(ctx, since)
		if err != nil {
			return fmt.Errorf("list orders: %w", err)
		}
		r.rewind("")
		return r.fromSingles(ctx, slices.Sorted(maps.Keys(changed)))
	}
	if err != nil || file == nil {
		return err
	}
	defer file.Close()
	return r.fromFile(ctx, file, asOf)
}

// exported is a run of decoded orders that ends at the record with the id last.
type exported struct {
	orders []*admin.Order
	last   uint64
}

// fromFile decodes one batch while the one before it is rebuilt and stored.
func (r *recovery) fromFile(ctx context.Context, file *export.File, asOf time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	batches := make(chan exported)
	after := r.checkpoint.After
	group.Go(func() error {
		defer close(batches)
		return decodeBatches(ctx, file, after, batches)
	})
	group.Go(func() error {
		for batch := range batches {
			r.checkpoint.After = batch.last
			r.checkpoint.Orders += int64(len(batch.orders))
			if err := r.emit(ctx, batch.orders, asOf); err != nil {
				return err
			}
			r.sink.Progress("rebuilding orders", r.checkpoint.Orders, file.Records)
		}
		return nil
	})
	return group.Wait()
}

func decodeBatches(ctx context.Context, file *export.File, after uint64, batches chan<- exported) error {
	var batch exported
	var size int
	send := func() error {
		select {
		case batches <- batch:
			batch, size = exported{}, 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for record, err := range file.All(after) {
		if err != nil {
			return err
		}
		order, err := admin.DecodeOrder(record.Lines)
		if err != nil {
			return fmt.Errorf("order %d in the bulk file: %w", record.ID, err)
		}
		batch.orders, batch.last = append(batch.orders, order), record.ID
		if size += len(record.Lines); len(batch.orders) == batchOrders || size >= batchBytes {
			if err := send(); err != nil {
				return err
			}
		}
	}
	if len(batch.orders) == 0 {
		return nil
	}
	return send()
}

func (r *recovery) fromSingles(ctx context.Context, ids []string) error {
	var done int64
	for batch := range slices.Chunk(ids, singlesPerBatch) {
		var orders []*admin.Order
		for _, id := range batch {
			order, err := r.api.Order(ctx, id, r.parts)
			if err != nil {
				return fmt.Errorf("read order %s: %w", id, err)
			}
			if order != nil {
				orders = append(orders, order)
			}
		}
		if err := r.emit(ctx, orders, time.Time{}); err != nil {
			return err
		}
		done += int64(len(batch))
		r.sink.Progress("reading orders", done, int64(len(ids)))
	}
	return nil
}

// emit commits the events of some orders. It spends points only on orders with a new event.
func (r *recovery) emit(ctx context.Context, orders []*admin.Order, asOf time.Time) error {
	var events []provider.Event
	var owners []*admin.Order
	for _, order := range orders {
		for _, event := range r.eventsOf(order) {
			events, owners = append(events, event), append(owners, order)
		}
	}
	known, err := r.sink.Known(ctx, events)
	if err != nil {
		return err
	}
	var needed []*admin.Order
	for i, owner := range owners {
		if !known[i] {
			needed = append(needed, owner)
		}
	}
	if err := r.api.Complete(ctx, slices.Compact(needed), r.parts); err != nil {
		return err
	}
	kept := events[:0]
	var cache bodies
	for i, event := range events {
		if cache.order != owners[i] {
			cache = bodies{order: owners[i], built: map[string][]byte{}}
		}
		passes := known[i]
		if !passes {
			if passes, err = r.addMessage(&event, &cache); err != nil {
				return err
			}
		}
		if passes {
			kept, r.checkpoint.Found[event.Want] = append(kept, event), true
		} else if event.Version.After(event.At) {
			r.checkpoint.FilteredAfterChange[event.Want]++
		}
	}
	return r.commit(ctx, kept, asOf)
}
