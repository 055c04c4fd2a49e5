package payload

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// Push is a row of the Events API. Before is empty for a new ref, and After for a deleted one.
type Push struct {
	Kind, Ref, Before, After string
	Count                    int
	// User is JSON.
	User string
}

// Contents is what the repository says about a push.
type Contents struct {
	// Commits are oldest first.
	Commits []Changes
	// Checkout and Message are those of a tag, whose own id may not be a commit's.
	Checkout, Message string
}

// Changes is a commit with its diffs.
type Changes struct {
	Commit gjson.Result
	Diffs  []gjson.Result
}

// Push is the body of a push to a branch or a tag.
func (p Project) Push(push Push, contents Contents) Object {
	commits := make([]Object, len(contents.Commits))
	for i, changes := range contents.Commits {
		commits[i] = commit(changes.Commit).with(files(changes.Diffs))
	}
	user := gjson.Parse(push.User)
	none := strings.Repeat("0", len(cmp.Or(push.Before, push.After)))
	return pick(user, "user_id=id user_name=name user_username=username user_avatar=avatar_url").with(Object{
		"object_kind": push.Kind, "event_name": push.Kind, "ref": push.Ref, "before": cmp.Or(push.Before, none), "after": cmp.Or(push.After, none),
		"checkout_sha": orNull(cmp.Or(contents.Checkout, push.After)), "message": orNull(contents.Message), "user_email": orNull(user.Get("public_email").Str),
		"project_id": raw(p.info.Get("id")), "project": p.block(), "repository": p.repository().with(p.access()),
		"commits": commits, "total_commits_count": max(push.Count, len(commits)), "push_options": Object{},
	})
}

func files(diffs []gjson.Result) Object {
	added, modified, removed := []string{}, []string{}, []string{}
	for _, diff := range diffs {
		from, to := diff.Get("old_path").Str, diff.Get("new_path").Str
		switch {
		case diff.Get("renamed_file").Bool():
			added, removed = append(added, to), append(removed, from)
		case diff.Get("new_file").Bool():
			added = append(added, to)
		case diff.Get("deleted_file").Bool():
			removed = append(removed, from)
		default:
			modified = append(modified, to)
		}
	}
	return Object{"added": added, "modified": modified, "removed": removed}
}
