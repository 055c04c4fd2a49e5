// Package provider is the contract between the engine and the services whose webhooks it watches.
//
// A provider implements Source, and as many of the optional abilities (Creator, Updater, Reviver,
// Recoverer, Tracker, Signer) as its API allows. The engine finds them by type assertion and
// imports no provider.
package provider

import (
	"context"
	"net/url"
	"time"

	"github.com/hookmedic/hookmedic/internal/secret"
)

// Type describes one provider.
type Type struct {
	// Name is the value of "provider:" in the config.
	Name string
	// Title is the name in sentences.
	Title  string
	Policy Policy
	// NewConfig returns a struct for the provider's own keys of a source, named by `key` tags.
	NewConfig func() SourceConfig
}

// Policy is how a provider treats a failing receiver. The engine takes its windows from it.
type Policy struct {
	// Deadline is how long the provider waits for an answer.
	Deadline time.Duration
	// RetrySpan runs from an event to the provider's last retry of it. Zero means no retries.
	RetrySpan time.Duration
	// RetriesRejections is set if a 4xx or a redirect is retried like any other failure.
	RetriesRejections bool
	// Lookback is how long a hook can have been losing events while it was listed as healthy.
	Lookback time.Duration
	// SearchLag is how long a change can take to show in the provider's read API.
	SearchLag time.Duration
	// UnseenHint says why hooks that exist may be absent from a listing, and what to do then.
	UnseenHint string
}

// Setup is what every source gets from the config.
type Setup struct {
	// APIURL replaces the scheme and host of the provider's API. It is nil by default.
	APIURL *url.URL
	// TempDir is on a real disk, for downloads that are too large for memory.
	TempDir string
}

// SourceConfig holds a provider's own keys of a source.
type SourceConfig interface {
	// Open validates the keys. It makes no request.
	Open(Setup) (Source, error)
}

// Source is one account at a provider. Its methods are called concurrently.
type Source interface {
	// Account names the shop, project or workspace. It outlives a renaming of the source.
	Account() string
	// NewHookConfig returns a struct for the provider's own keys of a hook.
	NewHookConfig() HookConfig
	// List returns every live subscription or an error, never a part: a lost page would make a
	// healthy hook look missing, and the repair would create its twin.
	List(ctx context.Context) (Listing, error)
}

// Hook is what every hook gets from the config.
type Hook struct {
	URL    string
	Events []string
	Secret secret.Value
}

// HookConfig holds a provider's own keys of a hook.
type HookConfig interface {
	// Declare validates a hook and puts it in the form that List echoes, so a repair never loops.
	// Where the secret is ours to set, it refuses a hook that could not be re-created with it.
	Declare(Hook) (Declaration, error)
}

// Declaration is a hook in the provider's terms.
type Declaration struct {
	// Subscriptions has one entry, or one for each event where the provider works that way.
	Subscriptions []Subscription
	// Secret is what the receiver verifies with.
	Secret secret.Value
}

// KeyError lets a config error point at the line of one key.
type KeyError struct {
	Key     string
	Message string
}

func (e *KeyError) Error() string { return e.Message }
