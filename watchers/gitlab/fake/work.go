package fake

import (
	"fmt"
	"maps"
	"net/url"
	"time"
)

// The kinds of thing that can be commented on.
const (
	Issue        = "Issue"
	MergeRequest = "MergeRequest"
	Commit       = "Commit"
	Snippet      = "Snippet"
)

var lists = map[string]string{Issue: "issues", MergeRequest: "merge_requests"}

func with(o, more object) object {
	maps.Copy(o, more)
	return o
}

// issuable is an issue or a merge request.
type issuable struct {
	p                        *Project
	kind, state, description string
	id, iid                  int
	confidential             bool
	created, updated         time.Time
	versions                 []object
	head                     int
}

func (i *issuable) view(labelDetails bool) object {
	var label any = "bug"
	if labelDetails {
		label = object{"id": 3, "name": "bug", "color": "#d9534f", "description": "Something is wrong", "text_color": "#ffffff"}
	}
	view := object{
		"id": i.id, "iid": i.iid, "project_id": i.p.ID, "title": fmt.Sprintf("%s %d", i.kind, i.iid), "description": i.description, "state": i.state,
		"created_at": apiTime(i.created), "updated_at": apiTime(i.updated), "author": user(), "assignees": []object{user()}, "labels": []any{label},
		"milestone": nil, "discussion_locked": false, "web_url": i.p.url(fmt.Sprintf("/-/%s/%d", lists[i.kind], i.iid)),
		"time_stats": object{"time_estimate": 3600, "total_time_spent": 600, "human_time_estimate": "1h", "human_total_time_spent": "10m"},
	}
	if i.kind == Issue {
		return with(view, object{"confidential": i.confidential, "issue_type": "issue", "severity": "UNKNOWN", "weight": 2, "due_date": "2027-02-01"})
	}
	return with(view, object{
		"source_branch": "topic", "target_branch": "main", "source_project_id": i.p.ID, "target_project_id": i.p.ID, "sha": sha(i.head),
		"reviewers": []object{user()}, "merge_status": "can_be_merged", "detailed_merge_status": "mergeable", "draft": false,
		"work_in_progress": false, "blocking_discussions_resolved": true,
	})
}

func (i *issuable) body(action string) object {
	attributes := object{
		"id": i.id, "iid": i.iid, "action": action, "state": i.state, "description": i.description,
		"created_at": i.p.g.bodyTime(i.created), "updated_at": i.p.g.bodyTime(i.updated),
	}
	if i.kind == Issue {
		return object{"object_kind": "issue", "object_attributes": attributes}
	}
	return object{"object_kind": "merge_request", "object_attributes": with(attributes, object{"last_commit": object{"id": sha(i.head)}})}
}

func (i *issuable) announce(action string, more object) {
	i.updated = i.p.g.now()
	body, flag := i.body(action), lists[i.kind]
	if with(body["object_attributes"].(object), more); i.confidential {
		flag = "confidential_issues"
	}
	i.p.fire(flag, body)
}

func (p *Project) note(filter string, details object) {
	p.events[filter] = append(p.events[filter], event{id: p.g.nextID(), at: p.g.now(), details: details})
}

func (i *issuable) revise() {
	i.head = i.p.commit(i.head, 1)
	i.versions = append(i.versions, object{"id": i.p.g.nextID(), "head_commit_sha": sha(i.head), "created_at": apiTime(i.p.g.now())})
}

// Open makes an Issue or a MergeRequest, and returns its iid.
func (p *Project) Open(kind, description string, confidential bool) (iid int) {
	p.g.change(func() {
		iid = len(p.issuables[lists[kind]]) + 1
		i := &issuable{p: p, kind: kind, state: "opened", description: description, id: p.g.nextID(), iid: iid, confidential: confidential, created: p.g.now()}
		if p.issuables[lists[kind]] = append(p.issuables[lists[kind]], i); kind == MergeRequest {
			i.revise()
		}
		i.announce("open", nil)
	})
	return iid
}

// Do takes close, reopen or update, and for a merge request also merge, approved or push.
func (p *Project) Do(kind string, iid int, action string) {
	p.g.change(func() {
		i := p.issuables[lists[kind]][iid-1]
		switch action {
		case "push":
			old := i.head
			i.revise()
			i.announce("update", object{"oldrev": sha(old)})
			return
		case "update":
			i.description += " (edited)"
		default:
			row := map[string]struct{ filter, name, state string }{
				"close": {"closed", "closed", "closed"}, "reopen": {"reopened", "opened", "opened"},
				"merge": {"merged", "accepted", "merged"}, "approved": {"approved", "approved", i.state},
			}[action]
			i.state = row.state
			p.note(row.filter, object{"action_name": row.name, "target_type": kind, "target_id": i.id, "target_iid": iid})
		}
		i.announce(action, nil)
	})
}

// Comment comments on an Issue, a MergeRequest, any Snippet or the Commit at the head of main: on a line of
// it if iid is zero, and otherwise on the whole. It returns the note's id.
func (p *Project) Comment(kind string, iid int, internal bool) (id int) {
	p.g.change(func() {
		id, p.notes = p.g.nextID(), p.notes+1
		at := apiTime(p.g.now())
		note := object{"id": id, "body": "A comment", "author": user(), "created_at": at, "updated_at": at, "system": false, "noteable_type": kind, "internal": internal}
		body := object{"object_kind": "note", "object_attributes": object{"id": id, "noteable_type": kind, "action": "create"}}
		switch kind {
		case Commit:
			// The API names the commit only in the position of a comment on one of its lines.
			if iid == 0 {
				note["position"] = object{"head_sha": sha(p.refs["refs/heads/main"]), "new_path": "README.md", "new_line": 1}
			}
		case Snippet:
			note["noteable_id"] = iid
		default:
			parent := p.issuables[lists[kind]][iid-1]
			// A comment touches its parent, and fires no hook for that.
			parent.updated, internal = p.g.now(), internal || parent.confidential
			note["noteable_id"], note["noteable_iid"] = parent.id, iid
			body[map[string]string{Issue: "issue", MergeRequest: "merge_request"}[kind]] = object{"iid": iid}
		}
		p.note("commented", object{"action_name": "commented on", "target_type": "Note", "target_id": id, "note": note})
		p.fire(map[bool]string{false: "note", true: "confidential_note"}[internal], body)
	})
	return id
}

// pipeline has one job, whose id is its own plus one.
type pipeline struct {
	p                 *Project
	id, commit        int
	ref, status       string
	child             bool
	created, finished time.Time
}

func (r *pipeline) updated() time.Time {
	if r.finished.IsZero() {
		return r.created
	}
	return r.finished
}

func (r *pipeline) summary() object {
	return object{
		"id": r.id, "iid": r.id, "project_id": r.p.ID, "sha": sha(r.commit), "ref": r.ref, "status": r.status,
		"source": map[bool]string{false: "push", true: "parent_pipeline"}[r.child], "name": "Build",
		"created_at": apiTime(r.created), "updated_at": apiTime(r.updated()), "web_url": r.p.url(fmt.Sprintf("/-/pipelines/%d", r.id)),
	}
}

func (r *pipeline) progress() object {
	return object{"tag": false, "user": user(), "started_at": apiTime(r.created), "finished_at": apiTime(r.finished), "duration": 63, "queued_duration": 2}
}

func (r *pipeline) view() object {
	return with(with(r.summary(), r.progress()), object{"before_sha": sha(0), "detailed_status": object{"text": r.status, "label": r.status}})
}

func (r *pipeline) job() object {
	return with(r.progress(), object{
		"id": r.id + 1, "name": "test", "stage": "test", "status": r.status, "ref": r.ref, "allow_failure": false, "created_at": apiTime(r.created),
		"duration": 61.5, "queued_duration": 0.25, "commit": r.p.commitView(r.commit), "pipeline": r.summary(), "web_url": r.p.url(fmt.Sprintf("/-/jobs/%d", r.id+1)),
		"runner": object{"id": 5, "description": "A runner", "active": true, "is_shared": true, "runner_type": "instance_type"},
	})
}

func (r *pipeline) announce() {
	r.p.fire("job", object{"object_kind": "build", "build_id": r.id + 1, "build_status": r.status, "pipeline_id": r.id, "project_id": r.p.ID})
	r.p.fire("pipeline", object{"object_kind": "pipeline", "object_attributes": object{"id": r.id, "status": r.status}})
}

// StartPipeline starts a pipeline, and returns its id and what ends it with a status.
func (p *Project) StartPipeline(ref string, child bool) (id int, finish func(status string)) {
	r := &pipeline{p: p, ref: ref, status: "running", child: child}
	p.g.change(func() {
		r.id, r.commit, r.created = p.g.nextID(), p.refs["refs/heads/main"], p.g.now()
		p.g.nextID()
		p.pipelines = append(p.pipelines, r)
		r.announce()
	})
	return r.id, func(status string) {
		p.g.change(func() {
			r.status, r.finished = status, p.g.now()
			r.announce()
		})
	}
}

type release struct {
	tag     string
	updated time.Time
	view    object
}

// Release makes a release, or edits the one that the tag has.
func (p *Project) Release(tag, description string) {
	p.g.change(func() {
		action, at := "update", apiTime(p.g.now())
		if len(where(p.releases, func(r *release) bool { return r.tag == tag })) == 0 {
			action, p.releases = "create", append(p.releases, &release{tag: tag, view: object{
				"tag_name": tag, "name": tag, "created_at": at, "released_at": at, "commit": p.commitView(p.refs["refs/heads/main"]),
				"_links": object{"self": p.url("/-/releases/" + tag)},
				"assets": object{
					"count": 2, "sources": []object{{"format": "zip", "url": p.url("/-/archive/" + tag + ".zip")}},
					"links": []object{{"id": 1, "name": "Notes", "url": "https://example.com/notes", "link_type": "other"}},
				},
			}})
		}
		r := where(p.releases, func(r *release) bool { return r.tag == tag })[0]
		r.updated, r.view = p.g.now(), with(maps.Clone(r.view), object{"description": description})
		p.fire("releases", object{"object_kind": "release", "tag": tag, "action": action, "url": p.url("/-/releases/" + url.PathEscape(tag))})
	})
}

type deployment struct {
	id      int
	updated time.Time
	view    object
}

// Deploy makes a successful deployment of main, and returns its id.
func (p *Project) Deploy(environment string) (id int) {
	p.g.change(func() {
		id = p.g.nextID()
		run := &pipeline{p: p, id: id, ref: "main", status: "success", commit: p.refs["refs/heads/main"], created: p.g.now(), finished: p.g.now()}
		p.deployments = append(p.deployments, &deployment{id: id, updated: run.finished, view: object{
			"id": id, "iid": id, "ref": "main", "sha": sha(run.commit), "status": "success", "user": user(), "deployable": run.job(),
			"created_at": apiTime(run.created), "updated_at": apiTime(run.finished),
			"environment": object{"id": 9, "name": environment, "slug": environment, "external_url": "https://" + environment + ".example.com"},
		}})
		for _, status := range []string{"running", "success"} {
			p.fire("deployment", object{"object_kind": "deployment", "deployment_id": id, "status": status, "environment": environment})
		}
	})
	return id
}

// EditWiki fires an event that no read API shows.
func (p *Project) EditWiki() {
	p.g.change(func() { p.fire("wiki_page", object{"object_kind": "wiki_page"}) })
}
