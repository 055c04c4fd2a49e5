package fake

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	eventsPerAnswer = 100
	syncTokenLife   = 24 * time.Hour
)

type thing struct{ gid, kind, subtype string }

var (
	actor   = thing{UserID, "user", ""}
	project = thing{ProjectID, "project", ""}
)

// json is nil for no thing. The API names things; webhooks do not.
func (t thing) json(named bool) object {
	if t.gid == "" {
		return nil
	}
	view := object{"gid": t.gid, "resource_type": t.kind}
	if t.subtype != "" {
		view["resource_subtype"] = t.subtype
	}
	if named {
		view["name"] = "Private <name> of " + t.gid
	}
	return view
}

func timestamp(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// happening is an event in the workspace's log.
type happening struct {
	action                  string
	resource, parent, value thing
	field                   string
	toList, bySystem        bool
	at, visibleAt           time.Time
	reaches                 []string
}

func (w *Workspace) record(t *task, h happening, count int) {
	h.at, h.visibleAt, h.reaches = w.clock(), w.clock().Add(w.lag), t.above()
	w.log.add(h, count)
}

// json is the event as the Events API has it, or else as a webhook does.
func (h happening) json(streamed bool) object {
	view := object{
		"user": actor.json(streamed), "created_at": timestamp(h.at), "action": h.action,
		"resource": h.resource.json(streamed), "parent": h.parent.json(streamed),
	}
	if h.bySystem {
		view["user"] = nil
	}
	if streamed {
		view["type"] = h.resource.kind
	}
	switch {
	case h.toList:
		view["change"] = object{"field": h.field, "action": "added", "added_value": h.value.json(streamed)}
	case h.value.gid != "":
		view["change"] = object{"field": h.field, "action": "changed", "new_value": h.value.json(streamed)}
	case h.field != "":
		view["change"] = object{"field": h.field, "action": "changed"}
	}
	return view
}

// processed is the position in the log up to which events have reached hooks and streams.
func (w *Workspace) processed() int {
	now, i := w.clock(), len(w.log.entries)
	for i > 0 && w.log.entries[i-1].visibleAt.After(now) {
		i--
	}
	if i == 0 {
		return 0
	}
	return w.log.ends[i-1]
}

// following returns a resource's next events from a position, and the position after them.
func (w *Workspace) following(position int, resource string, wanted []Filter, streamed bool) (events []object, next int) {
	events = []object{}
	for end := w.processed(); position < end && len(events) < eventsPerAnswer; position++ {
		h, nth := w.log.at(position)
		h.resource.gid = gidAfter(h.resource.gid, nth)
		if slices.Contains(h.reaches, resource) && (len(wanted) == 0 || slices.ContainsFunc(wanted, h.passes)) {
			events = append(events, h.json(streamed))
		}
	}
	return events, position
}

func (h happening) passes(f Filter) bool {
	for wanted, actual := range map[*string]string{&f.ResourceType: h.resource.kind, &f.ResourceSubtype: h.resource.subtype, &f.Action: h.action} {
		if *wanted != "" && *wanted != actual {
			return false
		}
	}
	return len(f.Fields) == 0 || slices.Contains(f.Fields, h.field)
}

func (w *Workspace) getEvents(c call) (int, object) {
	resource := c.FormValue("resource")
	if kind := w.kindOf(resource); kind != "project" && kind != "task" {
		return refusal(http.StatusBadRequest, "resource: Not a task, project or goal")
	}
	owner := c.owner.user + c.owner.app + resource
	token := func(position int) string { return fmt.Sprintf("%d:%d:%d:%s", position, w.epoch, w.now().Unix(), owner) }
	var position, epoch int
	var issued int64
	var issuedTo string
	if _, err := fmt.Sscanf(c.FormValue("sync"), "%d:%d:%d:%s", &position, &epoch, &issued, &issuedTo); err != nil ||
		position < 0 || epoch != w.epoch || issuedTo != owner || w.now().Sub(time.Unix(issued, 0)) >= syncTokenLife {
		status, body := refusal(http.StatusPreconditionFailed, "The sync token is missing or has expired.")
		body["sync"] = token(w.processed())
		return status, body
	}
	events, next := w.following(position, resource, nil, true)
	return http.StatusOK, object{"data": events, "sync": token(next), "has_more": next < w.processed()}
}
