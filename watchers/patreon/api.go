package patreon

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
)

const (
	apiPath   = "/api/oauth2/v2"
	publicAPI = "https://www.patreon.com" + apiPath

	cursorParameter = "page[cursor]"
	// listingTries bounds how often a listing begins again because its cursor went stale.
	listingTries = 3
)

func staleCursor(err error) bool { return provider.Refused(err).Reason == cursorParameter }

// refusedWith returns the status of the API's own refusal, or 0 for a stale cursor and any other outcome.
func refusedWith(err error) int {
	if staleCursor(err) {
		return 0
	}
	return provider.Refused(err).Status
}

// forbidden reports whether the token, or its scopes, were refused. A missing scope can be either status.
func forbidden(err error) bool {
	return refusedWith(err) == http.StatusUnauthorized || refusedWith(err) == http.StatusForbidden
}

// askedTooMuch reports whether a request with fewer fields or includes might pass.
func askedTooMuch(err error) bool { return forbidden(err) || refusedWith(err) == http.StatusBadRequest }

// call returns the answer's document, which is compact, and has data unless the request is a write.
func (s *source) call(ctx context.Context, request apiclient.Request) (document gjson.Result, err error) {
	request.Path = apiPath + request.Path
	request.Read = func(answer apiclient.Answer) error {
		text, unreadable := compact(answer.Body)
		document = gjson.Parse(text)
		if answer.OK() {
			if unreadable != nil || request.Method == http.MethodGet && document.Get("data").Type != gjson.JSON {
				return provider.Errorf(provider.Transient, "the answer (HTTP %d) is cut short, or is not the API's JSON", answer.Status)
			}
			return nil
		}
		first := document.Get("errors.0")
		failure := answer.Failure(cmp.Or(first.Get("detail").Str, first.Get("title").Str, first.Get("code_name").Str))
		failure.RetryAfter = max(failure.RetryAfter, time.Duration(min(first.Get("retry_after_seconds").Float(), 600)*float64(time.Second)))
		if first.IsObject() {
			failure.Refusal = provider.Refusal{Status: answer.Status, Reason: first.Get("source.parameter").Str}
		}
		return failure
	}
	err = s.client.Do(ctx, request)
	return document, err
}

// tally sets the entries of a listing against the total that it gave. What that total counts is not
// documented, so a listing that falls short may or may not lack something.
type tally struct {
	Listed int64 `json:"listed"`
	Total  int64 `json:"total"`
}

func (t tally) short() bool { return t.Listed < t.Total }

// cut reports whether it lacks more than the few that may come and go while a long listing is read.
func (t tally) cut() bool { return t.Listed < t.Total-t.Total/100 }

// walk runs read on each page of a listing, and returns no error only if it has reached the last.
// read gets the page's cursor, and returns its document. After a stale cursor it gets the first
// page again.
func walk(read func(cursor string) (gjson.Result, error)) (tally, error) {
	for range listingTries {
		counted, err := walkOnce(read)
		if !staleCursor(err) {
			return counted, err
		}
	}
	return tally{}, provider.Errorf(provider.Transient, "the listing's cursor went stale %d times", listingTries)
}

func walkOnce(read func(cursor string) (gjson.Result, error)) (counted tally, err error) {
	followed := map[string]bool{}
	for cursor := ""; !followed[cursor]; {
		// A copy, or each cursor would keep its whole page.
		followed[strings.Clone(cursor)] = true
		document, err := read(cursor)
		if err != nil {
			return counted, err
		}
		data, pagination := document.Get("data"), document.Get("meta.pagination")
		if !data.IsArray() {
			return counted, provider.Errorf(provider.Transient, "the answer is not a list")
		}
		counted.Listed += data.Get("#").Int()
		if total := pagination.Get("total"); cursor == "" || total.Type == gjson.Number && total.Int() < counted.Total {
			counted.Total = total.Int()
		}
		if cursor = nextCursor(document, pagination); cursor == "" {
			return counted, nil
		}
	}
	return counted, provider.Errorf(provider.Transient, "the listing's pages go round in a circle")
}

// nextCursor takes only the cursor from a link, which must not get the token.
func nextCursor(document, pagination gjson.Result) string {
	if cursor := pagination.Get("cursors.next").String(); cursor != "" {
		return cursor
	}
	if link, err := url.Parse(document.Get("links.next").Str); err == nil {
		return link.Query().Get(cursorParameter)
	}
	return ""
}

func withCursor(query url.Values, cursor string) url.Values {
	if cursor != "" {
		query = maps.Clone(query)
		query.Set(cursorParameter, cursor)
	}
	return query
}

// timeOf returns the zero time for null.
func timeOf(value gjson.Result) time.Time {
	parsed, _ := time.Parse(time.RFC3339, value.Str)
	return parsed
}

// validID keeps what Patreon calls a resource fit for a path, a key and a body.
var validID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
