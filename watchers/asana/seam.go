package asana

import (
	"context"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/window"
)

// sameMoment is how far the time of an event may lie from that of the task or story that shows it.
const sameMoment = 5 * time.Second

// seam is the journalled events that lie in a hole or at its edges, where a rebuild finds them too.
//
// One that was read before the hole is sent, and its rebuilt twin is not. One that was read after
// the hole gives way to its twin: an earlier search may have sent that before the stream caught up.
type seam map[likeness][]journalled

// likeness is what a journalled event and its rebuilt twin share, besides a time.
type likeness struct{ action, resource, parent, field string }

type journalled struct {
	at time.Time
	// lateID is the event's id if it was read after the hole.
	lateID string
}

func likenessOf(e *event) likeness {
	return likeness{action: e.Action, resource: e.subject().GID, parent: e.container(), field: e.field()}
}

func (r *recovery) seamOf(ctx context.Context, o hole, span window.Window) (seam, error) {
	near := window.Window{Since: span.Since.Add(-sameMoment), Until: span.Until.Add(sameMoment)}
	divide := r.keyAfter(o)
	s := seam{}
	for late, keys := range map[bool][2]string{false: {r.journal.pageKey(near.Since), divide}, true: {divide, r.journal.endKey()}} {
		for read, err := range r.journal.pages(ctx, keys[0], keys[1]) {
			if err != nil {
				return nil, err
			}
			for i := range read.Events {
				if e := &read.Events[i]; near.Contains(e.CreatedAt.Time) {
					s.add(e, late, r.workspace)
				}
			}
		}
	}
	return s, nil
}

func (s seam) add(e *event, late bool, workspace string) {
	like, entry := likenessOf(e), journalled{at: e.CreatedAt.Time}
	if late {
		entry.lateID = e.id(workspace)
	}
	s[like] = append(s[like], entry)
	// Any change accounts for the one that is rebuilt from nothing but the task's modified_at.
	if !late && e.Action == changed && like.field != unknownField {
		like.field = unknownField
		s[like] = append(s[like], entry)
	}
}

// claim returns the journalled twin of a rebuilt event. Each has one twin at most.
func (s seam) claim(rebuilt *event) (twin journalled, found bool) {
	like := likenessOf(rebuilt)
	distance := func(j journalled) time.Duration { return j.at.Sub(rebuilt.CreatedAt.Time).Abs() }
	nearest := -1
	for i, candidate := range s[like] {
		if distance(candidate) <= sameMoment && (nearest < 0 || distance(candidate) < distance(twin)) {
			nearest, twin = i, candidate
		}
	}
	if nearest >= 0 {
		s[like] = slices.Delete(s[like], nearest, nearest+1)
	}
	return twin, nearest >= 0
}
