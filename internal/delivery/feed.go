package delivery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/store"
)

const (
	loadBatch = 256
	// readyLife bounds how long a discard, or a change to a record, can go unnoticed.
	readyLife = 2 * time.Second
	// reloadSpacing keeps the tail of a backlog from costing a commit for each answer.
	reloadSpacing = 20 * time.Millisecond
	blockedPause  = 15 * time.Second
)

// feed is one hook's share of a lane.
type feed struct {
	hook    *catalog.Hook
	limiter *rate.Limiter
	key     string

	// waiting is set while the hook has pending deliveries, the first of them due at dueAt.
	waiting  bool
	dueAt    time.Time
	ready    []*queued
	loadedAt time.Time
	// stirred is set when something has happened that may let more deliveries be read.
	stirred  bool
	inFlight int

	refusal, refusals int
	triedAt           time.Time
	blockedUntil      time.Time
	// proven is set once deliveries have been prepared, which ends any problem about that.
	proven bool
}

func newFeed(hook *catalog.Hook) *feed {
	f := &feed{hook: hook}
	if hook.Rate > 0 {
		f.limiter = rate.NewLimiter(rate.Limit(hook.Rate), 1)
	}
	return f
}

func (f *feed) drop() { f.ready, f.loadedAt = nil, time.Time{} }

func (f *feed) wantsLoad(laneInFlight int) bool {
	age := time.Since(f.loadedAt)
	return age > readyLife || len(f.ready) == 0 && f.stirred && (laneInFlight == 0 || age > reloadSpacing)
}

// admit returns 0 if the hook's own caps let one more request start, and otherwise a time to wait.
func (f *feed) admit() time.Duration {
	if f.inFlight >= f.hook.Concurrency {
		return ackInterval
	}
	if f.limiter == nil || f.limiter.Allow() {
		return 0
	}
	return max(time.Duration((1-f.limiter.Tokens())/f.hook.Rate*float64(time.Second)), time.Microsecond)
}

// heads reads the due deliveries that have nothing pending before them about the same record,
// under any of the source's hooks on this receiver. A trial need not be due.
func (f *feed) heads(ctx context.Context, db *store.DB, m mode, limit int) ([]*queued, error) {
	clock := "d.due_at"
	if m == trying {
		clock = "d.not_before"
	}
	var siblings []int64
	for _, hook := range f.hook.Source.Hooks {
		if hook.ReceiverID == f.hook.ReceiverID {
			siblings = append(siblings, hook.ID)
		}
	}
	var heads []*queued
	// The no-op operators keep both planners on the record's index, and off the hook's whole backlog.
	err := db.Select(ctx, &heads, `
		SELECT d.*, (SELECT content FROM messages WHERE delivery_id = d.id) AS content FROM deliveries d
		WHERE d.hook_id = ? AND d.state = 'pending' AND `+clock+` <= ? AND (
			SELECT MIN(e.id) FROM deliveries e WHERE e.record = d.record AND e.state || '' = 'pending' AND e.hook_id + 0 IN (?)) = d.id
		ORDER BY d.due_at, d.id LIMIT ?`, f.hook.ID, store.At(db.Now()), siblings, limit)
	return heads, err
}

// load replaces the feed's ready deliveries. Everything answered must have been recorded.
func (l *lane) load(ctx context.Context, f *feed, m mode) error {
	limit := loadBatch
	if m == trying {
		limit = 2
	} else if f.limiter != nil {
		limit = min(limit, int(f.hook.Rate*readyLife.Seconds())+1)
	}
	heads, err := f.heads(ctx, l.DB, m, limit+f.inFlight)
	if err != nil {
		return err
	}
	heads = slices.DeleteFunc(heads, func(d *queued) bool { return l.busy[d.Record] })
	if m == trying && len(heads) > 1 {
		// A different one each time, so that one bad record does not pass for a dead receiver.
		heads = slices.DeleteFunc(heads, func(d *queued) bool { return d.ID == l.lastTrial })[:1]
	}
	f.ready, f.stirred = nil, false
	defer func() { f.loadedAt = time.Now() }()
	if len(heads) == 0 {
		return nil
	}
	outdated, err := l.prepare(ctx, f, heads)
	if err != nil {
		return l.block(ctx, f, err)
	}
	f.ready = slices.DeleteFunc(heads, func(d *queued) bool { return outdated[d.ID] })
	f.stirred = len(outdated) > 0
	if f.proven {
		return nil
	}
	f.proven = true
	l.blocked.Delete(f.hook.ID)
	return l.lease.Tx(ctx, func(tx *store.Tx) error {
		return alerting.Resolve(ctx, tx, blockedProblem(f.hook.ID), "They can be prepared again.")
	})
}

func (l *lane) prepare(ctx context.Context, f *feed, heads []*queued) (outdated map[int64]bool, err error) {
	if f.key, err = f.hook.SigningKey(ctx, l.DB); err != nil {
		return nil, err
	}
	batch := make([]Delivery, len(heads))
	for i, head := range heads {
		batch[i] = head.Delivery
	}
	l.preparing.Add(1)
	defer l.preparing.Add(-1)
	outdated, err = l.Vetter.Vet(ctx, l.lease, f.hook, batch, func(record string) bool { return l.busy[record] })
	if err != nil {
		return nil, fmt.Errorf("ask %s what changed while they waited: %w", f.hook.Source.Type.Title, err)
	}
	return outdated, nil
}

// block sets one hook aside for a while, and lets the lane go on with the others.
func (l *lane) block(ctx context.Context, f *feed, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	repeated := l.Blocked(f.hook.ID) != nil
	f.blockedUntil, f.proven = time.Now().Add(blockedPause), false
	l.blocked.Store(f.hook.ID, cause)
	l.Log.Info("deliveries cannot be prepared; they stay queued", "source", f.hook.Source.Name, "hook", f.hook.Label(), "error", cause)
	if !repeated {
		return nil
	}
	return l.lease.Tx(ctx, func(tx *store.Tx) error { return reportBlocked(ctx, tx, f.hook, cause) })
}
