package shopify

import (
	"cmp"
	"context"
	"strings"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
)

func (s *source) List(ctx context.Context, _ []provider.Declared) (provider.Listing, error) {
	appID, subscriptions, err := s.api.Subscriptions(ctx)
	if err != nil {
		return provider.Listing{}, err
	}
	listing := provider.Listing{Identity: "app " + appID}
	for _, listed := range subscriptions {
		listing.Live = append(listing.Live, liveOf(listed, appID))
	}
	return listing, nil
}

func liveOf(listed admin.Subscription, appID string) provider.Live {
	var namespaces, metafields []string
	for _, namespace := range listed.MetafieldNamespaces {
		namespaces = append(namespaces, shortNamespace(namespace, appID))
	}
	for _, metafield := range listed.Metafields {
		metafields = append(metafields, shortNamespace(metafield.Namespace, appID)+"."+metafield.Key)
	}
	topic := topicOf(listed.Topic)
	return provider.Live{ID: listed.Id, CreatedAt: listed.CreatedAt, Subscription: provider.Subscription{
		Key: topic, URL: listed.Uri, Events: []string{topic}, Version: listed.ApiVersion.Handle,
		Options: map[string]string{
			optionFilter:     strings.TrimSpace(*cmp.Or(listed.Filter, new(""))),
			optionName:       *cmp.Or(listed.Name, new("")),
			optionFormat:     strings.ToLower(string(listed.Format)),
			optionFields:     joinSet(listed.IncludeFields),
			optionNamespaces: joinSet(namespaces),
			optionMetafields: joinSet(metafields),
		},
	}}
}

// Create takes no secret: Shopify signs with the app's own.
func (s *source) Create(ctx context.Context, repair provider.Repair) error {
	input := inputOf(repair.Wanted)
	if *input.Filter == "" {
		input.Filter = nil
	}
	return s.api.Subscribe(ctx, enumOf(repair.Wanted.Key), input)
}

func (s *source) Update(ctx context.Context, repair provider.Repair) error {
	return s.api.Resubscribe(ctx, repair.Live.ID, inputOf(repair.Wanted))
}

func inputOf(sub provider.Subscription) admin.WebhookSubscriptionInput {
	input := admin.WebhookSubscriptionInput{
		Uri:                 &sub.URL,
		Filter:              new(sub.Options[optionFilter]),
		Format:              new(admin.WebhookSubscriptionFormat(strings.ToUpper(cmp.Or(sub.Options[optionFormat], "json")))),
		IncludeFields:       splitSet(sub.Options[optionFields]),
		MetafieldNamespaces: splitSet(sub.Options[optionNamespaces]),
		Metafields:          []admin.HasMetafieldsMetafieldIdentifierInput{},
	}
	if name := sub.Options[optionName]; name != "" {
		input.Name = &name
	}
	for _, metafield := range splitSet(sub.Options[optionMetafields]) {
		namespace, key, _ := strings.Cut(metafield, ".")
		input.Metafields = append(input.Metafields, admin.HasMetafieldsMetafieldIdentifierInput{Namespace: &namespace, Key: key})
	}
	return input
}
