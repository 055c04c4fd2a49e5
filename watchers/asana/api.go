package asana

import (
	"context"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
)

const (
	apiPrefix = "/api/1.0"
	pageSize  = "100"
	// maxPages ends a listing that never would. It allows 500,000 tasks in a project.
	maxPages = 5000
)

var errIncomplete = provider.Errorf(provider.Transient, "the answer lacks keys that Asana always sends")

type api struct{ *apiclient.Client }

// explanation is the message of Asana's own error body. Any other body has none.
func explanation(answer apiclient.Answer) string {
	if !answer.IsJSON() {
		return ""
	}
	return text.Cut(text.Line(gjson.GetBytes(answer.Body, "errors.0.message").Str), 200)
}

// failure is Permanent only on Asana's own word, since callers take that for "gone" or "not allowed".
func failure(answer apiclient.Answer) error {
	said := explanation(answer)
	err := answer.Failure(said)
	if err.Class == provider.Permanent && said == "" {
		err.Class = provider.Transient
	}
	return err
}

// refused reports whether Asana itself has turned a request down, and would do so again.
func refused(err error) bool {
	class, _ := provider.Classify(err)
	return class == provider.Permanent
}

// identified is a record that can tell whether it was there at all: {} decodes into anything.
type identified interface{ whole() bool }

// one reads a single record.
func one[T identified](ctx context.Context, a api, path, fields string) (record T, err error) {
	err = a.Do(ctx, apiclient.Request{
		Method: http.MethodGet, Path: apiPrefix + path, Query: url.Values{"opt_fields": {fields}}, Idempotent: true,
		Read: func(answer apiclient.Answer) error {
			if !answer.OK() {
				return failure(answer)
			}
			var body struct {
				Data T `json:"data"`
			}
			if err := answer.Decode(&body); err != nil {
				return err
			}
			if record = body.Data; !record.whole() {
				return errIncomplete
			}
			return nil
		},
	})
	return record, err
}

// all reads a listing to its end before anything is done with it, because offsets expire. It
// returns the records that keep accepts, or an error: never a part.
func all[T identified](ctx context.Context, a api, path string, query url.Values, keep func(T) bool) ([]T, error) {
	query.Set("limit", pageSize)
	var records []T
	for number := 1; number <= maxPages; number++ {
		var page listingPage[T]
		err := a.Do(ctx, apiclient.Request{Method: http.MethodGet, Path: apiPrefix + path, Query: query, Idempotent: true, Read: page.read})
		if number > 1 && refused(err) {
			return nil, provider.Errorf(provider.Transient, "page %d: %v", number, err)
		}
		if err != nil {
			return nil, err
		}
		for _, record := range page.Data {
			if keep == nil || keep(record) {
				records = append(records, record)
			}
		}
		if page.Next == nil {
			return records, nil
		}
		if page.Next.Offset == query.Get("offset") {
			return nil, provider.Errorf(provider.Transient, "page %d names itself as the next", number)
		}
		// The offset alone is taken: the address beside it must not get the token.
		query.Set("offset", page.Next.Offset)
	}
	return nil, provider.Errorf(provider.Permanent, "the listing has over %d pages", maxPages)
}

type listingPage[T identified] struct {
	Data []T `json:"data"`
	Next *struct {
		Offset string `json:"offset"`
	} `json:"next_page"`
}

func (p *listingPage[T]) read(answer apiclient.Answer) error {
	if !answer.OK() {
		return failure(answer)
	}
	*p = listingPage[T]{}
	if err := answer.Decode(p); err != nil {
		return err
	}
	if p.Data == nil || p.Next != nil && p.Next.Offset == "" {
		return errIncomplete
	}
	for _, record := range p.Data {
		if !record.whole() {
			return errIncomplete
		}
	}
	return nil
}
