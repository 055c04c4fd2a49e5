package gitlab_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers/gitlab"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

func load(t *testing.T, source, hook string) (*config.Config, error) {
	t.Helper()
	if !strings.Contains(hook, "url: ") {
		hook += `, url: "https://ci.example.com/hook"`
	}
	return config.Parse(fmt.Sprintf("sources: [{name: app, provider: gitlab, token: %s, %s, hooks: [{%s}]}]", stage.Token, source, hook),
		t.TempDir(), []provider.Type{gitlab.Type}, nil)
}

func parse(t *testing.T, source, hook string) *config.Source {
	t.Helper()
	cfg, err := load(t, source+", secret: S", hook)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Sources[0]
}

func TestWhatPeopleTypeIsUnderstood(t *testing.T) {
	t.Parallel()
	for source, account := range map[string]string{
		"project: group/app": "gitlab.com/group/app",
		"project: 42":        "gitlab.com/projects/42",
		`project: "https://gitlab.com/Group/App/-/hooks"`:                       "gitlab.com/group/app",
		"project: group%2Fapp.git":                                              "gitlab.com/group/app",
		`group: "https://gitlab.com/groups/acme/team"`:                          "gitlab.com/groups/acme/team",
		`projects: "acme/**"`:                                                   "gitlab.com/acme/**",
		`project: group/app, api_url: "https://git.example.com/gitlab/api/v4/"`: "git.example.com/gitlab/group/app",
	} {
		got := parse(t, source, `events: [Push_Events, issue, "Merge Request Hook", tags, comments, pushes]`)
		enginetest.Equal(t, source, got.API.Account(), account)
		enginetest.Equal(t, "events", fmt.Sprint(got.Hooks[0].Subscriptions[0].Events), "[issues merge_requests note push tag_push]")
	}
}

func TestBadConfigSaysWhatToDo(t *testing.T) {
	t.Parallel()
	const project, push = "project: group/app, secret: S", "events: [push]"
	for _, c := range []struct{ source, hook, want string }{
		{"secret: S", push, "exactly one of"},
		{project + ", group: acme", push, "exactly one of"},
		{"project: app", push, "namespace"},
		{`project: "acme/*"`, push, "projects: group/**"},
		{"project: acme/../admin", push, "must be a path"},
		{`project: "https://git.example.com/group/app"`, push, "api_url"},
		{"projects: acme", push, "group/**"},
		{"system: true", push, "needs api_url"},
		{"project: group/app", push, "unsigned: true"},
		{project, "name: ci", "events is missing"},
		{project, "events: [pipelnie]", `did you mean "pipeline"`},
		{project, "events: [subgroup]", "not an event of project hooks"},
		{project, push + ", signing_token: hunter2", "whsec_"},
		{project, push + `, url: "https://ci.example.com/{key}"`, "url_variables must give"},
		{project, push + `, url: "http://ci.example.com"`, "https://"},
		{project, push + ", custom_headers: {X Team: x}", "not a header's name"},
		{project, push + `, push_events_branch_filter: "(", branch_filter_strategy: regex`, "missing closing"},
		{project, push + ", push_events_branch_filter: main, branch_filter_strategy: all_branches", "no effect"},
		{project, push + ", revive: deployment", "no test for it"},
		{project, push + ", revive: reboot", "must be recreate"},
	} {
		if _, err := load(t, c.source, c.hook); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s; %s: error = %v, want %q", c.source, c.hook, err, c.want)
		}
	}
}

func TestSignatureMatchesTheVector(t *testing.T) {
	t.Parallel()
	token := "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("A", 32)))
	source := parse(t, "project: group/app", fmt.Sprintf("events: [push], signing_token: %q, custom_headers: {X-Team: blue, Idempotency-Key: ignored}", token))
	signed, err := source.API.(provider.Signer).Sign(
		provider.Message{Header: map[string]string{"Idempotency-Key": "id-1"}, Body: []byte(`{"object_kind":"push"}`)},
		provider.Signing{Key: "S", Now: time.Unix(1798761600, 0), Config: source.Hooks[0].Config})
	enginetest.Equal(t, "error", err, nil)
	for name, want := range map[string]string{
		"webhook-signature": "v1,rRRe14Hc4p0kRpUZZ8FHDOJpX087Am4YYP0orJCFBzU=", "webhook-id": "id-1", "webhook-timestamp": "1798761600",
		"X-Gitlab-Token": "S", "X-Team": "blue",
	} {
		enginetest.Equal(t, name, signed.Header[name], want)
	}
}

func TestBudgetFollowsTheLimitThatGitLabAnnounces(t *testing.T) {
	t.Parallel()
	// A tenth of a minute's limit may be spent at once, and the next request would miss the deadline.
	burst := func(source provider.Source) (requests int) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		for requests < 100 && source.(provider.Metered).Budget().Spend(ctx) == nil {
			requests++
		}
		return requests
	}
	g := fake.Start(fake.Options{PerMinute: 30})
	defer g.Close()
	g.AddProject("acme/app")
	own := fmt.Sprintf("project: acme/app, api_url: %q", g.URL)
	announced := parse(t, own, "events: [push]").API
	if _, err := announced.List(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if lowered, hosted, unlimited := burst(announced), burst(parse(t, "project: acme/app", "events: [push]").API), burst(parse(t, own, "events: [push]").API); lowered > 3 || hosted > 10 || unlimited <= 10 {
		t.Fatalf("bursts = %d at 30 a minute, %d at GitLab.com, %d when self-managed", lowered, hosted, unlimited)
	}
}

// Each would take the other's log for its own: its failures to replay, and its successes as received.
func TestHooksThatTheLogCannotTellApartAreRefused(t *testing.T) {
	t.Parallel()
	const first = `url: "https://ci.example.com/{team}", url_variables: {team: a}, events: [push, issues]}, {url_variables: {team: b}, url: "https://ci.example.com/{team}", `
	for second, refused := range map[string]bool{"events: [push]": true, "events: [note]": false, "events: [push], push_events_branch_filter: main": false} {
		if _, err := load(t, "project: acme/app, secret: S", first+second); (err != nil) != refused || refused && !strings.Contains(err.Error(), "apart") {
			t.Errorf("%s: %v", second, err)
		}
	}
}
