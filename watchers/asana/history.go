package asana

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmedic/hookmedic/internal/window"
)

const (
	taskFields  = "created_at,modified_at,created_by,resource_subtype,num_subtasks,parent"
	storyFields = "created_at,created_by,resource_subtype,assignee,follower,custom_field,new_dates,new_section,project"
	// unknownField is named by a change of which nothing is known but its time. Receivers expect
	// every changed event to name a field.
	unknownField = "modified_at"
)

type task struct {
	GID        string     `json:"gid"`
	Subtype    string     `json:"resource_subtype"`
	CreatedAt  time.Time  `json:"created_at"`
	ModifiedAt time.Time  `json:"modified_at"`
	CreatedBy  *reference `json:"created_by"`
	Parent     *reference `json:"parent"`
	Subtasks   int        `json:"num_subtasks"`
}

func (t task) whole() bool { return t.GID != "" && !t.CreatedAt.IsZero() && !t.ModifiedAt.IsZero() }

func (t task) reference() *reference {
	return &reference{GID: t.GID, Type: typeTask, Subtype: t.Subtype}
}

// position sorts tasks by age, whatever is done to them.
func (t task) position() string { return fmt.Sprintf("%020d %s", t.CreatedAt.UnixMilli(), t.GID) }

type story struct {
	GID         string     `json:"gid"`
	Subtype     string     `json:"resource_subtype"`
	CreatedAt   time.Time  `json:"created_at"`
	CreatedBy   *reference `json:"created_by"`
	Assignee    *reference `json:"assignee"`
	Follower    *reference `json:"follower"`
	CustomField *reference `json:"custom_field"`
	NewSection  *reference `json:"new_section"`
	Project     *reference `json:"project"`
	NewDates    struct {
		DueAt string `json:"due_at"`
	} `json:"new_dates"`
}

func (s story) whole() bool { return s.GID != "" && !s.CreatedAt.IsZero() }

// move returns added or removed if the story tells of its task joining or leaving the container.
func (s story) move(container *reference) string {
	if container == nil || s.Project == nil || s.Project.GID != container.GID {
		return ""
	}
	return map[string]string{"added_to_project": added, "removed_from_project": removed}[s.Subtype]
}

// changes returns what the story says has changed in its task.
func (s story) changes() []*change {
	set := func(field string, value *reference) *change {
		return &change{Field: field, Action: changed, New: value}
	}
	switch s.Subtype {
	case "assigned":
		return []*change{set("assignee", s.Assignee.as(typeUser))}
	case "unassigned":
		return []*change{set("assignee", nil)}
	case "marked_complete", "marked_incomplete":
		return []*change{set("completed", nil), set("completed_at", nil)}
	case "name_changed":
		return []*change{set("name", nil)}
	case "notes_changed":
		return []*change{set("notes", nil)}
	case "follower_added":
		return []*change{{Field: "followers", Action: added, Added: s.Follower.as(typeUser)}}
	case "due_date_changed":
		if s.NewDates.DueAt != "" {
			return []*change{set("due_on", nil), set("due_at", nil)}
		}
		return []*change{set("due_on", nil)}
	}
	if strings.HasSuffix(s.Subtype, "_custom_field_changed") {
		return []*change{set("custom_fields", s.CustomField.as("custom_field"))}
	}
	return nil
}

// history returns a task's events as a hook above it had them, in order, and the spans in which
// the task was not in the container. That is nil for the task that is itself watched.
func (t task) history(container *reference, stories []story) (events []event, away []window.Window) {
	slices.SortStableFunc(stories, func(a, b story) int { return a.CreatedAt.Compare(b.CreatedAt) })
	self, latest := t.reference(), t.CreatedAt
	// A task that is made in a project may or may not get a story about joining it.
	first := slices.IndexFunc(stories, func(s story) bool { return s.move(container) != "" })
	inside := first < 0 || stories[first].move(container) == removed || stories[first].CreatedAt.Sub(t.CreatedAt) <= sameMoment
	if !inside {
		away = []window.Window{{}}
	} else if container != nil {
		events = []event{{User: t.CreatedBy.as(typeUser), CreatedAt: instant{t.CreatedAt}, Action: added, Resource: self, Parent: container}}
	}
	for _, s := range stories {
		latest = s.CreatedAt
		tell := func(action string, resource, parent *reference, details *change) {
			events = append(events, event{
				User: s.CreatedBy.as(typeUser), CreatedAt: instant{s.CreatedAt}, Action: action, Resource: resource, Parent: parent, Change: details,
			})
		}
		switch move := s.move(container); {
		case move == added && !inside:
			inside, away[len(away)-1].Until = true, s.CreatedAt
			tell(added, self, container, nil)
		case move == removed && inside:
			inside, away = false, append(away, window.Window{Since: s.CreatedAt})
			tell(removed, self, container, nil)
		}
		if !inside {
			continue
		}
		if section := s.NewSection.as(typeSection); section != nil {
			tell(added, self, section, nil)
		}
		for _, details := range s.changes() {
			tell(changed, self, nil, details)
		}
		tell(added, &reference{GID: s.GID, Type: typeStory, Subtype: s.Subtype}, self, nil)
	}
	if t.ModifiedAt.Sub(latest) > sameMoment {
		events = append(events, event{CreatedAt: instant{t.ModifiedAt}, Action: changed, Resource: self, Change: &change{Field: unknownField, Action: changed}})
	}
	return events, away
}

func within(spans []window.Window, t time.Time) bool {
	return slices.ContainsFunc(spans, func(span window.Window) bool { return span.Contains(t) })
}
