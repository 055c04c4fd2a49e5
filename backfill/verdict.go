package backfill

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/window"
)

// target is a gap with all that the verdicts on its events rest on.
type target struct {
	gap          *gap.Gap
	hook         *catalog.Hook
	subscription provider.Declared
	evidence     gap.Evidence
	firstChecked time.Time
	// stalled is set while the provider's own queue has the events from queuedSince on.
	stalled     bool
	queuedSince time.Time
}

func newTarget(ctx context.Context, db store.Reader, hook *catalog.Hook, g *gap.Gap) (*target, error) {
	t := &target{gap: g, hook: hook}
	declared, _ := hook.Declared(g.Key)
	var err error
	if t.subscription, err = hook.Effective(ctx, db, declared); err != nil {
		return nil, err
	}
	if t.evidence, err = g.Evidence(ctx, db); err != nil {
		return nil, err
	}
	var seen struct{ First, Good, Born, Stalled store.Time }
	_, err = db.Find(ctx, &seen, `
		SELECT first_checked_at AS first, COALESCE(seen_at, 0) AS good, COALESCE(born_at, 0) AS born, COALESCE(stalled_since, 0) AS stalled
		FROM sources LEFT JOIN subscriptions ON hook_id = ? AND key = ? WHERE id = ?`, hook.ID, g.Key, hook.Source.ID)
	t.firstChecked, t.stalled = seen.First.Truncate(time.Second), !seen.Stalled.IsZero()
	t.queuedSince = window.Later(seen.Good.Add(-hook.Source.Type.Policy.Lookback), seen.Born.Time)
	return t, err
}

func (t *target) want() provider.Want {
	g := t.gap
	want := provider.Want{Subscription: t.subscription.Subscription, Window: g.Window(), KnownID: t.subscription.KnownID, Flushed: g.Flushed}
	want.Typed = g.Typed() && !g.Flushed
	want.Silent = slices.Contains([]gap.Cause{gap.Changed, gap.Replaced, gap.Disabled, gap.Missing}, g.Cause)
	if g.Cause == gap.Requested {
		want.Subscription.Events = slices.DeleteFunc(slices.Clone(want.Subscription.Events), func(event string) bool { return !slices.Contains(g.Events.V, event) })
	}
	return want
}

// verdict is what to do with an event that our own records do not show as received.
// The zero value sends it.
type verdict struct {
	hold delivery.Hold
	// deferred leaves it to the provider's retries. A later search judges it again.
	deferred bool
	// skip is Received or Flushed for an event that is only recorded.
	skip delivery.State
}

func (v verdict) state() delivery.State {
	if v.hold != "" {
		return delivery.Held
	}
	return cmp.Or(v.skip, delivery.Pending)
}

func earliest(event *provider.Event) time.Time { return cmp.Or(event.Earliest, event.At) }

// vouched reports whether an operator has said that the event was missed.
func (t *target) vouched(event *provider.Event) bool {
	g := t.gap
	// What was found by comparing with the present may have happened after a window that ended earlier.
	mayBeLater := !event.Earliest.IsZero() && event.At.After(g.Until.Time) && g.Until.Add(time.Minute).Before(g.TypedAt.Time)
	return g.Typed() && !earliest(event).Before(g.TypedSince.Time) && !mayBeLater
}

// retrySpan is how long the provider may be retrying an event without our seeing it.
func (t *target) retrySpan() time.Duration {
	if t.hook.Queues() {
		return 0
	}
	return t.hook.Source.Type.Policy.RetrySpan
}

func (t *target) missed(event *provider.Event) bool {
	return event.Verdict == provider.Missed || t.evidence.Missed(earliest(event), event.At, t.retrySpan())
}

// overrules reports whether this gap knows better than one that left the event to a flush.
func (t *target) overrules(event *provider.Event) bool {
	return !t.gap.Flushed && (t.vouched(event) || t.missed(event) || !event.Earliest.IsZero())
}

// judge weighs a repeat, which can ship an order twice, against a delay. Nothing is ever dropped.
func (t *target) judge(event *provider.Event, now time.Time) verdict {
	switch {
	case t.gap.Flushed:
		return verdict{skip: delivery.Flushed}
	case event.Verdict == provider.Received && (t.gap.AgainUpTo == 0 || event.Message.Body == nil):
		return verdict{skip: delivery.Received}
	}
	v := t.weigh(event, now)
	if event.Doubt != "" && !v.deferred && !t.gap.SendAll {
		v.hold = delivery.Doubtful
	}
	return v
}

func (t *target) weigh(event *provider.Event, now time.Time) verdict {
	vouched := t.vouched(event)
	repeatable := event.Kind == provider.State || event.OriginalID
	if vouched {
		// The operator cannot have known how retries after that moment would go.
		now = t.gap.TypedAt.Time
	}
	// A state event from after the gap stands in for one inside it, which nobody is retrying.
	retrying := t.retrySpan() > 0 && t.gap.Window().Contains(event.At) && t.evidence.LastRetry(event.At, t.retrySpan()).After(now)
	switch {
	case t.gap.SendAll || t.hook.DuplicatesOK:
		return verdict{}
	case !vouched && event.At.Before(t.firstChecked):
		return verdict{hold: delivery.Early}
	case t.missed(event):
		return verdict{}
	case t.stalled && !event.At.Before(t.queuedSince):
		return verdict{hold: delivery.Retrying}
	case retrying && !vouched:
		return verdict{deferred: true}
	case repeatable:
		return verdict{}
	case retrying:
		return verdict{hold: delivery.Retrying}
	case vouched:
		return verdict{}
	default:
		return verdict{hold: delivery.Unknown}
	}
}
