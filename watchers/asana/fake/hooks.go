package fake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/wait"
)

const (
	heartbeatInterval = 8 * time.Hour
	patience          = 24 * time.Hour
)

var poster = apiclient.NewHTTP(10 * time.Second)

// Filter is one of a hook's filters.
type Filter struct {
	ResourceType    string   `json:"resource_type"`
	ResourceSubtype string   `json:"resource_subtype"`
	Action          string   `json:"action"`
	Fields          []string `json:"fields"`
}

// Hook is a webhook as a test sees it.
type Hook struct {
	GID, Resource, Target, Secret string
	Filters                       []Filter
	CreatedAt                     time.Time
	// Inactive hooks generate no events. Silent ones do nothing at all, and show no failure.
	Inactive, Silent bool
	// DoomedAt is set while it is failing.
	DoomedAt time.Time
}

type hook struct {
	Hook
	owner owner
	// position is the first event of the log that it has yet to deliver.
	position                              int
	lastSuccess, lastFailure, nextAttempt time.Time
	failureContent                        string
	failures                              int
}

// Subscribe makes a hook as the app with that token did a day ago, handshake included.
func (w *Workspace) Subscribe(token, resource, target string, filters ...Filter) (made Hook) {
	w.do(func() {
		h, complaint := w.establish(ownerOf(token), resource, target, filters)
		if h == nil {
			panic(complaint)
		}
		h.CreatedAt = h.CreatedAt.Add(-24 * time.Hour)
		made = h.Hook
	})
	return made
}

// Crowd puts hooks on other tasks ahead of the rest in the listing of the app with that token.
func (w *Workspace) Crowd(token string, count int) {
	w.do(func() {
		for i := range count {
			other := Hook{GID: w.newGID(), Resource: w.newGID(), Target: fmt.Sprint(w.URL, "/elsewhere/", i), CreatedAt: w.clock(), Silent: true}
			w.hooks = slices.Insert(w.hooks, 0, &hook{Hook: other, owner: ownerOf(token), lastSuccess: w.clock()})
		}
	})
}

// Hooks returns those that point at a target.
func (w *Workspace) Hooks(target string) (found []Hook) {
	w.Settle()
	w.Alter(target, func(h *Hook) { found = append(found, *h) })
	return found
}

// Alter changes the hooks that point at a target.
func (w *Workspace) Alter(target string, change func(*Hook)) {
	w.do(func() {
		for _, h := range w.hooks {
			if h.Target == target {
				change(&h.Hook)
			}
		}
	})
}

// Remove deletes the hooks that point at a target, with whatever they had queued.
func (w *Workspace) Remove(target string) {
	w.do(func() { w.hooks = slices.DeleteFunc(w.hooks, func(h *hook) bool { return h.Target == target }) })
}

// establish returns a complaint instead of a hook if the handshake fails.
func (w *Workspace) establish(by owner, resource, target string, filters []Filter) (*hook, string) {
	secret := fmt.Sprintf("fake-hook-secret-%s", w.newGID())
	w.secrets = append(w.secrets, secret)
	status, header, _ := post(target, "X-Hook-Secret", secret, nil)
	switch {
	case status == 0:
		return nil, "Asana could not connect to the target."
	case !accepted(status):
		return nil, fmt.Sprint("The remote server answered with status ", status, ".")
	case header.Get("X-Hook-Secret") != secret:
		return nil, "The remote server did not echo the handshake's secret."
	}
	h := &hook{owner: by, position: w.processed(), Hook: Hook{
		GID: w.newGID(), Resource: resource, Target: target, Secret: secret, Filters: filters, CreatedAt: w.clock(),
	}}
	w.hooks = append(w.hooks, h)
	return h, ""
}

func accepted(status int) bool { return status == http.StatusOK || status == http.StatusNoContent }

func onLoopback(target string) bool {
	address, err := url.Parse(target)
	return err == nil && apiclient.IsLoopback(address.Hostname())
}

// post returns the status 0 if there was no answer.
func post(target, name, value string, body []byte) (int, http.Header, string) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, target, bytes.NewReader(body))
	if err != nil || !onLoopback(target) {
		return 0, nil, ""
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(name, value)
	response, err := poster.Do(request)
	if err != nil {
		return 0, nil, ""
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
	return response.StatusCode, response.Header, string(content)
}

// work lets each hook deliver what is due, and deletes those that have failed for too long.
func (w *Workspace) work() {
	w.hooks = slices.DeleteFunc(w.hooks, func(h *hook) bool { return !w.deliver(h) })
}

func (w *Workspace) deliver(h *hook) (survives bool) {
	now := w.clock()
	switch {
	case h.Inactive || h.Silent:
		h.position = w.processed()
		return true
	case h.failures > 0 && !now.Before(h.DoomedAt):
		return false
	case now.Before(h.nextAttempt):
		return true
	}
	for {
		events, next := w.following(h.position, h.Resource, h.Filters, false)
		if len(events) == 0 && h.failures == 0 && now.Sub(h.lastSuccess) < heartbeatInterval {
			h.position = next
			return true
		}
		body, _ := json.Marshal(object{"events": events}) // Maps of strings always encode.
		status, _, content := post(h.Target, "X-Hook-Signature", signature(h.Secret, body), body)
		now = w.clock()
		if !accepted(status) {
			h.failures++
			h.lastFailure, h.failureContent = now, fmt.Sprintf("%d %s\n\n%s", status, http.StatusText(status), cmp.Or(content, "Private <page>"))
			h.nextAttempt, h.DoomedAt = now.Add(wait.Backoff(h.failures, 10*time.Second, time.Hour)), cmp.Or(h.DoomedAt, now.Add(patience))
			return status != http.StatusGone
		}
		h.position, h.lastSuccess, h.failures, h.nextAttempt, h.DoomedAt = next, now, 0, time.Time{}, time.Time{}
	}
}

func (w *Workspace) hookJSON(h *hook) object {
	orNull := func(s string) any { return map[bool]any{true: s}[s != ""] }
	filters := []object{}
	for _, f := range h.Filters {
		filters = append(filters, object{
			"resource_type": orNull(f.ResourceType), "resource_subtype": orNull(f.ResourceSubtype), "action": orNull(f.Action), "fields": f.Fields,
		})
	}
	return object{
		"gid": h.GID, "resource_type": "webhook", "active": !h.Inactive, "target": h.Target, "filters": filters,
		"resource":   thing{h.Resource, cmp.Or(w.kindOf(h.Resource), "task"), ""}.json(true),
		"created_at": timestamp(h.CreatedAt), "last_success_at": timestamp(h.lastSuccess), "last_failure_at": timestamp(h.lastFailure),
		"last_failure_content": h.failureContent, "delivery_retry_count": max(h.failures-1, 0),
		"next_attempt_after": timestamp(h.nextAttempt), "failure_deletion_timestamp": timestamp(h.DoomedAt),
	}
}
