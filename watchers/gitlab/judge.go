package gitlab

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers/gitlab/history"
)

// candidate is an event without its message.
type candidate struct {
	occurrence
	provider.Event
}

func switches(all []occurrence) map[string]time.Time {
	latest := map[string]time.Time{}
	for _, o := range all {
		if o.attempt != nil && o.attempt.Arrived && o.attempt.Switch {
			latest[o.attempt.Record] = window.Later(latest[o.attempt.Record], o.at())
		}
	}
	return latest
}

// judge returns an occurrence's event, unless it is not the window's or cannot be recovered.
func (r *recovery) judge(o occurrence) (candidate, bool) {
	judge := r.judgeLogged
	if o.attempt == nil {
		judge = r.judgeUnlogged
	}
	event, mark, ok := judge(o)
	event.Want, event.At, event.Kind, event.Version = r.index, o.at(), mark.Kind, mark.Version
	// What a template has rendered names no record, so its kind of event keeps the order.
	event.Record = cmp.Or(mark.Record, event.Name)
	if mark.Switch && r.switched[mark.Record].After(event.At) {
		event.Doubt = "the receiver has since been told that it was closed, reopened or merged"
	}
	return candidate{o, event}, ok
}

func (r *recovery) judgeUnlogged(o occurrence) (event provider.Event, mark history.Mark, ok bool) {
	h := o.happening
	if wanted := h.Within(r.Window) || r.overhangs(h.At) && r.record.Complete(h.At); !r.rebuilds || !wanted {
		return event, mark, false
	}
	if h.Hides != "" {
		r.lose(h.Hides, "GitLab logged no attempt at them, and its API does not show enough to rebuild them")
	}
	event = provider.Event{ID: h.ID(), Name: h.Event, Fidelity: provider.Rebuilt, Doubt: h.Doubt}
	if r.record.Complete(h.At) {
		event.Verdict = provider.Missed
	}
	return event, h.Mark, h.Build != nil
}

func (r *recovery) judgeLogged(o occurrence) (event provider.Event, mark history.Mark, ok bool) {
	attempt, h := o.attempt, o.happening
	// An attempt at an event that the hook does not subscribe to is somebody's test.
	if !slices.Contains(r.Subscription.Events, attempt.Event) || !r.covers(attempt) && (h == nil || !r.Window.Contains(h.At)) {
		return event, mark, false
	}
	if attempt.Branch() != "" && !r.branches.MatchString(attempt.Branch()) {
		return event, mark, false
	}
	event, mark = provider.Event{ID: attempt.Name, Name: attempt.Event, Fidelity: provider.Rebuilt, Verdict: provider.Missed}, attempt.Mark
	if event.OriginalID, event.Doubt = attempt.HasKey, attempt.Doubt; attempt.Arrived {
		event.Verdict, event.Doubt = provider.Received, ""
	}
	if attempt.Undated && h == nil {
		event.Earliest = attempt.Started
	}
	if h != nil {
		if claim, claimed := r.record.Claims[h.ID()]; claimed && attempt.ID > claim.After {
			event.ID = claim.ID
		}
		if attempt.Blank {
			mark = h.Mark
		}
	}
	switch {
	case attempt.Kept() && !attempt.Blank:
		event.Fidelity = provider.Exact
	case h == nil || h.Build == nil:
		if !attempt.Arrived {
			r.lose("failed "+attempt.Event+" events whose bodies the log lacks", "they were too large to log, their ref was redacted or their template failed, and they could not be rebuilt")
		}
		return event, mark, false
	}
	return event, mark, true
}
