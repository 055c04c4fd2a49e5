package backfill

import (
	"context"
	"time"

	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
)

// target is a gap with all that the verdicts on its events rest on.
type target struct {
	gap          *gap.Gap
	hook         *catalog.Hook
	subscription provider.Subscription
	evidence     gap.Evidence
	firstChecked time.Time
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
	var firstChecked store.Time
	_, err = db.Find(ctx, &firstChecked, `SELECT first_checked_at FROM sources WHERE id = ?`, hook.Source.ID)
	t.firstChecked = firstChecked.Truncate(time.Second)
	return t, err
}

// verdict is what to do with an event that our own records do not show as received.
// The zero value sends it.
type verdict struct {
	hold delivery.Hold
	// deferred leaves it to the provider's retries. A later search judges it again.
	deferred bool
}

// vouched reports whether an operator has said that the event was missed.
func (t *target) vouched(event *provider.Event) bool {
	return t.gap.Typed() && !event.At.Before(t.gap.TypedSince.Time)
}

// judge weighs a repeat, which can ship an order twice, against a delay. Nothing is ever dropped.
func (t *target) judge(event *provider.Event, now time.Time) verdict {
	v := t.weigh(event, now)
	if event.Doubt != "" && !v.deferred && !t.gap.SendAll {
		v.hold = delivery.Doubtful
	}
	return v
}

func (t *target) weigh(event *provider.Event, now time.Time) verdict {
	retrySpan := t.hook.Source.Type.Policy.RetrySpan
	vouched := t.vouched(event)
	repeatable := event.Kind == provider.State || event.OriginalID
	if vouched {
		// The operator cannot have known how retries after that moment would go.
		now = t.gap.TypedAt.Time
	}
	// A state event from after the gap stands in for one inside it, which nobody is retrying.
	retrying := t.gap.Window().Contains(event.At) && t.evidence.LastRetry(event.At, retrySpan).After(now)
	switch {
	case t.gap.SendAll || t.hook.DuplicatesOK:
		return verdict{}
	case !vouched && event.At.Before(t.firstChecked):
		return verdict{hold: delivery.Early}
	case t.evidence.Missed(event.At, retrySpan):
		return verdict{}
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
