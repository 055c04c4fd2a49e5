package shopify

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/watchers/shopify/filter"
)

const (
	// readableAge is how far back an app without read_all_orders sees, by an order's creation.
	readableAge = 60 * 24 * time.Hour
	// stringIDsFrom is the version from which bodies have their ids as strings.
	stringIDsFrom = "2027-04"
)

func (s *source) CanRecover(sub provider.Subscription) error {
	switch {
	case !slices.Contains(rebuiltTopics, sub.Key):
		return fmt.Errorf("hookmedic cannot rebuild %s; it rebuilds %s", sub.Key, strings.Join(rebuiltTopics, ", "))
	case isCloudTarget(sub.URL):
		return errors.New("only Shopify itself can publish to Pub/Sub or EventBridge")
	case sub.Options[optionFormat] == "xml":
		return errors.New("hookmedic rebuilds JSON bodies, and the subscription asks for XML")
	case payloadVersion(sub) >= stringIDsFrom:
		return fmt.Errorf("hookmedic rebuilds bodies of versions before %s, and the subscription has %s", stringIDsFrom, sub.Version)
	}
	if _, err := filter.Parse(sub.Options[optionFilter]); err != nil {
		return fmt.Errorf("hookmedic cannot apply the subscription's filter: %w", err)
	}
	return nil
}

// losses says what a search that went well has still not seen.
func (r *recovery) losses() []provider.Loss {
	var losses []provider.Loss
	for i, want := range r.wants {
		add := func(what, why string) { losses = append(losses, provider.Loss{Want: i, What: what, Why: why}) }
		// A new order is recent, but any other event can befall an old one.
		if !r.shop.CanRead("all_orders") && (want.Subscription.Key != topicCreate || time.Since(want.Window.Since) > readableAge) {
			add("any events of orders placed more than 60 days ago", "the app lacks the read_all_orders scope")
		}
		if count := r.checkpoint.FilteredAfterChange[i]; count > 0 {
			add(text.Count(count, "event")+" left out by the filter", "their orders have changed since, and may have matched it at the time")
		}
		if !r.checkpoint.Found[i] {
			continue
		}
		if _, asked := want.fields["customer"]; !r.parts.Customers && (asked || want.fields == nil) {
			add("the customer in each body", "the app lacks the read_customers scope")
		}
		if _, asked := want.fields["line_items"]; !r.parts.Products && (asked || want.fields == nil) {
			add("the product and variant ids in each body", "the app lacks the read_products scope")
		}
	}
	return losses
}
