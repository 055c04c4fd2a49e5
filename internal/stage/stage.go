// Package stage is what every provider's fake has in common, so that one demo and one conformance
// suite run on them all. The demo ships it, so it imports no test package.
package stage

import (
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// Stage is a fake account with one healthy hook, and that hook's receiver.
type Stage interface {
	// API is the address of the fake.
	API() string
	// Source returns the keys of a source that declares the hook, as the inside of a YAML {...}
	// without name, provider and api_url. It sets a rate limit that nothing waits for.
	Source() string
	// Secrets returns every credential and signing secret that the account has had so far.
	Secrets() []string

	// Act makes one thing happen that can be recovered, and returns the id under which the receiver
	// records it. The first attempt at its webhook, if there is one, is over when Act returns.
	Act() string
	// GiveUp skips to where the provider has lost patience with a receiver that has been failing,
	// and says in a sentence what it did.
	GiveUp() string
	// Remove deletes the hook, as a person or a script might.
	Remove()
	// Alter changes a setting of the hook that the source declares, other than its URL.
	Alter()
	// Crowd adds other people's hooks, and returns how many. Where listings have pages, they put
	// ours beyond the first.
	Crowd() int
	// ExpireToken makes the provider refuse the access token in use. Source has the keys with
	// which hookmedic gets another.
	ExpireToken()
	// Hooks counts the live hooks that point at the receiver, and those of them that are healthy.
	Hooks() (live, healthy int)

	// Fail makes the receiver answer every request with a status. Zero ends that.
	Fail(status int)
	// InstallSecret is the operator giving the receiver a secret that the provider has issued.
	InstallSecret(secret string)
	// Arrivals returns what the receiver has verified, without handshakes, heartbeats and tests.
	Arrivals() []Arrival
	// Forged counts the requests that failed verification.
	Forged() int
	Close()
}

// Arrival is one event that the receiver accepted.
type Arrival struct {
	ID string
	// Recovered is set if it came from hookmedic rather than from the provider.
	Recovered bool
}

// Script is a provider's stage, and the words with which the demo tells its story.
type Script struct {
	Start func(now func() time.Time) Stage
	// Place is what the account is, such as "shop"; Thing is what Act makes, such as "order".
	Place, Thing string
	// Recovery says in a sentence or two how hookmedic gets the events back after GiveUp.
	Recovery string
}

// Provider is a provider together with its script.
type Provider struct {
	provider.Type
	Script
}
