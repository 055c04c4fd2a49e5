// Package hooklog reads hooks' delivery logs, and keeps a copy that outlasts GitLab's.
//
// The copy has a small row for every entry, since the successes prove what must not be sent, and
// the request of every entry that did not reach the receiver.
package hooklog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers/gitlab/history"
	"github.com/hookmedic/hookmedic/watchers/gitlab/payload"
	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

const (
	// KeyHeader stays the same when an event is sent again.
	KeyHeader = "Idempotency-Key"
	// pageSize is the most that GitLab allows.
	pageSize  = 20
	retention = 7 * 24 * time.Hour
)

// keptHeaders leaves out all that is secret, or made anew for each request.
var keptHeaders = []string{KeyHeader, "User-Agent", "X-Gitlab-Event", "X-Gitlab-Event-UUID", "X-Gitlab-Instance"}

// Logs is the logs of one project's or group's hooks.
type Logs struct {
	API       *rest.Client
	HooksPath string
	Memory    provider.Memory
	Now       func() time.Time
	// Progress may be nil.
	Progress func(step string, done, total int64)
}

// Entry is one request that GitLab made.
type Entry struct {
	history.Mark
	ID      int64  `json:"id"`
	Trigger string `json:"trigger"`
	Key     string `json:"key,omitempty"`
	Status  string `json:"status"`
	// URL is a digest, as an address may hold a secret.
	URL     string    `json:"url"`
	Started time.Time `json:"started"`
	Logged  time.Time `json:"logged"`
	// Undated entries come from older instances. They were made at some time from Started to Logged.
	Undated bool `json:"undated,omitempty"`
	// Blank is set if the log lacks the body: it was too large, its template failed, or its ref was redacted.
	Blank bool `json:"blank,omitempty"`
	// Secrets names the headers whose values the log hides: the token's and the custom ones.
	Secrets []string `json:"-"`
	request request
}

type request struct {
	Header map[string]string `json:"header"`
	Body   string            `json:"body"`
}

// Failed is GitLab's view, in which a redirect is a success.
func (e Entry) Failed() bool {
	return len(e.Status) != 3 || e.Status[0] != '2' && e.Status[0] != '3'
}

// Outcome is the status, for people.
func (e Entry) Outcome() string {
	if len(e.Status) == 3 {
		return "HTTP " + e.Status
	}
	return "no answer"
}

// Page is a part of a log, newest first.
type Page struct {
	Entries []Entry
	more    bool
	readAt  time.Time
}

// TopID is zero for an empty log, and for none.
func (p *Page) TopID() (top int64) {
	if p != nil {
		for _, entry := range p.Entries {
			top = max(top, entry.ID)
		}
	}
	return top
}

// FirstPage returns nil if the instance is older than the log's API.
func (l Logs) FirstPage(ctx context.Context, hookID string) (*Page, error) {
	page, err := l.page(ctx, hookID, 1)
	if refusal := provider.Refused(err); refusal.Status == http.StatusNotFound && refusal.Reason == "" {
		return nil, nil
	}
	return page, err
}

// LastFailure returns the time of a log's newest failure. A busy hook's costs a request, as a page
// of successes has come since the last copy.
func (l Logs) LastFailure(ctx context.Context, hookID string, first *Page) (last time.Time, busy bool, err error) {
	copied, err := l.state(ctx, hookID)
	if err != nil {
		return last, false, err
	}
	page := first
	if busy = first.more && first.Entries[len(first.Entries)-1].ID > copied.TopID && !slices.ContainsFunc(first.Entries, Entry.Failed); busy {
		if page, err = l.read(ctx, hookID, url.Values{"status": {"client_failure,server_failure"}}, 1, 1); err != nil {
			return last, busy, err
		}
	}
	return window.Later(copied.LastFailure, page.lastFailure()), busy, nil
}

func (p *Page) lastFailure() (last time.Time) {
	for _, entry := range p.Entries {
		if entry.Failed() {
			last = window.Later(last, entry.Logged)
		}
	}
	return last
}

func (l Logs) page(ctx context.Context, hookID string, number int) (*Page, error) {
	return l.read(ctx, hookID, nil, number, pageSize)
}

func (l Logs) read(ctx context.Context, hookID string, query url.Values, number, size int) (*Page, error) {
	page := &Page{readAt: l.Now()}
	path := l.HooksPath + "/" + url.PathEscape(hookID) + "/events"
	items, more, err := l.API.Page(ctx, path, query, number, size)
	if class, _ := provider.Classify(err); class == provider.Permanent && provider.Refused(err).Status == 0 {
		// Twenty bodies can be more than one answer may hold.
		for i := range size {
			var one []gjson.Result
			if one, more, err = l.API.Page(ctx, path, query, (number-1)*size+i+1, 1); err != nil || len(one) == 0 {
				break
			}
			items = append(items, one...)
		}
	}
	if err != nil {
		return nil, err
	}
	page.more = more && len(items) > 0
	var copied *state
	for _, item := range items {
		entry := entryOf(item)
		if entry.ID == 0 || entry.Status == "" {
			return nil, provider.Errorf(provider.Transient, "an entry of the hook's log has no id or no status")
		}
		if entry.Undated {
			if copied == nil {
				if copied, err = l.state(ctx, hookID); err != nil {
					return nil, err
				}
			}
			// It is dated once, by the two looks between which it appeared, and has no time after that.
			if entry.ID > copied.TopID {
				entry.Started, entry.Logged = cmp.Or(copied.Through, page.readAt.Add(-retention)), page.readAt
			}
		}
		page.Entries = append(page.Entries, entry)
	}
	return page, nil
}

func entryOf(item gjson.Result) Entry {
	body := item.Get("request_data")
	entry := Entry{
		Mark: history.Identify(body), ID: item.Get("id").Int(), Trigger: item.Get("trigger").Str,
		Status: text.Cut(text.Line(item.Get("response_status").String()), 20), URL: digestURL(item.Get("url").Str),
		Logged: rest.Time(item.Get("created_at")), request: request{Header: map[string]string{}, Body: body.Raw},
	}
	if entry.Undated = entry.Logged.IsZero(); !entry.Undated {
		// A push that timed out is logged after a later one that did not.
		entry.Started = entry.Logged.Add(-time.Duration(min(max(item.Get("execution_duration").Float(), 0), 600) * float64(time.Second)))
	}
	keys := body.Get("@keys").Array()
	entry.Blank = !body.IsArray() && (!body.IsObject() || len(keys) == 0 || len(keys) == 1 && body.Get("oversize").Bool() || history.Nameless(body))
	for name, value := range item.Get("request_headers").ForEach {
		if value.Str == payload.Redacted {
			entry.Secrets = append(entry.Secrets, http.CanonicalHeaderKey(name.Str))
		}
		for _, kept := range keptHeaders {
			if strings.EqualFold(name.Str, kept) {
				entry.request.Header[kept] = text.Cut(text.Line(value.Str), 200)
			}
		}
	}
	entry.Key = entry.request.Header[KeyHeader]
	return entry
}

var userinfo = regexp.MustCompile(`//[^/]*@`)

// digestURL ignores what the log masks or may spell otherwise.
func digestURL(address string) string {
	address = userinfo.ReplaceAllString(address, "//")
	if plain, err := url.PathUnescape(address); err == nil {
		address = plain
	}
	return digest(strings.ToLower(address))
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}
