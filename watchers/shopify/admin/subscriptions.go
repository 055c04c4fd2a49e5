package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// Subscriptions returns the calling app's id and all its API-made subscriptions, or an error.
func (c *Client) Subscriptions(ctx context.Context) (appID string, all []Subscription, err error) {
	var cursor *string
	var pages paging
	for number := 1; ; number++ {
		answer, err := ListSubscriptions(ctx, c, cursor)
		if err == nil {
			pages.follow(&cursor, answer.WebhookSubscriptions.PageInfo)
			err = checkPage(answer, pages.err)
		}
		if err != nil && number > 1 {
			err = fmt.Errorf("page %d: %w", number, err)
		}
		if err != nil {
			return "", nil, err
		}
		all = append(all, answer.WebhookSubscriptions.Nodes...)
		if pages.done() {
			return Tail(answer.CurrentAppInstallation.App.Id), all, nil
		}
	}
}

func checkPage(answer *ListSubscriptionsResponse, pagingErr error) error {
	if answer.WebhookSubscriptions.Nodes == nil || answer.CurrentAppInstallation.App.Id == "" {
		return errors.New("the answer from Shopify lacks the list of subscriptions, or the app's id")
	}
	for _, listed := range answer.WebhookSubscriptions.Nodes {
		if listed.Id == "" || listed.Topic == "" || listed.Uri == "" {
			return errors.New("the answer from Shopify has a subscription without an id, topic or address")
		}
	}
	return pagingErr
}

// Subscribe creates a subscription.
func (c *Client) Subscribe(ctx context.Context, topic WebhookSubscriptionTopic, input WebhookSubscriptionInput) error {
	answer, err := CreateSubscription(ctx, c, topic, input)
	if err != nil {
		return err
	}
	result := answer.GetWebhookSubscriptionCreate()
	if result == nil {
		return errNoResult
	}
	return refusal(result.UserErrors)
}

// Resubscribe changes a subscription in place.
func (c *Client) Resubscribe(ctx context.Context, id string, input WebhookSubscriptionInput) error {
	answer, err := UpdateSubscription(ctx, c, id, input)
	if err != nil {
		return err
	}
	result := answer.GetWebhookSubscriptionUpdate()
	if result == nil {
		return errNoResult
	}
	return refusal(result.UserErrors)
}

var errNoResult = errors.New("the answer from Shopify has no result")

func refusal(failures []UserError) error {
	if len(failures) == 0 {
		return nil
	}
	var messages []string
	for _, failure := range failures {
		messages = append(messages, failure.Message)
	}
	return provider.Errorf(provider.Permanent, "Shopify refused: %s", strings.Join(messages, "; "))
}
