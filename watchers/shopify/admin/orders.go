package admin

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// restartAfter keeps a listing under the 25,000 objects at which Shopify stops paging.
const restartAfter = 20_000

// changedSince has no upper bound: Shopify keeps only an order's latest update time, so one would
// lose every order that was touched again.
func changedSince(since time.Time) string {
	return "updated_at:>='" + since.UTC().Format(time.RFC3339) + "'"
}

// AnyChanged reports whether an export would find anything, so that an empty one takes no slot.
func (c *Client) AnyChanged(ctx context.Context, since time.Time) (bool, error) {
	answer, err := ChangedOrders(ctx, c, changedSince(since), 1, nil)
	if err != nil {
		return false, err
	}
	var pages paging
	pages.follow(new(*string), answer.Orders.PageInfo)
	return len(answer.Orders.Nodes) > 0 || pages.more, pages.err
}

// Changed returns the update time, by numeric id, of each order updated at or after since.
func (c *Client) Changed(ctx context.Context, since time.Time) (map[string]time.Time, error) {
	since = since.Truncate(time.Second)
	changed := map[string]time.Time{}
	var cursor *string
	var pages paging
	for from, listed := since, 0; ; {
		answer, err := ChangedOrders(ctx, c, changedSince(from), maxIDs, cursor)
		if err != nil {
			return nil, err
		}
		var latest time.Time
		for _, order := range answer.Orders.Nodes {
			if order.Id == "" || order.UpdatedAt.IsZero() {
				return nil, errors.New("the answer from Shopify has an order without an id or update time")
			}
			// Shopify ignores a search term that it does not know.
			if latest = order.UpdatedAt; !latest.Before(since) {
				changed[Tail(order.Id)] = latest
			}
		}
		if pages.follow(&cursor, answer.Orders.PageInfo); pages.done() {
			return changed, pages.err
		}
		if listed += len(answer.Orders.Nodes); listed >= restartAfter && latest.After(from) {
			from, listed, cursor = latest, 0, nil
		}
	}
}

// Order reads one order by its numeric id, at the full price. It returns nil if the order is gone.
func (c *Client) Order(ctx context.Context, id string, parts Parts) (*Order, error) {
	order := &Order{}
	var lines, shipping, discounts, fields *string
	var pages paging
	for {
		answer, err := ReadOrder(ctx, c, OrderGID(id), lines, shipping, discounts, fields,
			parts.Customers, parts.Products, parts.Services, parts.Locations, parts.Staff, parts.Terms, parts.Metafields)
		if err != nil || answer.Order == nil {
			return nil, err
		}
		page := answer.Order
		if order.Id == "" {
			order.OrderFields = page.OrderFields
		}
		order.Lines = append(order.Lines, page.LineItems.Nodes...)
		order.ShippingLines = append(order.ShippingLines, page.ShippingLines.Nodes...)
		order.Discounts = append(order.Discounts, page.DiscountApplications.Nodes...)
		order.Metafields = append(order.Metafields, page.Metafields.Nodes...)
		pages.follow(&lines, page.LineItems.PageInfo)
		pages.follow(&shipping, page.ShippingLines.PageInfo)
		pages.follow(&discounts, page.DiscountApplications.PageInfo)
		if parts.Metafields {
			pages.follow(&fields, page.Metafields.PageInfo)
		}
		if pages.done() {
			break
		}
	}
	if err := errors.Join(pages.err, order.check()); err != nil {
		return nil, fmt.Errorf("order %s: %w", id, err)
	}
	return order, nil
}
