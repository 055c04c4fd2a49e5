package shopify

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
	"github.com/hookmedic/hookmedic/watchers/shopify/filter"
	"github.com/hookmedic/hookmedic/watchers/shopify/payload"
)

// wanted is one Want with its options parsed.
type wanted struct {
	provider.Want
	filter *filter.Filter
	fields payload.Fields
	shape  payload.Shape
	// shapeKey is equal for wants that can share one body.
	shapeKey string
}

func newWanted(want provider.Want, appID string) (wanted, error) {
	options := want.Subscription.Options
	parsed, err := filter.Parse(options[optionFilter])
	w := wanted{
		Want:   want,
		filter: parsed,
		fields: payload.ParseFields(splitSet(options[optionFields])),
		shape:  payload.Shape{Version: payloadVersion(want.Subscription)},
	}
	w.shapeKey = w.shape.Version + "|" + options[optionNamespaces] + "|" + options[optionMetafields]
	if namespaces, names := splitSet(options[optionNamespaces]), splitSet(options[optionMetafields]); len(namespaces)+len(names) > 0 {
		w.shape.Metafield = func(namespace, key string) bool {
			namespace = shortNamespace(namespace, appID)
			return slices.Contains(namespaces, namespace) || slices.Contains(names, namespace+"."+key)
		}
	}
	return w, err
}

// eventID must never change its recipe: the ledger would stop recognising what was delivered.
func eventID(domain, record string, m moment) string {
	name := "https://" + domain + "/" + m.topic + "/" + record + "/" + strconv.FormatInt(m.at.Unix(), 10)
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String()
}

// eventsOf returns the order's wanted events, still without messages.
func (r *recovery) eventsOf(order *admin.Order) []provider.Event {
	record := admin.Tail(order.Id)
	moments := history(order)
	var cancellation string
	if at := slices.IndexFunc(moments, func(m moment) bool { return m.topic == topicCancelled }); at >= 0 {
		cancellation = eventID(r.shop.Domain, record, moments[at])
	}
	var events []provider.Event
	for _, m := range moments {
		for i, want := range r.wants {
			if want.Subscription.Key != m.topic || !m.within(want.Window, order) {
				continue
			}
			event := provider.Event{
				Want: i, ID: eventID(r.shop.Domain, record, m), Name: m.topic, Record: record,
				Kind: provider.OneTime, Fidelity: provider.Rebuilt, At: m.at, Version: order.UpdatedAt, Doubt: m.doubt,
			}
			if m.topic == topicUpdated {
				event.Kind = provider.State
			}
			// Apps ship an order on either of these.
			if m.topic == topicCreate || m.topic == topicPaid {
				event.UndoneBy = cancellation
			}
			events = append(events, event)
		}
	}
	return events
}

// bodies builds one order's body once for each shape that is asked for.
type bodies struct {
	order *admin.Order
	built map[string][]byte
	doubt string
}

// addMessage reports false if the subscription's filter leaves the event out.
func (r *recovery) addMessage(event *provider.Event, cache *bodies) (bool, error) {
	want := r.wants[event.Want]
	body, ok := cache.built[want.shapeKey]
	if !ok {
		var err error
		if body, cache.doubt, err = payload.Order(r.shop, cache.order, want.shape); err != nil {
			return false, fmt.Errorf("rebuild order %s: %w", event.Record, err)
		}
		cache.built[want.shapeKey] = body
	}
	event.Doubt = cmp.Or(cache.doubt, event.Doubt)
	switch want.filter.Match(body, r.blindPaths) {
	case filter.No:
		return false, nil
	case filter.Unsure:
		event.Doubt = cmp.Or(event.Doubt, "the rebuilt body does not show whether the subscription's filter would have let it through")
	case filter.Yes:
	}
	event.Message = provider.Message{Body: want.fields.Trim(body), Header: map[string]string{
		"Content-Type":           "application/json",
		"User-Agent":             "Shopify-Captain-Hook",
		"X-Shopify-Topic":        event.Name,
		"X-Shopify-Shop-Domain":  r.shop.Domain,
		"X-Shopify-API-Version":  want.shape.Version,
		"X-Shopify-Webhook-Id":   event.ID,
		"X-Shopify-Event-Id":     event.ID,
		"X-Shopify-Order-Id":     event.Record,
		"X-Shopify-Triggered-At": event.At.UTC().Format("2006-01-02T15:04:05.000000000Z"),
	}}
	if name := want.Subscription.Options[optionName]; name != "" {
		event.Message.Header["X-Shopify-Name"] = name
	}
	return true, nil
}
