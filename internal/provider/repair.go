package provider

import (
	"context"

	"github.com/hookmedic/hookmedic/internal/secret"
)

// Repair is what a provider needs to bring one subscription in line. Each repair makes one attempt,
// and only while the receiver answers. A listing afterwards decides whether it worked.
type Repair struct {
	// Wanted is the declared subscription, over the options that it had when it was last seen.
	Wanted Subscription
	// Live is nil if there is none.
	Live   *Live
	Secret secret.Value
	Config HookConfig
	// SecretLost is set for Update if Live came from a create of ours whose answer, and with it the
	// only copy of the secret, never arrived.
	SecretLost bool
	// Keep saves a secret that the provider has issued. Call it before anything else.
	Keep func(context.Context, Issued) error
}

// Issued is the secret of a new subscription.
type Issued struct {
	// ID is the new subscription's.
	ID     string
	Secret secret.Value
	// Handover says in a sentence or two what the operator must do with the secret, if the receiver
	// does not know it. The engine adds the command that shows it.
	Handover string
	// Handshake is set if the provider has offered it to the receiver, which may have kept it.
	Handshake bool
}

// Creator is implemented by providers whose hooks can be created through the API.
type Creator interface {
	Create(context.Context, Repair) error
}

// Updater is implemented by providers whose hooks can be changed.
type Updater interface {
	Update(context.Context, Repair) error
}

// Reviver is implemented by providers that pause or disable a hook instead of deleting it.
type Reviver interface {
	// Revive must bear being run again after a crash.
	Revive(context.Context, Repair) error
}
