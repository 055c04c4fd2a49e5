// Package window is the arithmetic of time spans, and reads times as people type them.
package window

import (
	"time"

	"github.com/hookmedic/hookmedic/internal/text"
)

// Window is the span from Since up to, but not including, Until. A zero Until has no end yet.
type Window struct {
	Since time.Time
	Until time.Time
}

// Contains reports whether t lies in the window.
func (w Window) Contains(t time.Time) bool { return !t.Before(w.Since) && w.EndsAfter(t) }

// EndsAfter reports whether the window reaches beyond t.
func (w Window) EndsAfter(t time.Time) bool { return w.Until.IsZero() || w.Until.After(t) }

// Empty reports whether no moment lies in the window.
func (w Window) Empty() bool { return !w.EndsAfter(w.Since) }

func (w Window) String() string {
	if w.Until.IsZero() {
		return "since " + text.Time(w.Since)
	}
	return text.Time(w.Since) + " to " + text.Time(w.Until)
}

// Earlier returns the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
