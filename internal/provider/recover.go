package provider

import (
	"context"
	"time"

	"github.com/hookmedic/hookmedic/internal/window"
)

// Recoverer is implemented by providers whose past events can be found.
type Recoverer interface {
	// CanRecover returns why the events of sub cannot be recovered, or nil if they can.
	CanRecover(sub Subscription) error
	// Recover streams the wanted events to sink, and returns what it could not look for.
	// It returns no error only if it has seen everything else.
	Recover(ctx context.Context, search Search, sink Sink) ([]Loss, error)
}

// Tracker is implemented by providers that rebuild bodies from current state, which goes stale.
type Tracker interface {
	// Changed returns the time of the last change of each record that changed at or after since.
	Changed(ctx context.Context, since time.Time) (map[string]time.Time, error)
}

// Search asks for the events of several subscriptions at once, so that they can share one export.
type Search struct {
	// ID stays the same when an interrupted search resumes. A checkpoint of another search is void.
	ID    string
	Wants []Want
	// ChangedSince limits the search to records changed since then. No window starts earlier,
	// except when the events of known records are built again.
	ChangedSince time.Time
	// Records, if set, limits the search to these records instead.
	Records []string
}

// Want is the events of one subscription in one window.
type Want struct {
	Subscription Subscription
	Window       window.Window
}

// Sink is the engine's side of a search.
type Sink interface {
	// State returns what the provider last committed under key for this source, or nil.
	State(ctx context.Context, key string) ([]byte, error)
	// Known reports which events the engine already has. Those may be committed without a
	// message, which saves the requests that building it would take.
	Known(ctx context.Context, events []Event) ([]bool, error)
	// Commit stores a batch whole or not at all.
	Commit(ctx context.Context, batch Batch) error
	// Progress tells a waiting person what is going on. Total is zero when it is not known.
	Progress(step string, done, total int64)
}

// Batch holds all of a record's events or none, in the order in which they are to be delivered.
type Batch struct {
	Events []Event
	// AsOf is the earliest moment at which the bodies may have been read. Zero means just now.
	AsOf time.Time
	// State is the provider's cursors, journal and snapshots. A nil value deletes its key.
	State map[string][]byte
}

// Kind says what a repeat of an event would do to a receiver.
type Kind string

// The kinds of event.
const (
	// OneTime events make the receiver act, so a repeat can ship an order twice.
	OneTime Kind = "one-time"
	// State events only carry a record's latest state.
	State Kind = "state"
)

// Fidelity says how close a body is to the one that the provider sent.
type Fidelity string

// The grades of fidelity.
const (
	Exact    Fidelity = "exact"
	Redacted Fidelity = "redacted"
	Rebuilt  Fidelity = "rebuilt"
)

// Event is one thing that happened.
type Event struct {
	// Want is the index in Search.Wants that the event answers.
	Want int
	// ID comes from the account, name and record, plus the event's own time or the state's
	// version. It depends on no later edit and on no name in the config.
	ID       string
	Name     string
	Record   string
	Kind     Kind
	Fidelity Fidelity
	At       time.Time
	// Version is the record's last change that the body shows.
	Version time.Time
	// OriginalID is set if the message carries the id by which the receiver drops repeats.
	OriginalID bool
	// UndoneBy is the ID of a later event that voids this one, such as a cancellation.
	UndoneBy string
	// Doubt says why the provider may never have sent this event, or why its body may be wrong.
	Doubt   string
	Message Message
}

// Message is a request without its signature.
type Message struct {
	Header map[string]string
	Body   []byte
}

// Loss is a part of a gap that could not be recovered.
type Loss struct {
	// Want is the index in Search.Wants that the loss belongs to.
	Want int    `json:"-"`
	What string `json:"what"`
	Why  string `json:"why"`
	// Whole is set if none of the gap's events could be looked for.
	Whole bool `json:"whole,omitempty"`
}

// Signer is implemented by providers whose deliveries a third party can sign.
type Signer interface {
	// Sign returns the message as the provider would send it to url at now. It may change the
	// header of its argument, and the body too, as some providers sign inside it.
	Sign(message Message, key, url string, now time.Time) (Message, error)
}
