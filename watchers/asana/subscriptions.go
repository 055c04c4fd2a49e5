package asana

import (
	"context"
	"net/url"
	"regexp"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/internal/window"
)

const (
	webhookFields = "active,resource,target,filters,created_at,last_success_at,last_failure_at," +
		"last_failure_content,delivery_retry_count,failure_deletion_timestamp"
	// longestSilence is the 8 hours between heartbeats, and one to spare.
	longestSilence = 9 * time.Hour
)

type webhook struct {
	GID            string    `json:"gid"`
	Active         *bool     `json:"active"`
	Resource       reference `json:"resource"`
	Target         string    `json:"target"`
	Filters        filters   `json:"filters"`
	CreatedAt      time.Time `json:"created_at"`
	LastSuccess    time.Time `json:"last_success_at"`
	LastFailure    time.Time `json:"last_failure_at"`
	FailureContent string    `json:"last_failure_content"`
	Retries        int       `json:"delivery_retry_count"`
	DoomedAt       time.Time `json:"failure_deletion_timestamp"`
}

// whole lets the resource be absent, or one hook on something that the user can no longer see
// would blind the whole source.
func (w webhook) whole() bool { return w.GID != "" && w.Target != "" }

func (s *source) List(ctx context.Context, declared []provider.Declared) (provider.Listing, error) {
	me, err := s.whoami(ctx)
	if err != nil {
		return provider.Listing{}, err
	}
	hooks, err := all[webhook](ctx, s.api, "/webhooks", url.Values{"workspace": {s.workspace}, "opt_fields": {webhookFields}}, nil)
	if err != nil {
		return provider.Listing{}, err
	}
	listing := provider.Listing{Identity: me.identity}
	for _, hook := range hooks {
		for _, d := range declared {
			if hook.Resource.GID == "" && d.KnownID == hook.GID {
				hook.Resource.GID = resourceOf(d.Subscription)
			}
		}
		listing.Live = append(listing.Live, hook.live(s.host.Now()))
	}
	return listing, nil
}

// leadingStatus is all that is taken from last_failure_content. The rest is the receiver's body.
var leadingStatus = regexp.MustCompile(`^[1-5]\d\d\b`)

func (w webhook) live(now time.Time) provider.Live {
	live := provider.Live{ID: w.GID, CreatedAt: w.CreatedAt, LastSuccess: w.LastSuccess, Subscription: provider.Subscription{
		Key: keyPrefix + w.Resource.GID, URL: w.Target, Options: map[string]string{optionFilters: w.Filters.String()},
	}}
	heardAt := window.Later(w.CreatedAt, w.LastSuccess)
	switch silence := now.Sub(heardAt); {
	// The last failure stays on record after a recovery, so it counts only if no success follows it.
	case w.LastFailure.After(w.LastSuccess) || w.Retries > 0:
		live.Health, live.DoomedAt, live.Detail = provider.Failing, w.DoomedAt, "the last delivery failed"
		if status := leadingStatus.FindString(w.FailureContent); status != "" {
			live.Detail += " with HTTP " + status
		}
	// A hook that was just made can show as inactive, and one that has just delivered is not.
	case w.Active != nil && !*w.Active && silence > eventLag:
		live.Health, live.Detail = provider.Disabled, "Asana lists it as inactive"
	case !heardAt.IsZero() && silence > longestSilence:
		live.Health = provider.Failing
		live.Detail = "nothing has been delivered since " + text.Time(heardAt) + ", though a heartbeat is due every 8 hours"
	}
	return live
}
