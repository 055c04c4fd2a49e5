package delivery

import (
	"context"
	"net/http"

	"github.com/hookmedic/hookmedic/internal/store"
)

// keptAttempts bounds the history of a delivery that is tried every 15 seconds for days.
const keptAttempts = 50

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
	attempts, firstTried := d.Attempts+1, d.FirstTriedAt.Time
	if firstTried.IsZero() {
		firstTried = r.at
	}
	state := Pending
	dueAt, again := nextAttempt(l.Settings, hook.Source.Type.Policy, r.answer, attempts, firstTried, r.at)
	if !again {
		state = Failed
	}
	if err := tx.Exec(ctx, `
		UPDATE deliveries SET state = ?, attempts = ?, first_tried_at = ?, touched_at = ?, due_at = ?, not_before = ?, note = ?
		WHERE id = ? AND state = 'pending' AND round = ?`,
		state, attempts, store.At(firstTried), store.At(r.at), store.At(dueAt), store.At(r.at.Add(r.retryAfter)), r.outcome, d.ID, d.Round); err != nil {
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
	if r.status == http.StatusTooManyRequests && r.retryAfter > 0 {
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
		l.Log.Warn("receiver suspended; deliveries stay queued", "source", hook.Source.Name, "hook", hook.Label(), "last", r.outcome)
		return suspendReceiver(ctx, tx, hook, r.outcome)
	case r.refuses:
		l.Log.Warn("hook suspended; deliveries stay queued", "source", hook.Source.Name, "hook", hook.Label(), "last", r.outcome)
		return suspendHook(ctx, tx, hook, r.status)
	case r.trial && r.succeeded():
		const outcome = "A trial delivery succeeded, and the backlog has resumed."
		if err := resumeHook(ctx, tx, hook.ID, outcome); err != nil {
			return err
		}
		return resumeReceiver(ctx, tx, l.receiverID, outcome)
	}
	return nil
}
