package backfill

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
)

// step is what becomes of one event in one gap.
type step struct {
	event    *provider.Event
	target   *target
	position int
	verdict
	// entry is the event's place in the ledger, if it has one and is not to be sent again.
	entry *delivery.Entry
	// requeue is set if that delivery is held or failed, and is to be sent after all.
	requeue bool
	// twin is an earlier step of the batch that adds the same event for an overlapping gap.
	twin *step
}

func (s *step) adds() bool { return s.entry == nil && s.twin == nil && !s.deferred }

// state is that of the event's delivery once the step is taken.
func (s *step) state() delivery.State {
	switch {
	case s.twin != nil:
		return s.twin.state()
	case s.entry != nil && !s.requeue:
		return s.entry.State
	default:
		return s.verdict.state()
	}
}

// ledger is the entries of one batch's events, by hook and event id.
type ledger map[int64]map[string]delivery.Entry

func readLedger(ctx context.Context, db store.Reader, targets []*target, events []provider.Event) (ledger, error) {
	keys := map[int64][]delivery.Key{}
	for i := range events {
		hookID := targets[events[i].Want].hook.ID
		keys[hookID] = append(keys[hookID], delivery.Key{Record: events[i].Record, EventID: events[i].ID})
	}
	known := ledger{}
	for hookID, keys := range keys {
		var err error
		if known[hookID], err = delivery.Lookup(ctx, db, hookID, keys...); err != nil {
			return nil, err
		}
	}
	return known, nil
}

// entry returns nil for an event that is new, or that the gap is to send again.
func (l ledger) entry(t *target, event *provider.Event) *delivery.Entry {
	entry, ok := l[t.hook.ID][event.ID]
	settled := entry.State != delivery.Pending && entry.State != delivery.Held && entry.State != delivery.Failed
	if !ok || settled && entry.DeliveryID <= t.gap.AgainUpTo || entry.State == delivery.Flushed && t.overrules(event) {
		return nil
	}
	return &entry
}

// plan decides a batch. It reads nothing and writes nothing.
func plan(targets []*target, events []provider.Event, known ledger, now time.Time) []*step {
	type key struct {
		hookID  int64
		eventID string
	}
	added := map[key]*step{}
	steps := make([]*step, len(events))
	for i := range events {
		event, t := &events[i], targets[events[i].Want]
		steps[i] = &step{event: event, target: t, position: i, verdict: t.judge(event, now), entry: known.entry(t, event)}
	}
	// Those that are only recorded come last, so that they follow a twin that is to be sent.
	for _, s := range slices.SortedStableFunc(slices.Values(steps), func(a, b *step) int { return cmp.Compare(a.skip, b.skip) }) {
		if s.entry != nil {
			s.requeue, s.deferred = s.verdict == verdict{} && s.mayRequeue(), false
			continue
		}
		id := key{s.target.hook.ID, s.event.ID}
		if s.twin = added[id]; s.twin != nil {
			// What one gap knows to be missed is missed, whatever the other knows.
			if s.verdict == (verdict{}) {
				s.twin.hold = ""
			}
			s.deferred = false
		} else if s.adds() {
			added[id] = s
		}
	}
	holdUndone(steps)
	return steps
}

func (s *step) mayRequeue() bool {
	if s.entry.State == delivery.Failed {
		return s.target.vouched(s.event)
	}
	// Its body was not built again, so nothing has dispelled a doubt about it.
	return s.entry.State == delivery.Held && s.entry.Hold != delivery.Overtaken && (s.entry.Hold != delivery.Doubtful || s.target.gap.SendAll)
}

// holdUndone holds an event that has since been undone by a cancellation, unless the same receiver
// gets the cancellation after it.
func holdUndone(steps []*step) {
	byID := map[string][]*step{}
	for _, s := range steps {
		if s.twin == nil {
			byID[s.event.ID] = append(byID[s.event.ID], s)
		}
	}
	for _, s := range steps {
		if s.event.UndoneBy == "" || s.skip != "" || !s.adds() && !s.requeue {
			continue
		}
		if !slices.ContainsFunc(byID[s.event.UndoneBy], s.followedBy) {
			s.hold, s.requeue = delivery.Cancelled, false
		}
	}
}

func (s *step) followedBy(undoing *step) bool {
	later := undoing.adds() && (s.entry != nil || undoing.position > s.position) ||
		s.entry != nil && undoing.entry != nil && undoing.entry.DeliveryID > s.entry.DeliveryID
	// Held events are released gap by gap, so only two that are both pending keep their order.
	sure := s.state() == delivery.Pending && undoing.state() == delivery.Pending
	return later && sure && undoing.target.hook.ReceiverID == s.target.hook.ReceiverID
}
