package asana

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/apiclient"
)

// streamPage is one answer of the Events API.
type streamPage struct {
	events []event
	sync   string
	more   bool
	// restarted is set if no token was sent, or it had expired. The new one starts now.
	restarted bool
	// date is Asana's clock, to the second. It is zero if that was not told.
	date time.Time
}

// stream reads what follows a sync token. Asking again with the same token gives the same events.
func (s *source) stream(ctx context.Context, resource, sync string) (page streamPage, err error) {
	query := url.Values{"resource": {resource}}
	if sync != "" {
		query.Set("sync", sync)
	}
	err = s.api.Do(ctx, apiclient.Request{
		Method: http.MethodGet, Path: apiPrefix + "/events", Query: query, Idempotent: true,
		Read: func(answer apiclient.Answer) (err error) {
			page, err = readStreamPage(answer, sync, s.host.Now())
			return err
		},
	})
	return page, err
}

func readStreamPage(answer apiclient.Answer, sync string, now time.Time) (streamPage, error) {
	page := streamPage{restarted: answer.Status == http.StatusPreconditionFailed}
	if !answer.OK() && !page.restarted {
		return page, failure(answer)
	}
	if !answer.IsJSON() {
		return page, errIncomplete
	}
	body := gjson.ParseBytes(answer.Body)
	data := body.Get("data")
	page.sync, page.more = body.Get("sync").Str, body.Get("has_more").Bool()
	page.date, _ = http.ParseTime(answer.Header.Get("Date"))
	if page.sync == "" || !page.restarted && (sync == "" || !data.IsArray() || page.more && page.sync == sync) {
		return page, errIncomplete
	}
	for _, streamed := range data.Array() {
		page.events = append(page.events, strip(streamed, now))
	}
	return page, nil
}
