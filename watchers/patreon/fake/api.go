package fake

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	json "github.com/goccy/go-json"

	"github.com/hookmedic/hookmedic/internal/stage"
)

const (
	scopeHooks   = "w:campaigns.webhook"
	scopeMembers = "campaigns.members"
	scopePosts   = "campaigns.posts"
	scopeEmail   = "campaigns.members[email]"
	scopeAddress = "campaigns.members.address"

	links = "https://www.patreon.com/api/oauth2/v2/"
)

// scopeOf has the fields and includes that take a scope of their own.
var scopeOf = map[string]string{"email": scopeEmail, "address": scopeAddress}

type (
	object   = map[string]any
	endpoint func(*http.Request) (object, *problem)
)

type problem struct {
	status            int
	codeName, detail  string
	parameter         string
	retryAfterSeconds int
}

var (
	notFound     = &problem{status: http.StatusNotFound, codeName: "ResourceMissing", detail: "No such resource was found."}
	unauthorised = &problem{status: http.StatusUnauthorized, codeName: "Unauthorized", detail: "The credentials do not allow this request."}
)

func invalid(parameter string) *problem {
	return &problem{status: http.StatusBadRequest, codeName: "ParameterInvalidOnType", detail: "Invalid value for " + parameter + ".", parameter: parameter}
}

func (p *problem) write(w http.ResponseWriter) {
	entry := object{"code": nil, "code_name": p.codeName, "detail": p.detail, "id": rand.Text(), "status": strconv.Itoa(p.status), "title": http.StatusText(p.status)}
	if p.parameter != "" {
		entry["code"], entry["source"] = 3, object{"parameter": p.parameter}
	}
	if p.retryAfterSeconds > 0 {
		entry["retry_after_seconds"] = p.retryAfterSeconds
	}
	stage.Reply(w, p.status, object{"errors": []object{entry}})
}

func (c *Campaign) guard(scope string, serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if agent := r.UserAgent(); agent == "" || strings.HasPrefix(agent, "Go-http-client") {
			http.Error(w, "<html><title>Just a moment</title></html>", http.StatusForbidden)
			return
		}
		c.mu.Lock()
		denied := slices.Contains(c.quirks.Denied, scope)
		c.mu.Unlock()
		var document object
		failure := unauthorised
		if wait := c.Meter.Admit(); wait > 0 {
			failure = &problem{status: http.StatusTooManyRequests, codeName: "RequestThrottled", detail: "Too many requests.", retryAfterSeconds: wait}
		} else if !denied && c.Tokens.Valid(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			document, failure = serve(r)
		}
		if failure != nil {
			failure.write(w)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(document) // It fails only if the client has gone.
	}
}

// resource is something that the API can show, with all that could be asked of it.
type resource struct {
	kind, id   string
	attributes func() object
	// one and many are its relationships. A zero resource in one is null.
	one  map[string]resource
	many map[string][]resource
}

func (r resource) identifier() object { return object{"id": r.id, "type": r.kind} }

// view is what a request has asked to see.
type view struct {
	include []string
	fields  map[string][]string
	// whole shows every attribute but those in hidden, as a delivery does.
	whole    bool
	hidden   []string
	included []object
	shown    map[[2]string]bool
}

// viewOf refuses what the API does not know, and what the token's scopes do not cover.
func (c *Campaign) viewOf(r *http.Request, includes ...string) (*view, *problem) {
	v := &view{fields: map[string][]string{}}
	for parameter, values := range r.URL.Query() {
		names, known := strings.Split(values[0], ","), includes
		if kind, ok := strings.CutPrefix(parameter, "fields["); ok {
			kind = strings.TrimSuffix(kind, "]")
			v.fields[kind], known = names, fieldsOf[kind]
		} else if parameter == "include" {
			v.include = names
		} else {
			continue
		}
		for _, name := range names {
			if !slices.Contains(known, name) || slices.Contains(c.quirks.Retired, name) {
				return nil, invalid(parameter)
			}
			if slices.Contains(c.quirks.Denied, scopeOf[name]) {
				return nil, unauthorised
			}
		}
	}
	return v, nil
}

func (v *view) render(r resource) object {
	shown := object{}
	if v.whole || len(v.fields[r.kind]) > 0 {
		shown = r.attributes()
		maps.DeleteFunc(shown, func(name string, _ any) bool {
			return slices.Contains(v.hidden, name) || !v.whole && !slices.Contains(v.fields[r.kind], name)
		})
	}
	rendered, relationships := object{"attributes": shown, "id": r.id, "type": r.kind}, object{}
	for _, name := range v.include {
		if other, ok := r.one[name]; ok && other.id == "" {
			relationships[name] = object{"data": nil}
		} else if ok {
			relationships[name] = object{"data": v.refer(other), "links": object{"related": links + pathOf[other.kind] + "/" + other.id}}
		} else if others, ok := r.many[name]; ok {
			identifiers := []object{}
			for _, other := range others {
				identifiers = append(identifiers, v.refer(other))
			}
			relationships[name] = object{"data": identifiers}
		}
	}
	if len(relationships) > 0 {
		rendered["relationships"] = relationships
	}
	return rendered
}

// refer includes a resource once, however many of the page's entries share it.
func (v *view) refer(r resource) object {
	if v.shown == nil {
		v.shown = map[[2]string]bool{}
	}
	if key := [2]string{r.kind, r.id}; !v.shown[key] {
		v.shown[key] = true
		v.included = append(v.included, v.render(r))
	}
	return r.identifier()
}

func (v *view) document(data any, key string, value object) object {
	document := object{"data": data, key: value}
	if len(v.included) > 0 {
		document["included"] = v.included
	}
	return document
}

func (v *view) single(r resource) object {
	return v.document(v.render(r), "links", object{"self": links + pathOf[r.kind] + "/" + r.id})
}

// collection is a listing's entries by position. A position whose entry is gone has a zero resource.
type collection struct {
	positions, total, pageLimit int
	at                          func(int) resource
}

func (c *Campaign) page(r *http.Request, v *view, all collection) (object, *problem) {
	position := 0
	if cursor := r.FormValue("page[cursor]"); cursor != "" {
		if _, err := fmt.Sscanf(cursor, "after:%d+", &position); err != nil || position < 0 || c.quirks.StaleCursors > 0 {
			c.quirks.StaleCursors--
			return nil, invalid("page[cursor]")
		}
	}
	asked, _ := strconv.Atoi(r.FormValue("page[count]"))
	data := []object{}
	for size := min(cmp.Or(asked, 20), c.pageSize(all.pageLimit)); position < all.positions && len(data) < size; position++ {
		if entry := all.at(position); entry.id != "" && !slices.Contains(c.quirks.Unlisted, entry.id) {
			data = append(data, v.render(entry))
		}
	}
	var next any
	if position < all.positions {
		next = fmt.Sprintf("after:%d+", position)
	}
	return v.document(data, "meta", object{"pagination": object{"cursors": object{"next": next}, "total": all.total}}), nil
}

// deliveryOf is the body of a webhook. The client's scopes decide what it has.
func (c *Campaign) deliveryOf(subject resource) []byte {
	v := &view{whole: true, include: []string{"campaign", "user", "currently_entitled_tiers", "address"}}
	if slices.Contains(c.quirks.Denied, scopeEmail) {
		v.hidden = []string{"email"}
	}
	if slices.Contains(c.quirks.Denied, scopeAddress) {
		v.include = v.include[:3]
	}
	body, _ := json.Marshal(v.single(subject)) // It has only maps, slices and scalars.
	return body
}
