package fake

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/stage"
)

// Triggers are all that a hook can have.
var Triggers = []string{
	"members:create", "members:update", "members:delete", "members:pledge:create", "members:pledge:update", "members:pledge:delete",
	"posts:publish", "posts:update", "posts:delete",
}

// pauseAfter is the first attempt and its seven retries. Patreon does not document the figure.
const pauseAfter = 8

// Hook is a webhook.
type Hook struct {
	ID, URL, Secret string
	Triggers        []string
	// Campaign and Client default to the fake's own. Another client's hooks are never listed.
	Campaign, Client string
	Paused           bool
	Failures         int
}

type hook struct {
	Hook
	attemptedAt time.Time
	queue       []unsent
}

type unsent struct {
	trigger string
	body    []byte
}

// AddHook creates a hook, and returns it with its id and secret.
func (c *Campaign) AddHook(given Hook) Hook {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addHook(given).Hook
}

func (c *Campaign) addHook(given Hook) *hook {
	given.ID, given.Secret = numbered(3000, len(c.secrets)), "fake-hook-secret-"+rand.Text()
	given.Campaign, given.Client = cmp.Or(given.Campaign, CampaignID), cmp.Or(given.Client, stage.ClientID)
	added := &hook{Hook: given}
	// Newest first, so that a crowd pushes an older hook off the first page.
	c.hooks, c.secrets = slices.Insert(c.hooks, 0, added), append(c.secrets, given.Secret)
	return added
}

// Hooks returns those that point at an address, newest first.
func (c *Campaign) Hooks(url string) (hooks []Hook) {
	c.EditHooks(url, func(h *Hook) { hooks = append(hooks, *h) })
	return hooks
}

// EditHooks changes those that point at an address.
func (c *Campaign) EditHooks(url string, edit func(*Hook)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hooks {
		if h.URL == url {
			edit(&h.Hook)
		}
	}
}

// RemoveHooks deletes those that point at an address, and their queues with them.
func (c *Campaign) RemoveHooks(url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks = slices.DeleteFunc(c.hooks, func(h *hook) bool { return h.URL == url })
}

// Retry is Patreon's next scheduled attempt for every hook that is failing and not paused.
func (c *Campaign) Retry() {
	c.mu.Lock()
	due := slices.DeleteFunc(slices.Clone(c.hooks), func(h *hook) bool { return h.Paused })
	c.mu.Unlock()
	for _, h := range due {
		c.flush(h)
	}
}

// enqueue reports whether there is something to try now. A failing hook's events wait for its next retry.
func (h *hook) enqueue(fired []string, body func() []byte) (due bool) {
	for _, trigger := range fired {
		if h.Campaign == CampaignID && slices.Contains(h.Triggers, trigger) {
			h.queue, due = append(h.queue, unsent{trigger, body()}), true
		}
	}
	return due && !h.Paused && h.Failures == 0
}

// flush sends the queue up to the first failure.
func (c *Campaign) flush(h *hook) {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(h.queue) > 0 {
		target, event := h.Hook, h.queue[0]
		h.attemptedAt = c.now()
		c.mu.Unlock()
		accepted := deliver(target, event)
		c.mu.Lock()
		if !accepted {
			h.Failures++
			h.Paused = h.Failures >= pauseAfter
			return
		}
		h.queue = h.queue[1:]
	}
	h.Failures = 0
}

func signature(secret string, body []byte) string {
	mac := hmac.New(md5.New, []byte(secret))
	mac.Write(body)
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func deliver(target Hook, event unsent) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.URL, bytes.NewReader(event.body))
	// A fake sends nothing beyond this machine, whatever a config declares.
	if err != nil || !apiclient.IsLoopback(request.URL.Hostname()) {
		return false
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {userAgent},
		"X-Patreon-Event": {event.trigger}, "X-Patreon-Signature": {signature(target.Secret, event.body)},
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode/100 == 2
}

func (h *hook) resource() resource {
	shown, attemptedAt := h.Hook, h.attemptedAt
	client := resource{kind: "client", id: h.Client}
	return resource{kind: "webhook", id: h.ID, one: map[string]resource{"campaign": campaign(h.Campaign), "client": client}, attributes: func() object {
		var attempted any
		if !attemptedAt.IsZero() {
			attempted = attemptedAt.Format("2006-01-02T15:04:05+00:00")
		}
		return object{
			"last_attempted_at": attempted, "num_consecutive_times_failed": shown.Failures, "paused": shown.Paused,
			"secret": shown.Secret, "triggers": shown.Triggers, "uri": shown.URL,
		}
	}}
}

func (c *Campaign) visibleHooks() []*hook {
	return slices.DeleteFunc(slices.Clone(c.hooks), func(h *hook) bool { return h.Client != cmp.Or(c.quirks.Client, stage.ClientID) })
}

func (c *Campaign) listHooks(r *http.Request) (object, *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, failure := c.viewOf(r, "campaign", "client")
	if failure != nil {
		return nil, failure
	}
	visible := c.visibleHooks()
	return c.page(r, v, collection{positions: len(visible), total: len(visible), pageLimit: 100, at: func(n int) resource { return visible[n].resource() }})
}

type hookInput struct {
	ID, Type   string
	Attributes struct {
		URI      string
		Triggers []string
		Paused   any
	}
	Relationships struct {
		Campaign struct{ Data struct{ ID string } }
	}
}

func readHook(r *http.Request) (hookInput, *problem) {
	var document struct{ Data hookInput }
	if r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&document) != nil ||
		document.Data.Type != "webhook" || document.Data.ID != r.PathValue("id") {
		return hookInput{}, invalid("data")
	}
	if slices.ContainsFunc(document.Data.Attributes.Triggers, func(trigger string) bool { return !slices.Contains(Triggers, trigger) }) {
		return hookInput{}, invalid("triggers")
	}
	return document.Data, nil
}

// createHook does not look for a duplicate.
func (c *Campaign) createHook(r *http.Request) (object, *problem) {
	input, failure := readHook(r)
	switch {
	case failure != nil:
		return nil, failure
	case input.Attributes.URI == "" || len(input.Attributes.Triggers) == 0:
		return nil, invalid("attributes")
	case input.Relationships.Campaign.Data.ID != CampaignID:
		return nil, notFound
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	created := c.addHook(Hook{URL: input.Attributes.URI, Triggers: input.Attributes.Triggers, Client: c.quirks.Client})
	return (&view{whole: true}).single(created.resource()), nil
}

func (c *Campaign) patchHook(r *http.Request) (object, *problem) {
	input, failure := readHook(r)
	if failure != nil {
		return nil, failure
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	visible := c.visibleHooks()
	at := slices.IndexFunc(visible, func(h *hook) bool { return h.ID == input.ID })
	if at < 0 {
		return nil, notFound
	}
	h, unpause := visible[at], any(false)
	if c.quirks.PausedAsText {
		unpause = "false"
	}
	if input.Attributes.Paused != nil && input.Attributes.Paused != unpause {
		return nil, invalid("paused")
	}
	if h.URL = cmp.Or(input.Attributes.URI, h.URL); input.Attributes.Triggers != nil {
		h.Triggers = input.Attributes.Triggers
	}
	if input.Attributes.Paused != nil {
		h.Paused = false
		c.mu.Unlock()
		c.flush(h)
		c.mu.Lock()
	}
	return (&view{whole: true}).single(h.resource()), nil
}
