package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
)

// Entry is an event that the ledger knows, with its delivery.
type Entry struct {
	EventID    string `db:"event_id"`
	DeliveryID int64  `db:"delivery_id"`
	State      State
	Hold       Hold
}

// Lookup returns, by event id, all that was ever queued for a hook about the given records.
func Lookup(ctx context.Context, db store.Reader, hookID int64, records []string) (map[string]Entry, error) {
	known := map[string]Entry{}
	for chunk := range slices.Chunk(records, 500) {
		var entries []Entry
		if err := db.Select(ctx, &entries, `
			SELECT l.event_id, l.delivery_id, d.state, d.hold FROM ledger l JOIN deliveries d ON d.id = l.delivery_id
			WHERE l.hook_id = ? AND l.record IN (?)`, hookID, chunk); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			known[entry.EventID] = entry
		}
	}
	return known, nil
}

// Item is an event on its way into the queue.
type Item struct {
	HookID  int64
	Event   *provider.Event
	Message Packed
	AsOf    time.Time
	// Hold is empty for an event that is to be sent.
	Hold Hold
}

// State is the state in which the item is stored.
func (i Item) State() State {
	if i.Hold != "" {
		return Held
	}
	return Pending
}

const writeLedger = `INSERT INTO ledger (hook_id, record, event_id, delivery_id) VALUES ?
	ON CONFLICT (hook_id, record, event_id) DO UPDATE SET delivery_id = excluded.delivery_id`

// Enqueue stores the items under consecutive ids, and returns the first.
func Enqueue(ctx context.Context, tx *store.Tx, items []Item) (first int64, err error) {
	last, err := tx.Count(ctx, "deliveries", len(items))
	if err != nil {
		return 0, err
	}
	first = last - int64(len(items)) + 1
	var deliveries, messages, ledger [][]any
	for i, item := range items {
		id, event := first+int64(i), item.Event
		deliveries = append(deliveries, []any{
			id, item.HookID, event.Name, event.ID, event.Record, string(event.Kind), string(event.Fidelity), store.At(event.At),
			store.At(event.Version), store.At(item.AsOf), string(item.State()), string(item.Hold), event.Doubt, store.At(tx.Now),
		})
		messages = append(messages, []any{id, []byte(item.Message)})
		ledger = append(ledger, []any{item.HookID, event.Record, event.ID, id})
	}
	if err := tx.Insert(ctx, `
		INSERT INTO deliveries (id, hook_id, event, event_id, record, kind, fidelity, happened_at, version, as_of, state, hold, note, due_at)
		VALUES ?`, deliveries); err != nil {
		return 0, err
	}
	if err := tx.Insert(ctx, `INSERT INTO messages (delivery_id, content) VALUES ?`, messages); err != nil {
		return 0, err
	}
	return first, tx.Insert(ctx, writeLedger, ledger)
}

// LastID returns the id of the newest delivery.
func LastID(ctx context.Context, db store.Reader) (id int64, err error) {
	err = db.Get(ctx, &id, `SELECT COALESCE(MAX(id), 0) FROM deliveries`)
	return id, err
}

// PendingOf returns a hook's pending deliveries about the given records, oldest first.
func PendingOf(ctx context.Context, db store.Reader, hookID int64, records []string) ([]Delivery, error) {
	var all []Delivery
	if err := db.Select(ctx, &all, `SELECT * FROM deliveries WHERE record IN (?) ORDER BY id`, records); err != nil {
		return nil, err
	}
	// Filtered here: given the hook and state, SQLite would walk the whole backlog instead.
	return slices.DeleteFunc(all, func(d Delivery) bool { return d.HookID != hookID || d.State != Pending }), nil
}

// Replace turns a pending delivery into a new one with a fresh body. It keeps its place in the
// queue, and in the gaps that found it.
func Replace(ctx context.Context, tx *store.Tx, old Delivery, item Item) error {
	event := item.Event
	hold := item.Hold
	if hold == "" {
		hold = old.Hold
	}
	changed, err := tx.Change(ctx, `
		UPDATE deliveries SET event_id = ?, happened_at = ?, version = ?, as_of = ?, state = ?, hold = ?, note = ?,
			round = round + 1, attempts = 0, first_tried_at = 0, rejected_at = 0
		WHERE id = ? AND state = 'pending'`,
		event.ID, store.At(event.At), store.At(event.Version), store.At(item.AsOf), item.State(), hold, event.Doubt, old.ID)
	if changed == 0 {
		return err
	}
	if err := tx.Exec(ctx, `UPDATE messages SET content = ? WHERE delivery_id = ?`, []byte(item.Message), old.ID); err != nil {
		return err
	}
	return tx.Insert(ctx, writeLedger, [][]any{{old.HookID, old.Record, event.ID, old.ID}})
}

// Supersede drops a pending delivery in favour of the one that carries its record's later state.
func Supersede(ctx context.Context, tx *store.Tx, old Delivery, by Entry) error {
	if err := tx.Exec(ctx, `UPDATE deliveries SET state = 'superseded', touched_at = ? WHERE id = ? AND state = 'pending'`, store.At(tx.Now), old.ID); err != nil {
		return err
	}
	// The old one was cleared for sending, and its successor inherits that.
	return Requeue(ctx, tx, []int64{by.DeliveryID})
}

// HoldOutdated holds a delivery whose record has changed in a way that gives it no new body.
// Once released, it goes out as it is.
func HoldOutdated(ctx context.Context, tx *store.Tx, old Delivery, changedAt time.Time, why string) error {
	return tx.Exec(ctx, `
		UPDATE deliveries SET state = 'held', hold = ?, note = ?, version = ? WHERE id = ? AND state = 'pending' AND round = ?`,
		Doubtful, why, store.At(changedAt), old.ID, old.Round)
}

// Postpone sets a delivery that cannot be prepared aside for a minute. It is not an attempt.
func Postpone(ctx context.Context, tx *store.Tx, d Delivery, why string) error {
	later := store.At(tx.Now.Add(time.Minute))
	return tx.Exec(ctx, `UPDATE deliveries SET due_at = ?, not_before = ?, note = ? WHERE id = ? AND state = 'pending'`, later, later, why, d.ID)
}

// Requeue makes held and failed deliveries pending.
func Requeue(ctx context.Context, tx *store.Tx, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := restart(ctx, tx, Filter{IDs: ids, States: []State{Held, Failed}})
	return err
}

// Prune deletes the bodies that were settled before a time, in small steps so that deliveries are
// recorded in between. The body of a pending, held or failed delivery is never deleted.
func Prune(ctx context.Context, db *store.DB, before time.Time) error {
	const settled = `SELECT id FROM deliveries d WHERE touched_at < ? AND state IN ('delivered', 'discarded', 'superseded')`
	for after := int64(0); ; {
		// Searched outside the transaction, so that finding nothing keeps no writer waiting.
		var ids []int64
		if err := db.Select(ctx, &ids, settled+` AND id > ? AND EXISTS (SELECT 1 FROM messages WHERE delivery_id = d.id) ORDER BY id LIMIT 500`,
			store.At(before), after); err != nil || len(ids) == 0 {
			return err
		}
		if err := db.Tx(ctx, func(tx *store.Tx) error {
			if err := tx.Exec(ctx, `DELETE FROM failed_attempts WHERE delivery_id IN (?)`, ids); err != nil {
				return err
			}
			return tx.Exec(ctx, `DELETE FROM messages WHERE delivery_id IN (`+settled+` AND id IN (?))`, store.At(before), ids)
		}); err != nil {
			return err
		}
		after = ids[len(ids)-1]
	}
}
