package provider

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/hookmedic/hookmedic/internal/budget"
)

// Host is what the engine lends to the sources of one config. Now, Memory and Secrets are nil
// until the database is open, so Open and Declare must not use them.
type Host struct {
	Budgets budget.Pool
	// KeepsSecrets is set by any source that will store one, so that a missing key is an error at
	// start-up and not in the middle of a repair.
	KeepsSecrets bool
	// Shared is for what the sources of one config must agree on. Each provider uses a key type of its own.
	Shared sync.Map

	Now func() time.Time
	// Memory returns the memory with the given name, such as a provider's name and an account.
	Memory  func(name string) Memory
	Secrets Secrets
}

// Memory keeps what a provider will forget: journals, snapshots, copies of logs. It is not
// encrypted. Keys sort by their bytes, and a range runs from its first key up to its second.
type Memory interface {
	// Get leaves out the keys that have no value.
	Get(ctx context.Context, keys ...string) (map[string][]byte, error)
	// Scan reads a page at a time, so the loop's body may edit.
	Scan(ctx context.Context, from, to string) iter.Seq2[Entry, error]
	// Edit waits until no other goroutine or process is editing the same part, and runs work.
	// It must not be nested for one part.
	Edit(ctx context.Context, part string, work func(context.Context, Editor) error) error
}

// Entry is one value of a Memory.
type Entry struct {
	Key   string
	Value []byte
}

// Editor changes a Memory.
type Editor interface {
	// Put stores the values durably, all or none. A nil value deletes its key.
	Put(ctx context.Context, values map[string][]byte) error
	// Forget deletes a range.
	Forget(ctx context.Context, from, to string) error
}

// Secrets is the encrypted store.
type Secrets interface {
	// Load returns nil if nothing has that name.
	Load(ctx context.Context, name string) ([]byte, error)
	Save(ctx context.Context, name string, value []byte) error
	// Lock runs work while no other goroutine or process holds the same name.
	Lock(ctx context.Context, name string, work func(context.Context) error) error
}

// Observer is implemented by providers whose history must be copied before it is needed.
type Observer interface {
	// Observe follows each check that got a listing, apart from the check and one at a time. It
	// returns at once if nothing is due. What can wait uses budget.Slowly.
	Observe(context.Context, Observation) error
}

// Observation is the outcome of a check.
type Observation struct {
	// Subscriptions are those that the check was for, which need not be all of the source's.
	Subscriptions []Observed
	// KeepSince is the time from which history must be kept. What is older should be forgotten.
	KeepSince time.Time
	// Progress tells a waiting person what is going on. Total is zero when it is not known.
	Progress func(step string, done, total int64)
}

// Observed is one declared subscription.
type Observed struct {
	Subscription
	// Live is nil if it is not listed, or not managed.
	Live *Live
	// GapOpenedAt is when the check first found it in trouble. It is zero if all is well.
	GapOpenedAt time.Time
}
