//go:build contract

package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
	official "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/gitlab"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

func gitlabDocument(t *testing.T) *openapi3.T {
	t.Helper()
	var swagger openapi2.T
	must(0, json.Unmarshal(spec(t, "gitlab/openapi-v2-trimmed.json.gz"), &swagger))(t)
	document := must(openapi2conv.ToV3(&swagger))(t)
	// GitLab takes a project's path wherever it takes its id, though some operations say integer.
	for _, item := range document.Paths.Map() {
		for _, operation := range item.Operations() {
			if id := operation.Parameters.GetByInAndName(openapi3.ParameterInPath, "id"); id != nil {
				id.Schema = openapi3.NewStringSchema().NewRef()
			}
			// In Swagger 2 a list is comma-separated unless it says otherwise, which the conversion forgets.
			if status := operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, "status"); status != nil {
				status.Explode = new(false)
			}
		}
	}
	return document
}

// gitlabOutage deletes, moves and disables a hook, does one of everything, and returns what was rebuilt.
func gitlabOutage(t *testing.T, version string, system bool) ([]fake.Receipt, *inspector) {
	t.Helper()
	rig := enginetest.New(t)
	hook := fake.Hook{
		Owner: "acme/app", Token: fake.Secret, SigningToken: fake.SigningToken, Headers: map[string]string{"X-Team": "blue"},
		Events: strings.Fields("push tag_push issues confidential_issues merge_requests note confidential_note pipeline job releases deployment"),
	}
	scope := "project: acme/app"
	if system {
		scope, hook.Owner, hook.Events = "system: true", fake.SystemOwner, []string{"push", "tag_push", "merge_requests"}
	}
	instance, receiver := fake.Start(fake.Options{Now: rig.Clock.Now, Version: version}), fake.StartReceiver(fake.Hook{Token: fake.Secret})
	t.Cleanup(func() { instance.Close(); receiver.Close() })
	p := instance.AddProject("acme/app")
	hook.URL = receiver.URL
	instance.AddHook(hook)
	// The document has no issues, snippets, version or list of projects.
	api := inspect(t, instance.URL, gitlabDocument(t), "", false,
		"GET /api/v4/version", "GET /api/v4/projects", "GET /api/v4/projects/{id}/issues", "GET /api/v4/projects/{id}/snippets/{snippet}")
	rig.Start(gitlab.Type, fmt.Sprintf(`sources: [{name: app, provider: gitlab, api_url: %q, %s, token: %s, rate_limit: 6000000, secret: %s,
		signing_token: %q, hooks: [{url: %q, events: [%s], custom_headers: {X-Team: blue}}]}]`,
		api.URL, scope, stage.Token, fake.Secret, fake.SigningToken, receiver.URL, strings.Join(hook.Events, ", ")))
	repair := func() {
		t.Helper()
		rig.Pass(time.Hour)
		if report := rig.Repair(); report.Error != "" || report.Troubled() {
			t.Fatalf("%+v", report)
		}
	}
	current := func() int { return instance.Hooks()[0].ID }
	// More than a page of the log, so that the check must ask for its failures.
	for range 21 {
		p.Push("main", 1)
	}
	repair()
	instance.EditHook(current(), func(h *fake.Hook) { h.URL += "/elsewhere" })
	repair()
	if !system {
		instance.Disable(current())
		repair()
	}
	instance.DeleteHook(current())
	rig.Look(watchers.Options{})
	rig.Pass(time.Second)

	p.Push("main", 2)
	p.Push("main", 1)
	p.Push("topic", 1)
	p.Tag("v1")
	p.DeleteRef("refs/heads/topic")
	issue, private, request := p.Open(fake.Issue, "naïve </script> \u2028 😀", false), p.Open(fake.Issue, "", true), p.Open(fake.MergeRequest, "", false)
	p.Do(fake.Issue, issue, "close")
	p.Do(fake.MergeRequest, request, "push")
	for kind, iid := range map[string]int{fake.Issue: issue, fake.MergeRequest: request, fake.Commit: 0, fake.Snippet: 1} {
		p.Comment(kind, iid, false)
	}
	p.Comment(fake.Issue, private, false)
	_, finish := p.StartPipeline("refs/merge-requests/1/head", false)
	finish("success")
	p.StartPipeline("main", false)
	p.Release("v1", "First")
	p.Deploy("production")
	rig.Pass(time.Second)
	if report := rig.Repair(); report.Error != "" {
		t.Fatal(report.Error)
	}
	return slices.DeleteFunc(slices.Clone(receiver.Receipts()), func(r fake.Receipt) bool { return !stage.Recovered(r.Header) }), api
}

func TestGitLabRequestsFitItsOpenAPIDocument(t *testing.T) {
	_, api := gitlabOutage(t, "19.7.0", false)
	const project = "/api/v4/projects/{id}"
	api.wantSeen("POST "+project+"/hooks", "PUT "+project+"/hooks/{hook_id}", "POST "+project+"/hooks/{hook_id}/test/{trigger}")
	for tail := range strings.FieldsSeq(`hooks hooks/{hook_id} hooks/{hook_id}/events events merge_requests merge_requests/{merge_request_iid}/versions
		pipelines pipelines/{pipeline_id} pipelines/{pipeline_id}/jobs pipelines/{pipeline_id}/variables releases deployments repository/compare
		repository/commits repository/commits/{sha} repository/commits/{sha}/diff repository/tags/{tag_name}`) {
		api.wantSeen("GET " + project + "/" + tail)
	}
	_, api = gitlabOutage(t, "19.7.0", true)
	api.wantSeen("GET /api/v4/hooks", "GET /api/v4/hooks/{hook_id}", "POST /api/v4/hooks", "PUT /api/v4/hooks/{hook_id}")
}

func TestGitLabsClientParsesEveryBodyThatWeRebuild(t *testing.T) {
	verifier := must(standardwebhooks.NewWebhook(fake.SigningToken))(t)
	for version, format := range map[string]string{"19.7.0": `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`, "18.2.0": `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC$`} {
		parsed := map[string]bool{}
		for _, system := range []bool{false, true} {
			receipts, _ := gitlabOutage(t, version, system)
			for _, receipt := range receipts {
				request := &http.Request{Header: receipt.Header}
				event, err := official.ParseHook(official.HookEventType(request), receipt.Body)
				if err := cmp.Or(err, verifier.Verify(receipt.Body, receipt.Header)); err != nil || official.HookEventToken(request) != fake.Secret {
					t.Errorf("%s: %v: %s", version, err, receipt.Body)
				}
				if at := receipt.Get("[object_attributes.created_at,build_created_at,created_at].0"); at.Exists() && !regexp.MustCompile(format).MatchString(at.Str) {
					t.Errorf("%s has the time %s", version, at.Raw)
				}
				parsed[strings.TrimPrefix(fmt.Sprintf("%T", event), "*gitlab.")] = true
			}
		}
		enginetest.Equal(t, version, strings.Join(slices.Sorted(maps.Keys(parsed)), " "), "CommitCommentEvent DeploymentEvent IssueCommentEvent IssueEvent JobEvent "+
			"MergeCommentEvent MergeEvent PipelineEvent PushEvent PushSystemEvent ReleaseEvent SnippetCommentEvent TagEvent TagPushSystemEvent")
	}
}

// gitlabSample names the sample for a body.
func gitlabSample(receipt fake.Receipt) string {
	kind := receipt.Get("object_kind").Str
	return cmp.Or(map[string]string{
		"build": "job", "noteIssue": "note_issue", "noteMergeRequest": "note_merge_request", "noteCommit": "note_commit", "noteSnippet": "none",
	}[kind+receipt.Get("object_attributes.noteable_type").Str], kind)
}

// gitlabDifferences collects the paths of a sample that a body lacks or has as null, and those that it fills.
func gitlabDifferences(t *testing.T, path string, sample, got gjson.Result, filled map[string]bool) {
	t.Helper()
	switch {
	case sample.Type == gjson.Null && got.Exists():
	case got.Type == gjson.Null:
		if !filled[path] {
			filled[path] = false
		}
	case kind(sample) != kind(got):
		t.Errorf("%s is %s, and in the sample %s", path, kind(got), kind(sample))
	default:
		filled[path] = true
		for key, value := range sample.Map() {
			gitlabDifferences(t, path+"."+key, value, got.Get(key), filled)
		}
		for i := 0; sample.IsArray() && i < len(sample.Array()); i++ {
			for _, element := range got.Array() {
				gitlabDifferences(t, path+"[]", sample.Array()[i], element, filled)
			}
		}
	}
}

func TestGitLabBodiesHaveTheKeysAndTypesOfItsSamples(t *testing.T) {
	receipts, _ := gitlabOutage(t, "18.2.0", false)
	filled, compared := map[string]bool{}, map[string]bool{}
	for _, receipt := range receipts {
		if name := gitlabSample(receipt); name != "none" {
			compared[name] = true
			gitlabDifferences(t, name, gjson.ParseBytes(spec(t, "gitlab/payloads/"+name+".json")), gjson.ParseBytes(receipt.Body), filled)
		}
	}
	enginetest.Equal(t, "samples compared", len(compared), 11)
	_, manual, _ := strings.Cut(string(must(os.ReadFile("../docs/gitlab.md"))(t)), "### Rebuilt bodies")
	// These have a source, which the fake leaves empty.
	empty := []string{"builds[].failure_reason", "merge_request.milestone_id", "note_issue.commit_id", "note_merge_request.commit_id", "push.user_email"}
	for _, path := range slices.Sorted(maps.Keys(filled)) {
		parts := strings.Split(strings.Replace(path, "object_attributes.", "", 1), ".")
		name := strings.Join(parts[max(len(parts)-2, 0):], ".")
		if strings.HasPrefix(name, "changes.") {
			name = "changes"
		}
		if !filled[path] && !slices.Contains(empty, name) && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("%s is null or absent, and the manual does not say so", path)
		}
	}
}
