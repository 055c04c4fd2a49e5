package payload

import "github.com/hookmedic/hookmedic/watchers/shopify/admin"

// BlindPaths lists the paths of a rebuilt order at which Shopify's own body may have had another
// value: those with no source or an approximate one, and those that the app's scopes hide.
func BlindPaths(parts admin.Parts) []string {
	paths := []string{
		"checkout_id", "client_details", "device_id", "reference", "token", "landing_site", "landing_site_ref",
		"referring_site", "source_url", "shipping_lines.requested_fulfillment_service_id", "fulfillments.receipt",
	}
	for _, part := range []struct {
		readable bool
		paths    []string
	}{
		{parts.Customers, []string{"customer"}},
		{parts.Products, []string{"line_items.product_id", "line_items.product_exists", "line_items.variant_id", "line_items.variant_inventory_management"}},
		{parts.Services, []string{"line_items.fulfillment_service", "fulfillments.service"}},
		{parts.Locations, []string{"location_id", "fulfillments.location_id"}},
		{parts.Staff, []string{"user_id", "line_items.attributed_staffs", "refunds.user_id"}},
		{parts.Terms, []string{"payment_terms"}},
		{parts.Returns, []string{"returns", "refunds.return"}},
	} {
		if !part.readable {
			paths = append(paths, part.paths...)
		}
	}
	return paths
}
