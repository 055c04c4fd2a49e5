package watchers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/text"
)

const (
	// failuresToAlert lets a passing fault of the provider's API go unannounced.
	failuresToAlert = 3
	// blipLength is how long ago a receiver may have been up for one failed check to mean nothing.
	blipLength = 5 * time.Minute
	// probeReach is the longest time between two failed probes over which a receiver is taken to
	// have stayed down.
	probeReach = 15 * time.Minute
)

func (c *check) recordFailure(ctx context.Context, tx *store.Tx, cause error) error {
	c.CheckFailures++
	if err := tx.Exec(ctx, `UPDATE sources SET check_failures = ?, check_error = ? WHERE id = ?`, c.CheckFailures, text.Line(cause.Error()), c.ID); err != nil {
		return err
	}
	if !worthAlerting(cause, c.CheckFailures) {
		return nil
	}
	return c.raiseUnknown(ctx, tx, cause)
}

func worthAlerting(cause error, failures int) bool {
	class, _ := provider.Classify(cause)
	return failures >= failuresToAlert || class != provider.Transient && class != provider.Throttled
}

// record stores what a check saw: the listing, and the probes that followed it.
func (c *check) record(ctx context.Context, tx *store.Tx) error {
	if c.FirstCheckedAt.IsZero() {
		c.FirstCheckedAt = store.At(cmp.Or(c.joinedAfter, c.listedAt))
	}
	if c.CheckFailures > 0 {
		if err := alerting.Resolve(ctx, tx, unknownProblem(c.ID), "Checks work again."); err != nil {
			return err
		}
	}
	c.CheckedAt, c.CheckFailures, c.CheckError = store.At(tx.Now), 0, ""
	if err := tx.Exec(ctx, `
		UPDATE sources SET seen_identity = ?, first_checked_at = ?, checked_at = ?, check_failures = 0, check_error = '' WHERE id = ?`,
		c.SeenIdentity, c.FirstCheckedAt, c.CheckedAt, c.ID); err != nil {
		return err
	}
	if err := c.recordProbes(ctx, tx); err != nil {
		return err
	}
	if err := c.recordListing(ctx, tx); err != nil {
		return err
	}
	dated, err := c.date(ctx, tx)
	for _, g := range dated {
		err = cmp.Or(err, g.Save(ctx, tx))
	}
	return err
}

func (c *check) recordProbes(ctx context.Context, tx *store.Tx) error {
	for _, hook := range c.hooks {
		if hook.selected {
			if err := hook.recordProbe(ctx, tx, c.listedAt); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *check) recordListing(ctx context.Context, tx *store.Tx) error {
	for _, sub := range c.selected() {
		if err := c.observe(ctx, tx, sub); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(c.subs, func(sub *watched) bool { return sub.match.Drift == Unseen }) {
		return c.raiseUnseen(ctx, tx)
	}
	return alerting.Resolve(ctx, tx, unseenProblem(c.ID), "Its hooks are watched now.")
}

func (h *watchedHook) recordProbe(ctx context.Context, tx *store.Tx, at time.Time) error {
	h.wasDown = h.DownChecks > 0
	if h.down == "" {
		h.UpAt, h.DownChecks = store.At(at), 0
	} else {
		h.DownChecks++
		h.outage = h.wasDown || at.Sub(h.UpAt.Time) > blipLength
		span, err := gap.LatestSpan(ctx, tx, h.ID, gap.Down, "")
		if err != nil {
			return err
		}
		if !h.wasDown || at.Sub(span.Until.Time) > probeReach {
			span = gap.Span{HookID: h.ID, Kind: gap.Down, Since: store.At(at)}
		}
		span.Until = store.At(at)
		if err := span.Save(ctx, tx); err != nil {
			return err
		}
	}
	h.ProbeError = h.down
	return tx.Exec(ctx, `UPDATE hooks SET up_at = ?, down_checks = ?, probe_error = ? WHERE id = ?`, h.UpAt, h.DownChecks, h.ProbeError, h.ID)
}

// confirmOutage takes a removal as the provider's word that the receiver was failing up to it.
func (h *watchedHook) confirmOutage(ctx context.Context, tx *store.Tx, removedBy time.Time) error {
	span, err := gap.LatestSpan(ctx, tx, h.ID, gap.Down, "")
	if err != nil || !h.wasDown && h.down == "" || removedBy.Sub(span.Until.Time) > probeReach {
		return err
	}
	if span.Confirmed = true; span.Until.Before(removedBy) {
		span.Until = store.At(removedBy)
	}
	return span.Save(ctx, tx)
}
