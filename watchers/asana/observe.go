package asana

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
)

const (
	// pagesPerTurn keeps one resource's backlog from holding up the others until their tokens die.
	pagesPerTurn = 50
	tokenLife    = 24 * time.Hour
	// freshListing is how long after a check its hooks are taken to be as it found them.
	freshListing  = 10 * time.Second
	sweepInterval = time.Hour
)

// reader brings one journal up to date.
type reader struct {
	*source
	journal
	startedAt time.Time
	// healthy is set if the check has just found that all the resource's hooks have been delivering.
	healthy  bool
	progress func(step string, done, total int64)
	read     int64
}

// Observe is not slow work: a sync token lasts 24 hours at best, and less under load.
func (s *source) Observe(ctx context.Context, observation provider.Observation) error {
	now := s.host.Now()
	healthy := map[string]bool{}
	for _, sub := range observation.Subscriptions {
		if resource := resourceOf(sub.Subscription); s.journalling && s.CanRecover(sub.Subscription) == nil {
			others, seen := healthy[resource]
			healthy[resource] = (others || !seen) && sub.GapOpenedAt.IsZero() &&
				sub.Live != nil && sub.Live.Health == provider.Active && now.Sub(sub.Live.CreatedAt) > eventLag+freshListing
		}
	}
	var behind []*reader
	for _, resource := range slices.Sorted(maps.Keys(healthy)) {
		j, err := s.journalOf(ctx, resource)
		if err != nil {
			return err
		}
		behind = append(behind, &reader{source: s, journal: j, startedAt: now, healthy: healthy[resource], progress: observation.Progress})
	}
	var failures []error
	for len(behind) > 0 {
		behind = slices.DeleteFunc(behind, func(r *reader) bool {
			more, err := r.turn(ctx)
			failures = append(failures, err)
			return !more
		})
	}
	return errors.Join(append(failures, s.sweep(ctx, observation.KeepSince))...)
}

// turn reads some pages, and reports whether there are more. It never does so after an error.
func (r *reader) turn(ctx context.Context) (more bool, err error) {
	err = r.edit(ctx, func(ctx context.Context, editor provider.Editor, h *head) error {
		for range pagesPerTurn {
			var read page
			if read, more, err = r.advance(ctx, h); err != nil {
				return err
			}
			if err := r.save(ctx, editor, h, read); err != nil || !more {
				return err
			}
			if r.read += int64(len(read.Events)); r.progress != nil {
				r.progress("copying the events of resource "+r.resource, r.read, 0)
			}
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("copy the events of resource %s: %w", r.resource, err)
	}
	return more, nil
}

// advance moves the head over one answer, and returns the events to store with it.
func (r *reader) advance(ctx context.Context, h *head) (read page, more bool, err error) {
	askedAt := r.host.Now()
	answer, err := r.stream(ctx, r.resource, h.Sync)
	now := r.host.Now()
	switch {
	case refused(err):
		// No scope covers the stream, and teams and portfolios have none. That is for a gap to report.
		h.Obstacle = fmt.Sprintf("Asana refuses its event stream (%v), which takes a project, task or goal, and a personal token or an app with full permissions", err)
		if h.Sync != "" && now.Sub(h.current().Until) > tokenLife {
			h.end(h.Obstacle)
		}
		h.stamp(nil, now)
		return page{}, false, nil
	case err != nil:
		return page{}, false, err
	case answer.restarted:
		if len(h.Runs) == 0 && r.healthy {
			h.Vouched = now.Add(-eventLag - freshListing)
		}
		h.begin(answer.sync, window.Later(now, answer.date))
		h.Obstacle = ""
		return page{}, false, nil
	}
	read = page{After: h.current().Until, Events: answer.events}
	reached := h.stamp(answer.events, now)
	if !answer.more {
		reached = askedAt
	}
	h.Sync, h.Obstacle, h.current().Until = answer.sync, "", window.Later(h.current().Until, reached)
	// A stream that grows faster than we may read it has no end to wait for.
	return read, answer.more && reached.Before(r.startedAt.Add(eventLag)), nil
}

// sweep forgets old events, also in the journals whose hooks have left the config. Those of other
// sources are left to them, as their gaps may need more.
func (s *source) sweep(ctx context.Context, keepSince time.Time) error {
	now := s.host.Now()
	if now.Sub(time.Unix(s.sweptAt.Load(), 0)) < sweepInterval {
		return nil
	}
	for entry, err := range s.memory().Scan(ctx, headPrefix, headPrefix+lastKey) {
		name := strings.TrimPrefix(entry.Key, headPrefix)
		if _, slot, _ := strings.Cut(name, "/"); err == nil && !s.othersKeep(slot) {
			err = journal{memory: s.memory(), name: name}.forget(ctx, keepSince)
		}
		if err != nil {
			return fmt.Errorf("forget old events: %w", err)
		}
	}
	s.sweptAt.Store(now.Unix())
	return nil
}
