// Package wait holds the pauses and polling loops that the stages share.
package wait

import (
	"context"
	"time"
)

// For pauses for d, or until ctx ends.
func For(ctx context.Context, d time.Duration) error {
	return Bell(nil).For(ctx, d)
}

// Backoff doubles first with each failure after the first, up to longest.
func Backoff(failures int, first, longest time.Duration) time.Duration {
	return min(first<<min(max(failures-1, 0), 20), longest)
}

// Bell wakes a polling loop early. Work always travels through the store, so a missed ring
// costs only time.
type Bell chan struct{}

// NewBell returns a Bell that remembers one ring.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// For pauses for d, until the bell rings, or until ctx ends.
func (b Bell) For(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-b:
	case <-ctx.Done():
	}
	return ctx.Err()
}
