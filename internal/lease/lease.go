// Package lease lets the daemon and commands share a database without doing the same work twice.
//
// A lease is a row with a holder, a term and an expiry on the database's clock. Each new holder
// raises the term, and a write through a lease commits only while its term is current, so a process
// that stalled and lost its lease cannot record anything. A holder that cannot renew stops its work
// before the lease expires.
//
// On SQLite each process also locks a file. The system frees that lock when the process dies, so
// its leases can be taken over at once rather than at their expiry.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/wait"
)

const (
	// postgresLife is also how long the work of a killed process waits.
	postgresLife = 9 * time.Second
	// sqliteLife matters only for a process that is alive but stuck.
	sqliteLife = time.Minute
	lockSuffix = ".holder"
)

var (
	// ErrHeld means that the work is being done elsewhere.
	ErrHeld = errors.New("another hookmedic is doing this work")
	// ErrLost means that the work has passed to another holder.
	ErrLost = errors.New("this work has passed to another hookmedic")
)

// Holder takes leases on behalf of one process.
type Holder struct {
	db   *store.DB
	id   string
	life time.Duration
	lock *flock.Flock
}

// NewHolder registers this process. Close it when all its work has ended.
func NewHolder(db *store.DB) (*Holder, error) {
	holder := &Holder{db: db, id: rand.Text(), life: postgresLife}
	if db.LockDir() == "" {
		return holder, nil
	}
	holder.life = sqliteLife
	holder.lock = flock.New(holder.lockPath(holder.id))
	if err := holder.lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", holder.lock.Path(), err)
	}
	return holder, nil
}

// Close withdraws the process.
func (h *Holder) Close() error {
	if h.lock == nil {
		return nil
	}
	err := h.lock.Close()
	_ = os.Remove(h.lock.Path()) // Another process may have cleared it since it was unlocked.
	return err
}

func (h *Holder) lockPath(id string) string { return filepath.Join(h.db.LockDir(), id+lockSuffix) }

// died reports whether the process with the given id is known to be gone.
func (h *Holder) died(id string) bool {
	if h.lock == nil || id == h.id {
		return false
	}
	theirs := flock.New(h.lockPath(id))
	free, _ := theirs.TryLock() // In doubt the holder lives, and its lease runs out.
	_ = theirs.Close()
	if free {
		_ = os.Remove(theirs.Path())
	}
	return free
}

// Lease is the right to do one piece of work. It is a store.Writer.
type Lease struct {
	holder *Holder
	name   string
	term   int64
}

// Try does work under the named lease, or returns ErrHeld. The work's context ends if it is lost.
func (h *Holder) Try(ctx context.Context, name string, work func(context.Context, *Lease) error) error {
	lease, err := h.acquire(ctx, name)
	if err != nil {
		return err
	}
	workCtx, stopWork := context.WithCancelCause(ctx)
	defer stopWork(nil)
	// Renewal outlasts ctx, since work that is asked to stop still records what it did.
	renewCtx, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { lease.renew(renewCtx, stopWork) })

	err = work(workCtx, lease)
	stopRenewing()
	renewing.Wait()
	lease.release(ctx)
	if err != nil && errors.Is(context.Cause(workCtx), ErrLost) {
		return ErrLost
	}
	return err
}

// Await is Try, but waits for its turn.
func (h *Holder) Await(ctx context.Context, name string, work func(context.Context, *Lease) error) error {
	for {
		if err := h.Try(ctx, name, work); !errors.Is(err, ErrHeld) {
			return err
		}
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func (h *Holder) acquire(ctx context.Context, name string) (*Lease, error) {
	clock := h.db.ClockSQL()
	var current string
	held, err := h.db.Find(ctx, &current, `SELECT holder FROM leases WHERE name = ? AND expires_at > `+clock, name)
	if err != nil {
		return nil, err
	}
	if held && !h.died(current) {
		return nil, ErrHeld
	}
	lease := &Lease{holder: h, name: name}
	return lease, h.db.Tx(ctx, func(tx *store.Tx) error {
		won, err := tx.Find(ctx, &lease.term, `
			INSERT INTO leases (name, holder, term, expires_at) VALUES (?, ?, 1, `+clock+` + ?)
			ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, term = leases.term + 1, expires_at = excluded.expires_at
			WHERE leases.expires_at <= `+clock+` OR leases.holder = ?
			RETURNING term`, name, h.id, h.life.Milliseconds(), current)
		if err == nil && !won {
			return ErrHeld
		}
		return err
	})
}

// Tx runs work in a transaction that commits only if the lease is still ours.
func (l *Lease) Tx(ctx context.Context, work func(*store.Tx) error) error {
	return l.holder.db.Tx(ctx, func(tx *store.Tx) error {
		if err := work(tx); err != nil {
			return err
		}
		// Last, so that a long transaction does not keep the row from being renewed.
		return l.extend(ctx, tx, l.holder.life)
	})
}

func (l *Lease) extend(ctx context.Context, tx *store.Tx, by time.Duration) error {
	changed, err := tx.Change(ctx, `UPDATE leases SET expires_at = `+l.holder.db.ClockSQL()+` + ? WHERE name = ? AND term = ?`,
		by.Milliseconds(), l.name, l.term)
	if err == nil && changed == 0 {
		return ErrLost
	}
	return err
}

func (l *Lease) renew(ctx context.Context, stopWork context.CancelCauseFunc) {
	life := l.holder.life
	trust := life * 8 / 9
	distrust := time.AfterFunc(trust, func() { stopWork(ErrLost) })
	defer distrust.Stop()
	for wait.For(ctx, life/4) == nil {
		asked := time.Now()
		switch err := l.Tx(ctx, func(*store.Tx) error { return nil }); {
		case err == nil:
			distrust.Reset(trust - time.Since(asked))
		case errors.Is(err, ErrLost):
			stopWork(ErrLost)
			return
		}
	}
}

func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), postgresLife)
	defer cancel()
	// If this fails, the lease runs out by itself.
	_ = l.holder.db.Tx(ctx, func(tx *store.Tx) error { return l.extend(ctx, tx, -time.Hour) })
}
