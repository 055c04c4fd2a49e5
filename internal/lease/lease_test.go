package lease

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
)

func newHolder(t *testing.T, location string) *Holder {
	t.Helper()
	holder, err := NewHolder(storetest.Open(t, location))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = holder.Close() })
	return holder
}

func nothing(context.Context, *Lease) error { return nil }

func TestOneHolderAtATime(t *testing.T) {
	location := storetest.Location(t)
	var inside, turns atomic.Int64
	var racing sync.WaitGroup
	for range 3 {
		holder := newHolder(t, location)
		for range 2 {
			racing.Go(func() {
				if err := holder.Await(t.Context(), "work", func(context.Context, *Lease) error {
					defer inside.Add(-1)
					if turns.Add(1); inside.Add(1) > 1 {
						return errors.New("two holders at once")
					}
					time.Sleep(20 * time.Millisecond)
					return nil
				}); err != nil {
					t.Error(err)
				}
			})
		}
	}
	if racing.Wait(); turns.Load() != 6 {
		t.Fatalf("turns = %d", turns.Load())
	}
}

func TestStalledHolderCanWriteNothingAndIsStopped(t *testing.T) {
	location := storetest.Location(t)
	stalled, other := newHolder(t, location), newHolder(t, location)
	stalled.life = 4 * time.Second
	err := stalled.Try(t.Context(), "work", func(ctx context.Context, held *Lease) error {
		if err := other.db.Tx(ctx, func(tx *store.Tx) error { return tx.Exec(ctx, `UPDATE leases SET expires_at = 1`) }); err != nil {
			t.Fatal(err)
		}
		if err := other.Try(t.Context(), "work", nothing); err != nil {
			t.Fatal(err)
		}
		write := func(tx *store.Tx) error { return tx.Exec(t.Context(), `INSERT INTO channels VALUES ('late', 1)`) }
		if err := held.Tx(t.Context(), write); !errors.Is(err, ErrLost) {
			t.Errorf("late write: %v", err)
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if found, _ := other.db.Find(t.Context(), new(string), `SELECT name FROM channels`); found || !errors.Is(err, ErrLost) {
		t.Fatalf("written = %v, error = %v", found, err)
	}
}

func TestLongWorkKeepsItsLease(t *testing.T) {
	location := storetest.Location(t)
	worker, other := newHolder(t, location), newHolder(t, location)
	worker.life = 2 * time.Second
	if err := worker.Try(t.Context(), "work", func(ctx context.Context, _ *Lease) error {
		time.Sleep(worker.life * 5 / 4)
		if err := other.Try(ctx, "work", nothing); !errors.Is(err, ErrHeld) {
			t.Errorf("the other holder got %v", err)
		}
		return ctx.Err()
	}); err != nil {
		t.Fatal(err)
	}
}

func TestDeadHoldersLeaseIsFreeAtOnceOnSQLite(t *testing.T) {
	location := filepath.Join(t.TempDir(), "a.db")
	dead, next := newHolder(t, location), newHolder(t, location)
	if _, err := dead.acquire(t.Context(), "work"); err != nil {
		t.Fatal(err)
	}
	if err := next.Try(t.Context(), "work", nothing); !errors.Is(err, ErrHeld) {
		t.Fatalf("while it lives: %v", err)
	}
	if err := errors.Join(dead.lock.Close(), next.Try(t.Context(), "work", nothing)); err != nil {
		t.Fatal(err)
	}
}
