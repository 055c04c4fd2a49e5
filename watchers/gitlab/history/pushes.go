package history

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/watchers/gitlab/payload"
	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

// maxCommits is how many of a push's commits GitLab puts in the body.
const maxCommits = 20

func (p *project) findPushes(ctx context.Context) error {
	return p.activity(ctx, "pushed", func(event gjson.Result, at time.Time) error {
		data := event.Get("push_data")
		// A push of many refs at once is one row without a ref, and fires no hook.
		if data.Get("ref").Str == "" {
			return nil
		}
		name, prefix := "push", "refs/heads/"
		if data.Get("ref_type").Str == "tag" {
			name, prefix = "tag_push", "refs/tags/"
		}
		m := pushMark(p.id, prefix+data.Get("ref").Str, data.Get("commit_from").Str, data.Get("commit_to").Str)
		subject, count, user := m.Subject, int(data.Get("commit_count").Int()), p.person(event.Get("author"))
		p.add(Happening{Mark: m, Event: name, At: at, Occurrence: text(event, "id"), Build: func(ctx context.Context) (Built, error) {
			push := payload.Push{Kind: name, Count: count, User: user}
			push.Ref, push.Before, push.After = pushOf(subject)
			return p.buildPush(ctx, push)
		}})
		return nil
	})
}

func (p *project) buildPush(ctx context.Context, push payload.Push) (built Built, err error) {
	var contents payload.Contents
	switch {
	case push.After == "":
	case push.Kind == "tag_push":
		contents, err = p.tagged(ctx, push)
	default:
		contents, err = p.pushed(ctx, push)
	}
	// A list of commits that are gone is empty rather than refused.
	if rest.Absent(err) || err == nil && push.After != "" && push.Count > 0 && len(contents.Commits) == 0 {
		built.Doubt, contents = "its commits can no longer be read, so the body lists none", payload.Contents{}
	} else if err != nil {
		return built, err
	}
	built.Body = p.Push(push, contents)
	return built, nil
}

func (p *project) tagged(ctx context.Context, push payload.Push) (contents payload.Contents, err error) {
	tag, err := p.optional(ctx, "repository/tags/"+url.PathEscape(strings.TrimPrefix(push.Ref, "refs/tags/")), "commit")
	if err != nil {
		return contents, err
	}
	commit := tag.Get("commit")
	if tag.Get("target").Str == push.After {
		contents.Message = tag.Get("message").Str
	} else if commit, err = p.get(ctx, "repository/commits/"+url.PathEscape(push.After), "id"); err != nil {
		// The tag has been moved or deleted since, and what it pointed to is gone too.
		return contents, err
	}
	contents.Checkout = commit.Get("id").Str
	contents.Commits, err = p.withChanges(ctx, []gjson.Result{commit})
	return contents, err
}

func (p *project) pushed(ctx context.Context, push payload.Push) (contents payload.Contents, err error) {
	if push.Count == 0 {
		return contents, nil
	}
	revisions := push.After
	if push.Before != "" {
		revisions = push.Before + ".." + push.After
	}
	// A comparison has the diffs of the whole range. That saves a request for one commit, and is
	// of no use, and perhaps too large to get, for more.
	if push.Before != "" && push.Count == 1 {
		compared, err := p.API.Get(ctx, p.path("repository/compare"), url.Values{"from": {push.Before}, "to": {push.After}}, "commits")
		if err != nil {
			return contents, err
		}
		if commits := compared.Get("commits").Array(); len(commits) == 1 && !compared.Get("compare_timeout").Bool() {
			return payload.Contents{Commits: []payload.Changes{{Commit: commits[0], Diffs: compared.Get("diffs").Array()}}}, nil
		}
	}
	commits, _, err := p.API.Page(ctx, p.path("repository/commits"), url.Values{"ref_name": {revisions}}, 1, min(push.Count, maxCommits))
	if err != nil {
		return contents, err
	}
	slices.Reverse(commits)
	contents.Commits, err = p.withChanges(ctx, commits)
	return contents, err
}

func (p *project) withChanges(ctx context.Context, commits []gjson.Result) (all []payload.Changes, err error) {
	for _, commit := range commits {
		diffs, err := p.API.All(ctx, p.path("repository/commits/"+url.PathEscape(commit.Get("id").Str)+"/diff"), nil)
		if err != nil {
			return nil, err
		}
		all = append(all, payload.Changes{Commit: commit, Diffs: diffs})
	}
	return all, nil
}
