package fake

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sort"
	"strings"
	"time"
)

var (
	systemFlags  = []string{"push", "tag_push", "merge_requests", "repository_update"}
	projectFlags = strings.Fields(`push tag_push issues confidential_issues merge_requests note confidential_note job pipeline wiki_page
		deployment feature_flag releases milestone emoji resource_access_token resource_deploy_token vulnerability`)
)

func (g *Instance) flags(owner string) []string {
	switch {
	case owner == SystemOwner:
		return systemFlags
	case g.groups[owner]:
		return slices.Concat(projectFlags, []string{"subgroup", "member", "project"})
	default:
		return projectFlags
	}
}

func (g *Instance) ownerOf(c call) (owner string, found bool) {
	id := c.PathValue("id")
	if strings.Contains(c.Pattern, "/projects/") {
		if p := g.byName[strings.ToLower(id)]; p != nil {
			return p.Path, true
		}
		return "", false
	}
	return id, id == SystemOwner || g.groups[id]
}

func (g *Instance) onOwner(handle func(call, string) answer) func(call) answer {
	return func(c call) answer {
		if owner, found := g.ownerOf(c); found {
			return handle(c, owner)
		}
		return refusal(http.StatusNotFound, "404 Project Not Found")
	}
}

func (g *Instance) onHook(handle func(call, *hook) answer) func(call) answer {
	return g.onOwner(func(c call, owner string) answer {
		return one(g.hooks, func(h *hook) bool { return h.Owner == owner && h.id == c.number("hook", 0) }, func(h *hook) answer { return handle(c, h) })
	})
}

func (g *Instance) routeHooks(locked, unlocked route) {
	for _, base := range []string{"/projects/{id}/hooks", "/groups/{id}/hooks", "/hooks"} {
		locked("GET "+base, g.onOwner(func(c call, owner string) answer {
			return page(c, where(g.hooks, func(h *hook) bool { return h.Owner == owner }), func(h *hook) object {
				view := g.hookView(h)
				delete(view, "custom_headers")
				delete(view, "url_variables")
				return view
			})
		}))
		locked("POST "+base, g.onOwner(func(c call, owner string) answer {
			settings := Hook{Owner: owner, Events: []string{"push"}}
			if refused := g.apply(c, &settings); refused != nil {
				return *refused
			}
			return answer{http.StatusCreated, g.hookView(g.addHook(settings))}
		}))
		locked("GET "+base+"/{hook}", g.onHook(func(_ call, h *hook) answer { return ok(g.hookView(h)) }))
		locked("PUT "+base+"/{hook}", g.onHook(func(c call, h *hook) answer {
			settings := h.Hook
			if refused := g.apply(c, &settings); refused != nil {
				return *refused
			}
			h.Hook = settings
			return ok(g.hookView(h))
		}))
		locked("DELETE "+base+"/{hook}", g.onHook(func(_ call, h *hook) answer {
			g.deleteHook(h)
			return answer{status: http.StatusNoContent}
		}))
		if base == "/hooks" {
			continue
		}
		unlocked("POST "+base+"/{hook}/test/{trigger}", g.test)
		if g.atLeast(17, 3) {
			locked("GET "+base+"/{hook}/events", g.onHook(g.logPage))
		}
	}
}

func (g *Instance) hookView(h *hook) object {
	keys := func(values map[string]string) []object {
		return mapped(slices.Sorted(maps.Keys(values)), func(key string) object { return object{"key": key} })
	}
	view := object{
		"id": h.id, "url": h.URL, "name": h.Name, "description": h.Description, "created_at": apiTime(h.createdAt),
		"enable_ssl_verification": !h.SkipsTLSVerification, "alert_status": g.status(h), "disabled_until": apiTime(h.disabledUntil),
		"push_events_branch_filter": h.Filter, "branch_filter_strategy": cmp.Or(h.Strategy, "wildcard"), "custom_webhook_template": h.Template,
		"custom_headers": keys(h.Headers), "url_variables": keys(h.Variables), "repository_update_events": false,
	}
	for _, flag := range g.flags(h.Owner) {
		view[flag+"_events"] = slices.Contains(h.Events, flag)
	}
	if g.atLeast(19, 0) {
		view["token_present"], view["signing_token_present"] = h.Token != "", h.SigningToken != ""
	}
	return view
}

func merged(old map[string]string, given any) map[string]string {
	values := map[string]string{}
	maps.Copy(values, old)
	pairs, _ := given.([]any)
	for _, pair := range pairs {
		fields, _ := pair.(object)
		key, _ := fields["key"].(string)
		values[key], _ = fields["value"].(string)
	}
	return values
}

// apply changes the settings as a create or an update does, or returns why not.
func (g *Instance) apply(c call, h *Hook) *answer {
	var given object
	if json.NewDecoder(c.Body).Decode(&given) != nil || len(given) == 0 {
		return new(refusal(http.StatusBadRequest, "No parameters provided"))
	}
	old := hook{Hook: *h}
	if !g.atLeast(19, 0) {
		delete(given, "signing_token")
	}
	for key, field := range map[string]*string{
		"url": &h.URL, "name": &h.Name, "description": &h.Description, "token": &h.Token, "signing_token": &h.SigningToken,
		"push_events_branch_filter": &h.Filter, "branch_filter_strategy": &h.Strategy, "custom_webhook_template": &h.Template,
	} {
		if value, sent := given[key].(string); sent {
			*field = value
		}
	}
	if verifies, sent := given["enable_ssl_verification"].(bool); sent {
		h.SkipsTLSVerification = !verifies
	}
	h.Events = where(g.flags(h.Owner), func(flag string) bool {
		on, sent := given[flag+"_events"].(bool)
		return on || !sent && slices.Contains(old.Events, flag)
	})
	if h.Strategy == "all_branches" {
		h.Filter = ""
	}
	h.Headers, h.Variables = merged(h.Headers, given["custom_headers"]), merged(h.Variables, given["url_variables"])
	if old.URL != "" && old.URL != h.URL && given["token"] == nil {
		h.Token = ""
	}
	if old.URL != "" && old.address() != (&hook{Hook: *h}).address() {
		if h.Headers = nil; len(old.Variables) > 0 {
			h.Variables = nil
		}
	}
	if address := (&hook{Hook: *h}).address(); !strings.HasPrefix(address, "http") || strings.Contains(address, "{") {
		return new(refusal(http.StatusUnprocessableEntity, "Invalid url given"))
	}
	return nil
}

func (g *Instance) logPage(c call, h *hook) answer {
	if c.number("per_page", 20) > 20 {
		return badParameter("per_page does not have a valid value")
	}
	edge := g.now().AddDate(0, 0, -7).Truncate(24 * time.Hour)
	recent := h.log[sort.Search(len(h.log), func(i int) bool { return !h.log[i].at.Before(edge) }):]
	if groups := c.FormValue("status"); groups != "" {
		names := map[byte]string{'2': "successful", '4': "client_failure", '5': "server_failure", 'i': "server_failure"}
		recent = where(recent, func(e entry) bool {
			return slices.ContainsFunc(strings.Split(groups, ","), func(group string) bool { return group == e.status || group == names[e.status[0]] })
		})
	}
	return page(c, recent, func(e entry) object {
		view := object{
			"id": e.id, "url": e.url, "trigger": e.trigger, "request_headers": e.header, "request_data": json.RawMessage(e.body),
			"response_headers": object{}, "response_body": "", "execution_duration": 0.0, "response_status": e.status,
		}
		if !g.options.UndatedLog {
			view["created_at"] = apiTime(e.at)
		}
		return view
	})
}

// test sends without the lock, and answers when the receiver has.
func (g *Instance) test(c call) (a answer) {
	var test *delivery
	g.change(func() {
		a = g.onHook(func(c call, h *hook) answer {
			flag := strings.TrimSuffix(c.PathValue("trigger"), "_events")
			if !slices.Contains(projectFlags, flag) {
				return badParameter("trigger does not have a valid value")
			}
			g.tests[h.Owner] = append(where(g.tests[h.Owner], func(at time.Time) bool { return g.now().Sub(at) < time.Minute }), g.now())
			if len(g.tests[h.Owner]) > 5 {
				return refusal(http.StatusTooManyRequests, "This endpoint has been requested too many times. Try again later.")
			}
			p := g.projects[slices.IndexFunc(g.projects, func(p *Project) bool { return strings.HasPrefix(p.Path+"/", h.Owner+"/") })]
			body, complaint := p.testBody(flag)
			if body != nil {
				body["project"] = object{"id": p.ID}
				test = g.request(h, triggerOf(flag), g.newKey(), h.render(body))
			}
			return refusal(http.StatusUnprocessableEntity, complaint)
		})(c)
	})
	switch {
	case test == nil:
		return a
	case test.send()[0] == '2':
		return answer{http.StatusCreated, object{"message": "201 Created"}}
	default:
		return refusal(http.StatusUnprocessableEntity, "the receiver's own words")
	}
}

func (p *Project) testBody(flag string) (body object, complaint string) {
	issues := p.issuables["issues"]
	switch {
	case flag == "resource_access_token":
		return object{"object_kind": "access_token", "event_name": "expiring_access_token", "object_attributes": object{"name": "pat_for_webhook_event"}}, ""
	case flag == "resource_deploy_token":
		return object{"object_kind": "deploy_token", "event_name": "expiring_deploy_token"}, ""
	case flag == "emoji" && p.notes > 0:
		return object{"object_kind": "emoji", "event_type": "award"}, ""
	case flag == "push":
		head := p.refs["refs/heads/main"]
		return p.pushBody("refs/heads/main", p.parentOf(head), head), ""
	case flag == "issues" && len(issues) > 0:
		return issues[len(issues)-1].body("open"), ""
	case flag == "deployment" || flag == "feature_flag" || flag == "confidential_note":
		return nil, "Testing not available for this hook"
	default:
		return nil, "Ensure the project has something to show."
	}
}
