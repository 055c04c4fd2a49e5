package watchers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/window"
)

// clockTolerance is how far a provider's creation time may lie outside our own observations.
const clockTolerance = 5 * time.Minute

// causes runs from the mildest to the worst. A gap keeps the worst that it has had.
var causes = []gap.Cause{gap.ReceiverDown, gap.Failing, gap.Paused, gap.Changed, gap.Replaced, gap.Disabled, gap.Missing}

// trouble is a reason to think that events are being lost, and since when.
type trouble struct {
	cause   gap.Cause
	since   time.Time
	undated bool
	// dead is set if the provider is sending this receiver nothing.
	dead bool
}

// troubleOf returns what is wrong with a subscription. Its cause is empty if nothing is.
func (c *check) troubleOf(sub *watched) trouble {
	// The provider may have been failing unseen for this long before the last good look.
	t := trouble{since: sub.SeenAt.Add(-c.Type.Policy.Lookback)}
	live := sub.match.Live
	if live != nil && !live.LastSuccess.IsZero() {
		t.since = live.LastSuccess
	} else if sub.SeenAt.IsZero() {
		t.since, t.undated = c.listedAt, true
	}
	switch sub.match.Drift {
	case Missing:
		t.cause, t.dead = gap.Missing, true
	case Disabled:
		t.cause, t.dead = gap.Disabled, true
	case Paused:
		t.cause = gap.Paused
	case Failing:
		t.cause = gap.Failing
	case Changed:
		// If it is as we last saw it, the config has changed, and the old receiver has the events.
		if !sub.SeenAt.IsZero() && len(differences(sub.Settings.V, live.Subscription)) > 0 {
			t = trouble{cause: gap.Changed, since: sub.SeenAt.Time, dead: live.URL != sub.declared.URL && live.URL != sub.Settings.V.URL}
		}
	case None, Unseen:
	}
	if t.cause == "" && sub.replaced() {
		t.cause = gap.Replaced
	}
	if t.cause == "" && sub.hook.outage && sub.match.Drift != Unseen {
		t = c.outageOf(sub.hook)
	}
	return t
}

func (c *check) outageOf(hook *watchedHook) trouble {
	return trouble{cause: gap.ReceiverDown, since: cmp.Or(hook.UpAt.Time, c.listedAt)}
}

// observeReceiver is observe for a check whose listing failed. A receiver that is down loses
// events whether or not the provider answers us.
func (c *check) observeReceiver(ctx context.Context, tx *store.Tx, sub *watched) error {
	if sub.hook.outage && sub.Drift != Unseen {
		if err := c.openGap(ctx, tx, sub, c.outageOf(sub.hook)); err != nil {
			return err
		}
	}
	if sub.gap == nil || sub.gap.Cause != gap.ReceiverDown {
		return nil
	}
	if sub.hook.down == "" {
		if err := sub.closeGap(ctx, tx, time.Time{}); err != nil {
			return err
		}
	}
	return c.raiseGap(ctx, tx, sub)
}

// replaced reports whether the subscription vanished and came back between two checks.
func (w *watched) replaced() bool {
	return w.match.Live != nil && w.LiveID != "" && w.match.Live.ID != w.LiveID && w.Drift != Missing
}

// observe brings a subscription's evidence, gap and memory up to date with its match.
func (c *check) observe(ctx context.Context, tx *store.Tx, sub *watched) error {
	t := c.troubleOf(sub)
	bornAt := c.bornAt(sub)
	if err := c.recordDeath(ctx, tx, sub, t, bornAt); err != nil {
		return err
	}
	if t.cause != "" {
		if err := c.openGap(ctx, tx, sub, t); err != nil {
			return err
		}
	}
	if sub.gap != nil && sub.gap.Phase == gap.Open {
		if sub.match.Drift == None && sub.hook.down == "" {
			if err := sub.closeGap(ctx, tx, bornAt); err != nil {
				return err
			}
		}
		if err := c.raiseGap(ctx, tx, sub); err != nil {
			return err
		}
	}
	return c.remember(ctx, tx, sub)
}

// bornAt returns when a subscription that is new to us was created, by the clock that also dates
// its events. It is zero if the subscription is not new, or if that time cannot be right.
func (c *check) bornAt(sub *watched) time.Time {
	live := sub.match.Live
	if live == nil || live.ID == sub.LiveID {
		return time.Time{}
	}
	plausible := window.Window{Since: window.Later(sub.SeenAt.Time, sub.DriftSince.Time).Add(-clockTolerance), Until: c.listedAt.Add(clockTolerance)}
	if !plausible.Contains(live.CreatedAt) {
		return time.Time{}
	}
	return live.CreatedAt
}

// recordDeath keeps the span in which the subscription is known to have sent nothing.
func (c *check) recordDeath(ctx context.Context, tx *store.Tx, sub *watched, t trouble, bornAt time.Time) error {
	span := gap.Span{HookID: sub.HookID, Kind: gap.Dead, Key: sub.Key, Since: store.At(c.listedAt), Until: store.At(c.listedAt)}
	reborn := !bornAt.IsZero() && sub.Drift == Missing
	switch {
	case sub.Drift == Missing && sub.match.Live != nil && sub.match.Live.ID == sub.LiveID:
		// The listings were wrong, and it may have been delivering all along.
		return gap.Retract(ctx, tx, sub.HookID, sub.Key, sub.DriftSince.Time)
	case reborn || t.dead && sub.Drift == sub.match.Drift:
		latest, err := gap.LatestSpan(ctx, tx, sub.HookID, gap.Dead, sub.Key)
		if err != nil {
			return err
		}
		if reborn {
			span.Since, span.Until = store.At(bornAt), store.At(bornAt)
		}
		// Given longer between two looks, it could have come back, delivered, and been removed again.
		unbroken := span.Until.Sub(latest.Until.Time) <= max(c.Type.Policy.RetrySpan, probeReach)
		if unbroken && !latest.Until.Before(sub.DriftSince.Truncate(time.Millisecond)) {
			span.ID = latest.ID
		}
	case t.dead && t.cause != gap.Changed && !sub.SeenAt.IsZero():
		if err := sub.hook.confirmOutage(ctx, tx, c.listedAt); err != nil {
			return err
		}
	case t.dead:
	case t.cause == gap.Replaced && !bornAt.IsZero():
		// It was dead for at least a moment, which is enough to have ended its retries.
		span.Since, span.Until = store.At(bornAt), store.At(bornAt)
	default:
		return nil
	}
	return span.Save(ctx, tx)
}

// planGap opens a gap for the trouble, or widens the open one. It reports whether anything changed.
func (w *watched) planGap(t trouble) bool {
	since := t.since.Truncate(time.Second)
	if w.gap == nil || w.gap.Phase != gap.Open {
		w.gap = &gap.Gap{HookID: w.HookID, Key: w.Key, Phase: gap.Open, Cause: t.cause, Since: store.At(since), Undated: t.undated}
		return true
	}
	if slices.Index(causes, t.cause) <= slices.Index(causes, w.gap.Cause) {
		return false
	}
	w.gap.Cause, w.gap.Since = t.cause, store.At(window.Earlier(w.gap.Since.Time, since))
	return true
}

func (c *check) openGap(ctx context.Context, tx *store.Tx, sub *watched, t trouble) error {
	if !sub.planGap(t) {
		return nil
	}
	if err := sub.gap.Save(ctx, tx); err != nil {
		return err
	}
	c.Log.Info("gap open", "gap", sub.gap.ID, "source", c.Name, "event", sub.Key, "cause", sub.gap.Cause, "since", sub.gap.Since.UTC())
	return nil
}

func (w *watched) closeGap(ctx context.Context, tx *store.Tx, bornAt time.Time) error {
	until := tx.Now
	if !bornAt.IsZero() && !w.hook.wasDown {
		// An event of the same second may have come just before the new subscription, or just after.
		until = bornAt.Truncate(time.Second).Add(time.Second)
	}
	w.gap.Phase, w.gap.Until = gap.Due, store.At(until)
	return w.gap.Save(ctx, tx)
}

func (c *check) remember(ctx context.Context, tx *store.Tx, sub *watched) error {
	live, drift := sub.match.Live, sub.match.Drift
	if drift != sub.Drift {
		if drift == None {
			if err := alerting.Resolve(ctx, tx, repairProblem(sub.HookID, sub.Key), "It is as declared again."); err != nil {
				return err
			}
		}
		sub.Drift, sub.DriftSince = drift, store.At(c.listedAt)
	}
	if live != nil {
		sub.LiveID = live.ID
		if drift == None || sub.Settings.V.Key == "" {
			sub.Settings.V = live.Subscription
		}
		if drift == None {
			sub.SeenAt = store.At(c.listedAt)
		}
		// Only a delivery from the provider itself shows that the receiver has the new secret.
		if sub.Handover != "" && live.LastSuccess.After(sub.RepairedAt.Time) {
			sub.Handover = ""
			if err := alerting.Resolve(ctx, tx, secretProblem(sub.HookID, sub.Key), "The receiver accepts the new secret."); err != nil {
				return err
			}
		}
	}
	return sub.save(ctx, tx)
}
