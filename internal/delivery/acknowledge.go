package delivery

import (
	"cmp"
	"context"
	"time"

	"github.com/hookmedic/hookmedic/internal/store"
)

const (
	// keptAttempts bounds the history of a delivery that is tried every 15 seconds for days.
	keptAttempts = 50
	bypassPause  = 15 * time.Second
)

// acknowledge records every answer so far in one transaction.
func (l *lane) acknowledge(ctx context.Context) error {
	if len(l.unacked) == 0 {
		return nil
	}
	if err := l.lease.Tx(ctx, func(tx *store.Tx) error { return l.record(ctx, tx) }); err != nil {
		return err
	}
	for _, r := range l.unacked {
		delete(l.busy, r.delivery.Record)
	}
	clear(l.unacked)
	l.unacked = l.unacked[:0]
	return nil
}

func (l *lane) record(ctx context.Context, tx *store.Tx) error {
	var delivered []int64
	for _, r := range l.unacked {
		if r.succeeded() {
			delivered = append(delivered, r.delivery.ID)
		} else if err := l.recordFailure(ctx, tx, r); err != nil {
			return err
		}
		if err := l.recordStanding(ctx, tx, r); err != nil {
			return err
		}
	}
	if len(delivered) == 0 {
		return nil
	}
	// Whatever an operator did meanwhile, the receiver has them.
	now := store.At(tx.Now)
	if err := tx.Exec(ctx, `
		UPDATE deliveries SET state = 'delivered', attempts = attempts + 1, due_at = 0, touched_at = ? WHERE id IN (?)`, now, delivered); err != nil {
		return err
	}
	return tx.Exec(ctx, `UPDATE receivers SET succeeded_at = ? WHERE id = ?`, now, l.receiverID)
}

func (l *lane) recordFailure(ctx context.Context, tx *store.Tx, r result) error {
	d, hook := r.delivery, r.feed.hook
	after := d.Delivery
	after.Attempts++
	after.FirstTriedAt, after.RejectedAt = cmp.Or(d.FirstTriedAt, store.At(r.at)), store.Time{}
	if r.rejection() {
		after.RejectedAt = cmp.Or(d.RejectedAt, store.At(r.at))
	}
	attempts := after.Attempts
	dueAt, again := nextAttempt(l.Settings, hook.Source.Type.Policy, &after, r.retryAfter, r.at)
	if !again {
		after.State = Failed
	}
	if err := tx.Exec(ctx, `
		UPDATE deliveries SET state = ?, attempts = ?, first_tried_at = ?, rejected_at = ?, touched_at = ?, due_at = ?, not_before = ?, note = ?
		WHERE id = ? AND state = 'pending' AND round = ?`,
		after.State, attempts, after.FirstTriedAt, after.RejectedAt, store.At(r.at), store.At(dueAt), store.At(r.at.Add(r.retryAfter)), r.outcome,
		d.ID, d.Round); err != nil {
		return err
	}
	if err := tx.Exec(ctx, `INSERT INTO failed_attempts (delivery_id, at, number, outcome) VALUES (?, ?, ?, ?)`, d.ID, store.At(r.at), attempts, r.outcome); err != nil {
		return err
	}
	if attempts > keptAttempts {
		if err := tx.Exec(ctx, `DELETE FROM failed_attempts WHERE delivery_id = ? AND number <= ?`, d.ID, attempts-keptAttempts); err != nil {
			return err
		}
	}
	if !again {
		return reportFailed(ctx, tx, hook, r.outcome)
	}
	return nil
}

// recordStanding stores what an answer has changed about its hook or the receiver.
func (l *lane) recordStanding(ctx context.Context, tx *store.Tx, r result) error {
	hook := r.feed.hook
	if r.asksForRest() {
		if err := tx.Exec(ctx, `UPDATE receivers SET rest_until = ? WHERE id = ?`, store.At(r.at.Add(r.retryAfter)), l.receiverID); err != nil {
			return err
		}
	}
	if r.trial {
		startedAt := store.At(r.at.Add(-r.took))
		if err := tx.Exec(ctx, `UPDATE receivers SET tried_at = ? WHERE id = ?`, startedAt, l.receiverID); err != nil {
			return err
		}
		if err := tx.Exec(ctx, `UPDATE hooks SET tried_at = ? WHERE id = ?`, startedAt, hook.ID); err != nil {
			return err
		}
	}
	switch {
	case r.suspends:
		if bypassed, err := l.bypass(ctx, tx, r); bypassed || err != nil {
			return err
		}
		l.Log.Warn("receiver suspended; deliveries stay queued", "source", hook.Source.Name, "hook", hook.Label(), "last", r.outcome)
		return suspendReceiver(ctx, tx, hook, r.outcome)
	case r.refuses:
		l.Log.Warn("hook suspended; deliveries stay queued", "source", hook.Source.Name, "hook", hook.Label(), "last", r.outcome)
		advice, err := hook.SecretAdvice(ctx, tx, l.Vault)
		if err != nil {
			return err
		}
		return suspendHook(ctx, tx, hook, r.status, advice)
	case r.trial && r.succeeded():
		if err := resumeHook(ctx, tx, hook.ID, "A trial delivery succeeded, and the backlog has resumed."); err != nil {
			return err
		}
		return resumeReceiver(ctx, tx, l.receiverID)
	}
	return nil
}

// bypass sends one event's deliveries to the back of the queue instead of suspending the receiver,
// as long as there are others to send. One broken handler then does not hold up the rest.
func (l *lane) bypass(ctx context.Context, tx *store.Tx, r result) (bool, error) {
	if !r.oneHandler {
		return false, nil
	}
	event := r.delivery.Event
	for _, f := range l.feeds {
		others, err := f.heads(ctx, tx, tx.Now, flowing, event, 1)
		if err != nil {
			return false, err
		}
		if len(others) > 0 && f.refusal == 0 {
			l.suspended = false
			r.feed.drop()
			later := store.At(tx.Now.Add(bypassPause))
			return true, tx.Exec(ctx, `UPDATE deliveries SET due_at = ? WHERE hook_id = ? AND state = 'pending' AND due_at < ? AND event = ?`,
				later, r.feed.hook.ID, later, event)
		}
	}
	return false, nil
}
