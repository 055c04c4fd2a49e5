package provider

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/hookmedic/hookmedic/internal/secret"
)

// Subscription is one registration at a provider, declared or live.
type Subscription struct {
	// Key tells the subscriptions of one hook apart, and cannot change at the provider:
	// a topic, or a watched resource.
	Key    string   `json:"key"`
	URL    string   `json:"url"`
	Events []string `json:"events"`
	// Options are the provider's other settings, each in one canonical spelling. A declared
	// subscription has only those that the config names; a live one has all.
	Options map[string]string `json:"options,omitempty"`
	// Version is the shape of the bodies. It cannot be repaired, so it is never drift.
	Version string `json:"version,omitempty"`
}

// Over fills what the config leaves open from the subscription as it was last seen live.
func (s Subscription) Over(seen Subscription) Subscription {
	options := map[string]string{}
	maps.Copy(options, seen.Options)
	maps.Copy(options, s.Options)
	s.Options = options
	s.Version = cmp.Or(seen.Version, s.Version)
	return s
}

// Health is what the provider itself says about a subscription.
type Health string

// The states that providers report.
const (
	// Active is also the state of a failing hook at a provider that does not tell.
	Active Health = ""
	// Failing hooks are still tried.
	Failing Health = "failing"
	// Paused hooks have their events kept by the provider.
	Paused Health = "paused"
	// Disabled hooks have their events dropped.
	Disabled Health = "disabled"
)

// Live is a subscription as the provider lists it.
type Live struct {
	Subscription
	ID        string
	Health    Health
	CreatedAt time.Time
	// LastSuccess is zero where the provider does not tell.
	LastSuccess time.Time
}

// Listing is all the subscriptions that the credentials can see.
type Listing struct {
	// Identity names the app or user to whom they are visible. Another identity sees other hooks.
	Identity string
	Live     []Live
}

// Creator is implemented by providers whose hooks can be created through the API.
type Creator interface {
	// Create makes one attempt. If its outcome is unknown, the engine lists before trying again.
	Create(ctx context.Context, sub Subscription, key secret.Value) (Created, error)
}

// Created is what a provider hands out with a new subscription.
type Created struct {
	// Secret is set where the provider picks the signing secret.
	Secret secret.Value
	// Handover is what the operator must do before the receiver accepts that secret, if anything.
	Handover string
}

// Updater is implemented by providers whose hooks can be changed in place.
type Updater interface {
	Update(ctx context.Context, id string, sub Subscription, key secret.Value) error
}

// Reviver is implemented by providers that pause or disable a hook instead of deleting it.
type Reviver interface {
	// Revive is harmless on an active hook: after a crash the same repair runs again.
	Revive(ctx context.Context, live Live) error
}
