package delivery

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmedic/hookmedic/internal/store"
)

// Key is where the ledger keeps one of a hook's events.
type Key struct{ Record, EventID string }

// Entry is an event that the ledger knows, with its delivery.
type Entry struct {
	EventID    string `db:"event_id"`
	DeliveryID int64  `db:"delivery_id"`
	Part       int
	State      State
	Hold       Hold
}

const writeLedger = `INSERT INTO ledger (hook_id, record, event_id, delivery_id, part) VALUES ?
	ON CONFLICT (hook_id, record, event_id) DO UPDATE SET delivery_id = excluded.delivery_id, part = excluded.part`

// Lookup returns, by event id, those of the given events that were ever queued for a hook.
func Lookup(ctx context.Context, db store.Reader, hookID int64, keys ...Key) (map[string]Entry, error) {
	known := map[string]Entry{}
	for chunk := range slices.Chunk(keys, 100) {
		args := make([]any, 0, 2*len(chunk)+1)
		for _, key := range chunk {
			args = append(args, key.Record, key.EventID)
		}
		var entries []Entry
		// By the whole key, as one record, such as a branch, can have any number of events.
		if err := db.Select(ctx, &entries, `
			WITH wanted (record, event_id) AS (VALUES `+strings.Repeat(",(?,?)", len(chunk))[1:]+`)
			SELECT l.event_id, l.delivery_id, l.part, d.state, d.hold FROM wanted w CROSS JOIN ledger l CROSS JOIN deliveries d
			WHERE l.hook_id = ? AND l.record = w.record AND l.event_id = w.event_id AND d.id = l.delivery_id`, append(args, hookID)...); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			known[entry.EventID] = entry
		}
	}
	return known, nil
}
