package fake

import (
	"maps"
	"slices"
	"time"
)

// object is a JSON object of an answer.
type object = map[string]any

type task struct {
	gid               string
	parent            *task
	projects          []string
	created, modified time.Time
	subtasks          []*task
	stories           []object
	deleted           bool
	// copies is how many tasks with the following gids it stands for besides.
	copies int
}

func (t *task) thing() thing { return thing{t.gid, "task", "default_task"} }

// above returns the resources to which the task's events rise.
func (t *task) above() []string {
	if t == nil {
		return nil
	}
	return slices.Concat([]string{t.gid}, t.projects, t.parent.above())
}

func (w *Workspace) newTask(parent *task, project string, count int) *task {
	t := &task{gid: w.newGID(), parent: parent, created: w.clock(), modified: w.clock(), copies: count - 1}
	w.lastGID += int64(t.copies)
	w.byGID[t.gid] = t
	w.tasks.add(t, count)
	container := thing{project, "project", ""}
	if parent != nil {
		container, parent.subtasks = parent.thing(), append(parent.subtasks, t)
	} else {
		t.projects = []string{project}
	}
	w.record(t, happening{action: "added", resource: t.thing(), parent: container}, count)
	return t
}

// find also makes up the tasks of a flood, which cannot be changed.
func (w *Workspace) find(gid string) *task {
	if t, ok := w.byGID[gid]; ok {
		if t.deleted {
			return nil
		}
		return t
	}
	for _, t := range w.tasks.entries {
		if t.copies > 0 && len(gid) == len(t.gid) && gid > t.gid && gid <= gidAfter(t.gid, t.copies) {
			return &task{gid: gid, projects: t.projects, created: t.created, modified: t.created}
		}
	}
	return nil
}

// AddTask makes a task in a project, and returns its gid.
func (w *Workspace) AddTask(project string) (gid string) {
	w.do(func() { gid = w.newTask(nil, project, 1).gid })
	return gid
}

// Flood makes count tasks in the project at once, with one event each. They take no memory.
func (w *Workspace) Flood(count int) { w.do(func() { w.newTask(nil, ProjectID, count) }) }

// AddSubtask returns the new subtask's gid. As at Asana, the parent does not count as modified.
func (w *Workspace) AddSubtask(parent string) (gid string) {
	w.do(func() { gid = w.newTask(w.byGID[parent], "", 1).gid })
	return gid
}

// tell adds a story to a task.
func (w *Workspace) tell(t *task, subtype string, details object) string {
	s := thing{w.newGID(), "story", subtype}
	story := s.json(false)
	maps.Copy(story, details)
	story["created_at"], story["created_by"], story["text"] = timestamp(w.clock()), actor.json(true), "Private <words>"
	t.stories, t.modified = append(t.stories, story), w.clock()
	w.record(t, happening{action: "added", resource: s, parent: t.thing()}, 1)
	return s.gid
}

func (w *Workspace) change(t *task, field string, value thing) {
	t.modified = w.clock()
	w.record(t, happening{action: "changed", resource: t.thing(), field: field, value: value}, 1)
}

// Comment returns the new story's gid.
func (w *Workspace) Comment(gid string) (story string) {
	w.do(func() { story = w.tell(w.byGID[gid], "comment_added", nil) })
	return story
}

// Assign gives a task to the user.
func (w *Workspace) Assign(gid string) {
	w.do(func() {
		w.change(w.byGID[gid], "assignee", actor)
		w.tell(w.byGID[gid], "assigned", object{"assignee": actor.json(true)})
	})
}

// Follow makes the user a follower of a task.
func (w *Workspace) Follow(gid string) {
	w.do(func() {
		t := w.byGID[gid]
		w.record(t, happening{action: "changed", resource: t.thing(), field: "followers", value: actor, toList: true}, 1)
		w.tell(t, "follower_added", object{"follower": actor.json(true)})
	})
}

// Complete ticks a task off, which changes two fields.
func (w *Workspace) Complete(gid string) {
	w.do(func() {
		w.change(w.byGID[gid], "completed", thing{})
		w.change(w.byGID[gid], "completed_at", thing{})
		w.tell(w.byGID[gid], "marked_complete", nil)
	})
}

// Edit changes a field of a task without leaving a story.
func (w *Workspace) Edit(gid, field string) { w.do(func() { w.change(w.byGID[gid], field, thing{}) }) }

// MoveToSection puts a task in the project's other section.
func (w *Workspace) MoveToSection(gid string) {
	w.do(func() {
		t, section := w.byGID[gid], thing{SectionID, "section", ""}
		w.record(t, happening{action: "added", resource: t.thing(), parent: section}, 1)
		w.tell(t, "section_changed", object{"new_section": section.json(true)})
	})
}

// Join adds a task to the project.
func (w *Workspace) Join(gid string) {
	w.do(func() {
		t := w.byGID[gid]
		t.projects = append(t.projects, ProjectID)
		w.record(t, happening{action: "added", resource: t.thing(), parent: project}, 1)
		w.tell(t, "added_to_project", object{"project": project.json(true)})
	})
}

// Leave takes a task out of the project.
func (w *Workspace) Leave(gid string) {
	w.do(func() {
		t := w.byGID[gid]
		w.record(t, happening{action: "removed", resource: t.thing(), parent: project}, 1)
		t.projects = slices.DeleteFunc(t.projects, func(p string) bool { return p == ProjectID })
		w.tell(t, "removed_from_project", object{"project": project.json(true)})
	})
}

// Delete removes a task, as the system does: its event has no user.
func (w *Workspace) Delete(gid string) {
	w.do(func() {
		t := w.byGID[gid]
		t.deleted = true
		w.record(t, happening{action: "deleted", resource: t.thing(), bySystem: true}, 1)
	})
}

func (t *task) json() object {
	view := t.thing().json(true)
	view["created_at"], view["modified_at"], view["created_by"] = timestamp(t.created), timestamp(t.modified), actor.json(false)
	view["num_subtasks"], view["parent"] = len(t.subtasks), nil
	if t.parent != nil {
		view["parent"] = t.parent.thing().json(true)
	}
	return view
}
