package gitlab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmedic/hookmedic/internal/text"
)

const flagSuffix = "_events"

var projectEvents = []string{
	"push", "tag_push", "issues", "confidential_issues", "merge_requests", "note", "confidential_note", "job", "pipeline", "wiki_page",
	"deployment", "feature_flag", "releases", "milestone", "emoji", "resource_access_token", "resource_deploy_token", "vulnerability",
}

// events has the names of each level's flags, without their suffix.
var events = map[level][]string{
	projectLevel: projectEvents,
	groupLevel:   slices.Concat(projectEvents, []string{"subgroup", "member", "project"}),
	systemLevel:  {"push", "tag_push", "merge_requests", "repository_update"},
}

// aliases are the words of GitLab's settings page and of its bodies, where they differ from the flags'.
var aliases = map[string]string{"tag": "tag_push", "comment": "note", "confidential_comment": "confidential_note", "build": "job", "pushe": "push"}

var eventSuffix = regexp.MustCompile(`_(event|hook)s?$`)

// parseEvent takes a flag (issues_events), a log's trigger (issue_hooks) or a header (Issue Hook).
func parseEvent(typed string, at level) (string, error) {
	name := eventSuffix.ReplaceAllString(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(typed)), "")
	name = strings.TrimSuffix(name, "s")
	for _, known := range events[at] {
		if strings.TrimSuffix(known, "s") == name || known == aliases[name] {
			return known, nil
		}
	}
	hint := text.Suggest(name, events[at])
	if hint == "" {
		hint = "; they are " + strings.Join(events[at], ", ")
	}
	return "", fmt.Errorf("%q is not an event of %s hooks%s", text.Cut(typed, 40), strings.TrimSuffix(string(at), "s"), hint)
}

// triggers has the event for each of the log's names.
var triggers = func() map[string]string {
	names := map[string]string{}
	for _, name := range events[groupLevel] {
		names[strings.TrimSuffix(name, "s")+"_hooks"] = name
	}
	return names
}()

// eventHeader returns the X-Gitlab-Event of an event.
func eventHeader(name string, at level) string {
	if at == systemLevel {
		return "System Hook"
	}
	words := strings.Split(strings.TrimSuffix(name, "s")+"_hook", "_")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, " ")
}
