// Package all lists the providers. Only the command imports it; the engine knows none of them.
package all

import (
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/shopify"
)

// Providers is every provider that a config can name.
var Providers = []provider.Type{
	shopify.Type,
}
