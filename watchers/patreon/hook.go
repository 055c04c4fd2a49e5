package patreon

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
)

const (
	memberCreate = "members:create"
	memberUpdate = "members:update"
	memberDelete = "members:delete"
	pledgeCreate = "members:pledge:create"
	pledgeUpdate = "members:pledge:update"
	pledgeDelete = "members:pledge:delete"
	postPublish  = "posts:publish"
	postUpdate   = "posts:update"
	postDelete   = "posts:delete"
)

// triggers are in the order in which the events of one moment are delivered.
var triggers = []string{memberCreate, pledgeCreate, pledgeUpdate, pledgeDelete, memberUpdate, memberDelete, postPublish, postUpdate, postDelete}

// hookConfig has no keys: a Patreon hook is its URL and its triggers.
type hookConfig struct{ source *source }

func (s *source) NewHookConfig() provider.HookConfig { return &hookConfig{source: s} }

func (c *hookConfig) Declare(hook provider.Hook) (provider.Declaration, error) {
	if _, err := apiclient.ParseURL(hook.URL); err != nil {
		return provider.Declaration{}, provider.BadKey("url", err.Error())
	}
	if len(hook.Events) == 0 {
		return provider.Declaration{}, provider.BadKey("events", "is missing: name at least one trigger, such as "+memberCreate)
	}
	var events []string
	for _, typed := range hook.Events {
		trigger, err := parseTrigger(typed)
		if err != nil {
			return provider.Declaration{}, &provider.KeyError{Key: "events", Message: err.Error()}
		}
		events = append(events, trigger)
	}
	if c.source.declared = append(c.source.declared, events...); c.source.interval > 0 {
		*c.source.watched = append(*c.source.watched, events...)
	}
	return provider.Declaration{Secret: hook.Secret, Subscriptions: []provider.Subscription{subscription(hook.URL, events)}}, nil
}

func subscription(url string, events []string) provider.Subscription {
	return provider.Subscription{Key: provider.WholeHook, URL: url, Events: slices.Compact(slices.Sorted(slices.Values(events)))}
}

var separators = strings.NewReplacer("/", ":", ".", ":", "_", ":")

func parseTrigger(typed string) (string, error) {
	trigger := separators.Replace(strings.ToLower(typed))
	if slices.Contains(triggers, trigger) {
		return trigger, nil
	}
	resource, action, _ := strings.Cut(trigger, ":")
	if successor := "members:pledge:" + action; strings.TrimSuffix(resource, "s") == "pledge" && slices.Contains(triggers, successor) {
		return "", fmt.Errorf("%q is a trigger of API v1, which is not supported; v2 has %s, whose body is a member and not a pledge", typed, successor)
	}
	if suggestion := text.Suggest(trigger, triggers); suggestion != "" {
		return "", fmt.Errorf("%q is not a Patreon trigger%s", typed, suggestion)
	}
	return "", fmt.Errorf("%q is not a Patreon trigger; they are %s", typed, strings.Join(triggers, ", "))
}
