package fake

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func ask(t *testing.T, shop *Shop, query string, variables map[string]any) gjson.Result {
	t.Helper()
	body, _ := json.Marshal(map[string]any{"query": query, "variables": variables})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, shop.URL+"/admin/api/2026-10/graphql.json", bytes.NewReader(body))
	request.Header.Set("X-Shopify-Access-Token", Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return gjson.ParseBytes(answer)
}

func TestAnswersOnlyWhatIsSelectedAndAllowed(t *testing.T) {
	shop := Start(Options{Scopes: []string{"read_orders"}, RestoreRate: 0.001})
	defer shop.Close()
	shop.Place(Order{})
	if got := ask(t, shop, `{orders(first: 5) {nodes {label: name}}}`, nil).Get("data").Raw; got != `{"orders":{"nodes":[{"label":"#1001"}]}}` {
		t.Errorf("data = %s", got)
	}
	const dear = `{orders(first: 250) {nodes {lineItems(first: 250) {nodes {weight {unit} sellingPlan {sellingPlanId} duties {id} taxLines {title}
		customAttributes {key} lineItemGroup {id} discountAllocations {discountApplication {index}}}}}}}`
	for query, want := range map[string]string{
		`{orders(first: 1) {nodes {customer {id}}}}`: "ACCESS_DENIED",
		`{orders(first: 1) {nodes {colour}}}`:        "undefinedField",
		`{orders(first: 251) {nodes {id}}}`:          "BAD_REQUEST",
		dear:                                         "MAX_COST_EXCEEDED",
	} {
		if got := ask(t, shop, query, nil).Get("errors.0.extensions.code").Str; got != want {
			t.Errorf("%s: %q, want %s", query, got, want)
		}
	}
	shop.Spend(2000)
	if got := ask(t, shop, `{shop {currencyCode}}`, nil).Get("errors.0.extensions.code").Str; got != "THROTTLED" {
		t.Errorf("with an empty bucket: %q", got)
	}
}

func TestBulkRules(t *testing.T) {
	shop := Start(Options{})
	defer shop.Close()
	edges := func(name, inside string) string { return " " + name + " {edges {node {" + inside + "}}}" }
	orders := func(inside string) string { return "{" + edges("orders", inside) + "}" }
	for want, query := range map[string]string{
		"edges > node":   `{orders {nodes {id}}}`,
		"top-level":      `{node(id: "1") {id}}`,
		"inside a list":  orders("id fulfillments {" + edges("fulfillmentLineItems", "id") + "}"),
		"must select id": orders("name" + edges("lineItems", "id")),
		"more than 5":    orders("id" + edges("lineItems", "id") + edges("shippingLines", "id") + edges("returns", "id") + edges("metafields", "id") + edges("events", "id")),
		"more than 2":    orders("id" + edges("returns", "id"+edges("refunds", "id"+edges("refundLineItems", "id")))),
	} {
		answer := ask(t, shop, `mutation($q: String!) {bulkOperationRunQuery(query: $q) {userErrors {message}}}`, map[string]any{"q": query})
		if got := answer.Get("data.bulkOperationRunQuery.userErrors.0.message").Str; !strings.Contains(got, want) {
			t.Errorf("%s: %q, want %q", query, got, want)
		}
	}
}

func TestSubscriptionIsRemovedAfterEightRetries(t *testing.T) {
	shop, receiver := Start(Options{RetryWait: time.Millisecond}), StartReceiver(false)
	defer receiver.Close()
	defer shop.Close()
	attempts := make(chan struct{}, 20)
	receiver.Answer(func(*http.Request) int {
		attempts <- struct{}{}
		return http.StatusInternalServerError
	})
	shop.Subscribe(Subscription{Topic: "ORDERS_CREATE", URI: receiver.URL})
	shop.Place(Order{})
	if shop.routines.Wait(); len(attempts) != 9 || len(shop.Subscriptions()) != 0 {
		t.Fatalf("%d attempts, %d subscriptions", len(attempts), len(shop.Subscriptions()))
	}
}
