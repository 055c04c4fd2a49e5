// Package rest reads and writes GitLab's REST API, version 4.
package rest

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/goccy/go-json"
	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
)

const (
	pageSize = 100
	maxPages = 10_000
)

// Client calls one instance.
type Client struct {
	*apiclient.Client
	// Root is the path under which the instance lives, if any.
	Root string
}

// Absent reports whether GitLab says that something is not there, or not for these credentials.
func Absent(err error) bool {
	status := provider.Refused(err).Status
	return status == http.StatusNotFound || status == http.StatusForbidden
}

func (c *Client) do(ctx context.Context, request apiclient.Request, read func(gjson.Result, http.Header) error) error {
	request.Path = c.Root + "/api/v4/" + request.Path
	request.Read = func(answer apiclient.Answer) error {
		var body gjson.Result
		if gjson.ValidBytes(answer.Body) {
			body = gjson.ParseBytes(answer.Body)
		}
		if !answer.OK() {
			// A route or parameter that GitLab does not know has an "error" and no message.
			message := body.Get("message")
			failure := answer.Failure(cmp.Or(message.String(), body.Get("error_description").Str, body.Get("error").Str))
			if message.Exists() || body.Get("error").Exists() {
				failure.Refusal = provider.Refusal{Status: answer.Status, Reason: message.String()}
			}
			return failure
		}
		// A refusal's header may be that of a narrower limit, such as the one on tests.
		if limit, err := strconv.Atoi(answer.Header.Get("RateLimit-Limit")); err == nil {
			c.Budget.Lower(limit)
		}
		return read(body, answer.Header)
	}
	return c.Do(ctx, request)
}

var errGarbled = provider.Errorf(provider.Transient, "the answer is cut short, or is not the API's JSON")

// Get returns one object, which must have the given key.
func (c *Client) Get(ctx context.Context, path string, query url.Values, key string) (object gjson.Result, err error) {
	err = c.do(ctx, apiclient.Request{Method: http.MethodGet, Path: path, Query: query, Idempotent: true}, func(body gjson.Result, _ http.Header) error {
		if object = body; !body.IsObject() || !body.Get(key).Exists() {
			return errGarbled
		}
		return nil
	})
	return object, err
}

// List returns the items of one answer, and whether it names a next page.
func (c *Client) List(ctx context.Context, path string, query url.Values) (items []gjson.Result, next bool, err error) {
	err = c.do(ctx, apiclient.Request{Method: http.MethodGet, Path: path, Query: query, Idempotent: true}, func(body gjson.Result, header http.Header) error {
		if !body.IsArray() {
			return errGarbled
		}
		items, next = body.Array(), header.Get("X-Next-Page") != ""
		return nil
	})
	return items, next, err
}

// Page returns one page of a list, counted from 1, and whether another may follow.
func (c *Client) Page(ctx context.Context, path string, query url.Values, number, size int) (items []gjson.Result, more bool, err error) {
	paged := url.Values{"page": {strconv.Itoa(number)}, "per_page": {strconv.Itoa(size)}}
	maps.Copy(paged, query)
	items, next, err := c.List(ctx, path, paged)
	// A short page is not the end, as hidden rows are removed after paging. Nor is a full one
	// without the header, which a proxy may have dropped.
	return items, next || len(items) >= size, err
}

// Each yields every item of a list. An item keeps its whole page in memory.
func (c *Client) Each(ctx context.Context, path string, query url.Values) iter.Seq2[gjson.Result, error] {
	return func(yield func(gjson.Result, error) bool) {
		for number := 1; number <= maxPages; number++ {
			items, more, err := c.Page(ctx, path, query, number, pageSize)
			if err != nil {
				yield(gjson.Result{}, fmt.Errorf("page %d: %w", number, err))
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if !more {
				return
			}
		}
		yield(gjson.Result{}, provider.Errorf(provider.Permanent, "the list has more than %d pages", maxPages))
	}
}

// All returns the whole of a short list.
func (c *Client) All(ctx context.Context, path string, query url.Values) (items []gjson.Result, err error) {
	for item, err := range c.Each(ctx, path, query) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Write makes one attempt at a change. Secrets are those that fields hold.
func (c *Client) Write(ctx context.Context, method, path string, fields map[string]any, secrets ...string) (answer gjson.Result, err error) {
	// A test waits for the receiver, and an instance may allow that a minute.
	request := apiclient.Request{Method: method, Path: path, Secrets: secrets, Timeout: 70 * time.Second}
	if fields != nil {
		if request.Body, err = json.Marshal(fields); err != nil {
			return answer, err
		}
	}
	err = c.do(ctx, request, func(body gjson.Result, _ http.Header) error {
		answer = body
		return nil
	})
	return answer, err
}

// Time reads a time in any form that GitLab writes. It is zero for anything else.
func Time(value gjson.Result) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700", http.TimeFormat} {
		if parsed, err := time.Parse(layout, value.Str); err == nil {
			return parsed.UTC()
		}
	}
	return time.Time{}
}
