package shopify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
)

var (
	enumSpelling = strings.NewReplacer("/", "_", ".", "_")

	// A topic's last word is its action, except for these resources and topics.
	resourcesWithLongActions = []string{
		"app_subscriptions", "audit_events", "discounts", "fulfillment_orders", "inventory_shipments",
		"inventory_transfers", "orders", "product_feeds", "reverse_deliveries", "variants",
	}
	irregularTopics = []string{
		"app/scopes_update", "customers/purchasing_summary",
		"customer.joined_segment", "customer.left_segment", "customer.tags_added", "customer.tags_removed",
	}

	complianceTopics = []string{"customers/data_request", "customers/redact", "shop/redact"}
)

func enumOf(topic string) admin.WebhookSubscriptionTopic {
	return admin.WebhookSubscriptionTopic(strings.ToUpper(enumSpelling.Replace(topic)))
}

// topicOf returns the name that Shopify's headers and docs use for an enum value.
func topicOf(enum admin.WebhookSubscriptionTopic) string {
	if at := slices.IndexFunc(irregularTopics, func(topic string) bool { return enumOf(topic) == enum }); at >= 0 {
		return irregularTopics[at]
	}
	name := strings.ToLower(string(enum))
	for _, resource := range resourcesWithLongActions {
		if action, ok := strings.CutPrefix(name, resource+"_"); ok {
			return resource + "/" + action
		}
	}
	if last := strings.LastIndexByte(name, '_'); last >= 0 {
		return name[:last] + "/" + name[last+1:]
	}
	return name
}

// parseTopic takes either spelling, in any letter case.
func parseTopic(typed string) (string, error) {
	if enum := enumOf(typed); slices.Contains(admin.AllWebhookSubscriptionTopic, enum) {
		return topicOf(enum), nil
	}
	if slices.Contains(complianceTopics, strings.ToLower(typed)) {
		return "", fmt.Errorf("%s is a compliance topic, which Shopify's API can neither list nor replay; leave it out", typed)
	}
	var topics []string
	for _, enum := range admin.AllWebhookSubscriptionTopic {
		topics = append(topics, topicOf(enum))
	}
	return "", fmt.Errorf("%q is not a Shopify topic%s", typed, text.Suggest(typed, topics))
}
