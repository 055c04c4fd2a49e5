// Package history finds out from the read API what has happened in a project, for the time in which
// GitLab neither sent nor logged it.
//
// Finding is cheap and building is not, so a happening builds its body only when asked.
package history

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
	"github.com/hookmedic/hookmedic/watchers/gitlab/payload"
	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

const (
	// MaxHappenings bounds the memory of one search, in the read API and in the log alike.
	MaxHappenings = 250_000
	// Lead is how far before its window a search begins.
	Lead = 30 * time.Minute
	// Delay is the longest that GitLab's job queue is taken to hold an event back.
	Delay = 3 * time.Hour
	// cacheBytes is how much of what was read is kept for building. The rest is read again.
	cacheBytes = 24 << 20
)

// Happening is one event that GitLab would have sent.
type Happening struct {
	Mark
	// Event is the name of the flag that subscribes to it.
	Event string
	At    time.Time
	// Created is set on a record's latest state, which stands in for every edit since then.
	Created time.Time
	// Occurrence tells it from others with the same subject. It is empty if there can be none.
	Occurrence string
	// Doubt says why GitLab may not have sent it then.
	Doubt string
	// Hides names the earlier events that the API no longer shows, if there may have been any.
	Hides string
	// Build is nil for what is known to have happened, but cannot be rebuilt.
	Build func(context.Context) (Built, error)
}

// Built is a rebuilt body.
type Built struct {
	Body payload.Object
	// Doubt says why it may be wrong.
	Doubt string
}

// ID depends on no later edit.
func (h *Happening) ID() string { return strings.TrimSpace(h.Subject + " " + h.Occurrence) }

// Within reports whether it happened in span, or stands in for what may have.
func (h *Happening) Within(span window.Window) bool {
	return span.Contains(h.At) || !h.Created.IsZero() && span.EndsAfter(h.Created) && !h.At.Before(span.Since)
}

// Blind is a part of a project that the token may not read.
type Blind struct {
	Events  []string
	Project string
	Err     error
}

// Search gathers the happenings of any number of projects.
type Search struct {
	API *rest.Client
	// Window has an end. What lies just outside it is found too, as it may explain an entry of the log.
	Window window.Window
	Events []string
	// ISOTimes is set from GitLab 19.0 on.
	ISOTimes bool

	Found []*Happening
	Blind []Blind

	span   window.Window
	cache  map[string]string
	cached int
}

type finder struct {
	events []string
	// feature is the project's setting that can turn it off.
	feature string
	find    func(*project, context.Context) error
}

var finders = []finder{
	{[]string{"push", "tag_push"}, "repository", (*project).findPushes},
	{[]string{"issues", "confidential_issues"}, "issues", (*project).findIssues},
	{[]string{"merge_requests"}, "merge_requests", (*project).findMergeRequests},
	{[]string{"note", "confidential_note"}, "", (*project).findNotes},
	{[]string{"pipeline", "job"}, "builds", (*project).findPipelines},
	{[]string{"releases"}, "releases", (*project).findReleases},
	{[]string{"deployment"}, "environments", (*project).findDeployments},
}

// Rebuilds reports whether the API shows past events of that name.
func Rebuilds(event string) bool {
	return slices.ContainsFunc(finders, func(f finder) bool { return slices.Contains(f.events, event) })
}

// ErrTooMany ends a search that has passed MaxHappenings.
var ErrTooMany = fmt.Errorf("more than %d things happened; backfill a shorter window at a time", MaxHappenings)

// project is one project within a search.
type project struct {
	*Search
	payload.Project
	id int64
}

// Add searches a project, given as the API returns it.
func (s *Search) Add(ctx context.Context, info gjson.Result) error {
	if s.cache == nil {
		s.cache, s.span = map[string]string{}, window.Window{Since: s.Window.Since.Add(-Lead), Until: s.Window.Until.Add(Delay)}
	}
	p := &project{Search: s, Project: payload.NewProject(info, s.ISOTimes), id: info.Get("id").Int()}
	name := strings.Clone(info.Get("path_with_namespace").Str)
	for _, f := range finders {
		if !slices.ContainsFunc(f.events, s.wants) || info.Get(f.feature+"_access_level").Str == "disabled" {
			continue
		}
		if err := f.find(p, ctx); rest.Absent(err) {
			s.Blind = append(s.Blind, Blind{Events: f.events, Project: name, Err: err})
		} else if errors.Is(err, ErrTooMany) {
			return err
		} else if err != nil {
			return fmt.Errorf("search %s for %s events: %w", name, f.events[0], err)
		}
	}
	return nil
}

func (s *Search) wants(event string) bool { return slices.Contains(s.Events, event) }

func (p *project) add(h Happening) {
	if p.span.Contains(h.At) || h.Within(p.Window) {
		p.Found = append(p.Found, &h)
	}
}

func (p *project) path(tail string) string {
	return strings.TrimSuffix("projects/"+strconv.FormatInt(p.id, 10)+"/"+tail, "/")
}

// each visits a list's items, once each: a change during paging can put one on two pages.
func (p *project) each(ctx context.Context, tail string, query url.Values, key string, visit func(gjson.Result) error) error {
	seen := map[string]bool{}
	for item, err := range p.API.Each(ctx, p.path(tail), query) {
		if err != nil {
			return err
		}
		id := strings.Clone(item.Get(key).Raw)
		if id == "" {
			return provider.Errorf(provider.Transient, "an item of the list has no %s", key)
		}
		if seen[id] {
			continue
		}
		if seen[id] = true; len(p.Found) > MaxHappenings {
			return ErrTooMany
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

// activity visits the Events API's rows for one action. Its bounds are dates that leave out the day
// named, in a zone that is not told.
func (p *project) activity(ctx context.Context, action string, visit func(event gjson.Result, at time.Time) error) error {
	const margin = 48 * time.Hour
	query := url.Values{
		"action": {action}, "sort": {"asc"},
		"after": {p.span.Since.UTC().Add(-margin).Format(time.DateOnly)}, "before": {p.span.Until.UTC().Add(margin).Format(time.DateOnly)},
	}
	return p.each(ctx, "events", query, "id", func(event gjson.Result) error {
		// An import fires no hooks.
		if at := rest.Time(event.Get("created_at")); p.span.Contains(at) && !event.Get("imported").Bool() {
			return visit(event, at)
		}
		return nil
	})
}

// changed asks by a lower bound alone, as an upper one would hide what was touched again since.
func (p *project) changed(order string) url.Values {
	return url.Values{"updated_after": {p.span.Since.UTC().Format(time.RFC3339)}, "order_by": {order}, "sort": {"asc"}}
}

// keep saves a later request for what a list has shown.
func (p *project) keep(tail string, item gjson.Result) {
	if p.cached+len(item.Raw) <= cacheBytes {
		p.cache[p.path(tail)], p.cached = strings.Clone(item.Raw), p.cached+len(item.Raw)
	}
}

// get returns one object, which must have the given key.
func (p *project) get(ctx context.Context, tail, key string) (gjson.Result, error) {
	if raw, ok := p.cache[p.path(tail)]; ok {
		return gjson.Parse(raw), nil
	}
	item, err := p.API.Get(ctx, p.path(tail), nil, key)
	if err == nil {
		p.keep(tail, item)
	}
	return item, err
}

// optional is get for a part that a body can do without.
func (p *project) optional(ctx context.Context, tail, key string) (gjson.Result, error) {
	item, err := p.get(ctx, tail, key)
	if rest.Absent(err) {
		return gjson.Result{}, nil
	}
	return item, err
}

func (p *project) commit(ctx context.Context, sha string) (gjson.Result, error) {
	if sha == "" {
		return gjson.Result{}, nil
	}
	return p.optional(ctx, "repository/commits/"+url.PathEscape(sha), "id")
}

// text copies a value out of its page, which it would otherwise keep in memory.
func text(item gjson.Result, path string) string { return strings.Clone(item.Get(path).String()) }

// person does the same for a user, and keeps one copy of each.
func (p *project) person(user gjson.Result) string {
	key := "user " + user.Get("id").Raw
	if _, ok := p.cache[key]; !ok {
		p.cache[key] = strings.Clone(user.Raw)
	}
	return p.cache[key]
}
