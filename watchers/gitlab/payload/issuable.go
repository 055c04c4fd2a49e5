package payload

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// Act is what was done to an issue or a merge request. User is JSON.
type Act struct {
	Action, User, OldRev string
}

// MergeRequest is one with the parts that take further requests. Source is nil if its fork is gone.
type MergeRequest struct {
	Item, LastCommit gjson.Result
	Source           *Project
}

var stateIDs = map[string]int{"opened": 1, "closed": 2, "merged": 3, "locked": 4}

func labels(item gjson.Result) []Object {
	return each(item.Get("labels").Array(), func(label gjson.Result) Object {
		object := pick(label, "id title=name color description project_id group_id type created_at updated_at").with(Object{"template": false})
		// Only lists give details.
		if label.Type == gjson.String {
			object["title"] = label.Str
		}
		return object
	})
}

func ids(users gjson.Result) []int64 {
	return each(users.Array(), func(user gjson.Result) int64 { return user.Get("id").Int() })
}

func (p Project) issuable(item gjson.Result) Object {
	return pick(item, `id iid title description state discussion_locked url=web_url author_id=author.id assignee_id=assignees.0.id
		milestone_id=milestone.id time_estimate=time_stats.time_estimate total_time_spent=time_stats.total_time_spent
		human_time_estimate=time_stats.human_time_estimate human_total_time_spent=time_stats.human_total_time_spent
		human_time_change updated_by_id last_edited_at last_edited_by_id`).with(p.times(item, "created_at updated_at"), Object{
		"state_id": stateIDs[item.Get("state").Str], "assignee_ids": ids(item.Get("assignees")), "labels": labels(item), "time_change": 0,
	})
}

func (p Project) issue(item gjson.Result) Object {
	return p.issuable(item).with(pick(item, "project_id confidential due_date moved_to_id duplicated_to_id relative_position weight health_status"),
		p.times(item, "closed_at"), Object{"severity": strings.ToLower(cmp.Or(item.Get("severity").Str, "unknown"))})
}

func (p Project) mergeRequest(request MergeRequest) Object {
	item := request.Item
	object := p.issuable(item).with(pick(item, `source_branch target_branch source_project_id target_project_id merge_status detailed_merge_status
		draft work_in_progress blocking_discussions_resolved first_contribution merge_commit_sha squash_commit_sha merge_when_pipeline_succeeds
		merge_user_id=merge_user.id head_pipeline_id=head_pipeline.id`), Object{
		"reviewer_ids": ids(item.Get("reviewers")), "source": nil, "target": p.block(), "last_commit": commit(request.LastCommit),
	})
	if request.Source != nil {
		object["source"] = request.Source.block()
	}
	return object
}

// envelope has no changes to show: the API keeps only the latest state.
func (p Project) envelope(kind, eventType string, item gjson.Result, attributes Object, act Act) Object {
	body := Object{
		"object_kind": kind, "event_type": eventType, "user": person(gjson.Parse(act.User)), "project": p.block(), "repository": p.repository(),
		"object_attributes": attributes.with(Object{"action": act.Action}), "labels": labels(item), "changes": Object{},
	}
	for _, role := range []string{"assignees", "reviewers"} {
		if users := item.Get(role).Array(); len(users) > 0 {
			body[role] = each(users, person)
		}
	}
	return body
}

// Issue is the body of an event about an issue, or another kind of work item.
func (p Project) Issue(item gjson.Result, act Act) Object {
	kind := "issue"
	if sort := item.Get("issue_type").Str; sort != "" && sort != "issue" && sort != "incident" {
		kind = "work_item"
	}
	eventType := kind
	if item.Get("confidential").Bool() {
		eventType = "confidential_issue"
	}
	return p.envelope(kind, eventType, item, p.issue(item), act)
}

// MergeRequest is the body of an event about a merge request.
func (p Project) MergeRequest(request MergeRequest, act Act) Object {
	attributes := p.mergeRequest(request)
	if act.OldRev != "" {
		attributes["oldrev"] = act.OldRev
	}
	return p.envelope("merge_request", "merge_request", request.Item, attributes, act)
}

func (p Project) note(note gjson.Result, eventType, parentKey string, parent Object, parentURL string) Object {
	attributes := pick(note, "id note=body description=body noteable_type noteable_id author_id=author.id system type position commit_id attachment line_code st_diff discussion_id").
		with(p.times(note, "created_at updated_at resolved_at"), Object{
			"project_id": raw(p.info.Get("id")), "action": "create", "url": parentURL + "#note_" + note.Get("id").String(),
		})
	return Object{
		"object_kind": "note", "event_type": eventType, "user": person(note.Get("author")), "project_id": raw(p.info.Get("id")),
		"project": p.block(), "repository": p.repository(), "object_attributes": attributes, parentKey: parent,
	}
}

// IssueNote is the body of a comment on an issue.
func (p Project) IssueNote(note gjson.Result, eventType string, issue gjson.Result) Object {
	return p.note(note, eventType, "issue", p.issue(issue), issue.Get("web_url").Str)
}

// MergeRequestNote is the body of a comment on a merge request.
func (p Project) MergeRequestNote(note gjson.Result, eventType string, request MergeRequest) Object {
	return p.note(note, eventType, "merge_request", p.mergeRequest(request), request.Item.Get("web_url").Str)
}

// CommitNote is the body of a comment on a commit.
func (p Project) CommitNote(note gjson.Result, eventType string, item gjson.Result) Object {
	body := p.note(note, eventType, "commit", commit(item), cmp.Or(item.Get("web_url").Str, p.webURL()))
	body["object_attributes"].(Object)["commit_id"] = raw(item.Get("id"))
	return body
}

// SnippetNote is the body of a comment on a snippet.
func (p Project) SnippetNote(note gjson.Result, eventType string, snippet gjson.Result) Object {
	parent := pick(snippet, "id title description content file_name project_id author_id=author.id url=web_url").
		with(p.times(snippet, "created_at updated_at"), Object{"type": "ProjectSnippet", "visibility_level": visibilityLevel(snippet)})
	return p.note(note, eventType, "snippet", parent, snippet.Get("web_url").Str)
}
