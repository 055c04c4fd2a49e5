//go:build contract

package contract

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers/asana"
	"github.com/hookmedic/hookmedic/watchers/asana/fake"
)

// asanaWorld is an engine whose requests, and the fake's answers, are held against Asana's document.
type asanaWorld struct {
	*enginetest.Rig
	*inspector
	workspace *fake.Workspace
	receiver  *fake.Receiver
}

func startAsana(t *testing.T) *asanaWorld {
	t.Helper()
	t.Parallel()
	document := must(openapi3.NewLoader().LoadFromData(spec(t, "asana/openapi-trimmed.json.gz")))(t)
	w := &asanaWorld{Rig: enginetest.New(t), receiver: fake.StartReceiver(fake.Overwrite)}
	w.workspace = fake.Start(fake.Options{Now: w.Clock.Now})
	t.Cleanup(func() { w.workspace.Close(); w.receiver.Close() })
	// The document does not mark all that can be null, so the fake's answers cannot be held against it.
	w.inspector = inspect(t, w.workspace.URL, document, "/api/1.0", false, "POST /-/oauth_token")
	return w
}

func (w *asanaWorld) declare(sourceKeys, hookKeys string) {
	w.Helper()
	w.Start(asana.Type, fmt.Sprintf("sources: [{%s name: work, provider: asana, api_url: %q, workspace: %s, %s, rate_limit: 6000000, hooks: [{%s}]}]",
		sourceKeys, w.URL, fake.WorkspaceID, stage.OAuthKeys, hookKeys))
}

func (w *asanaWorld) watch(sourceKeys, resource string) {
	w.Helper()
	hook := w.workspace.Subscribe(stage.RefreshToken, resource, w.receiver.URL)
	w.declare(sourceKeys, fmt.Sprintf("url: %q, resource: %s, secret: %s", hook.Target, resource, hook.Secret))
	w.Repair()
	w.Pass(time.Hour)
}

func TestAsanaRequestsMatchTheDocument(t *testing.T) {
	w := startAsana(t)
	w.workspace.Crowd(stage.RefreshToken, 120)
	task := w.workspace.AddTask(fake.ProjectID)
	w.watch("", task)
	w.declare("", fmt.Sprintf("url: %q, resource: %s, filters: [{resource_type: task, resource_subtype: default_task, action: changed, fields: [name]}, {action: added}]",
		w.receiver.URL, task))
	w.Repair()

	w.workspace.Alter(w.receiver.URL, func(h *fake.Hook) { h.Inactive = true })
	w.workspace.Comment(w.workspace.AddSubtask(task))
	w.workspace.ExpireSyncTokens()
	w.Pass(time.Hour)
	w.Repair()
	w.wantSeen("GET /users/{user_gid}", "GET /webhooks", "POST /webhooks", "GET /webhooks/{webhook_gid}", "PUT /webhooks/{webhook_gid}",
		"DELETE /webhooks/{webhook_gid}", "GET /events", "GET /tasks", "GET /tasks/{task_gid}", "GET /tasks/{task_gid}/subtasks", "GET /tasks/{task_gid}/stories")
}

// asanaShape spells out a value's keys and types, and the values that say what kind of event it is.
func asanaShape(key string, value gjson.Result) string {
	switch {
	case value.IsObject():
		var parts []string
		members := value.Map()
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, name+":"+asanaShape(name, members[name]))
		}
		return "{" + strings.Join(parts, " ") + "}"
	case key == "gid" || key == "created_at":
		return value.Type.String() + " " + strings.Map(func(r rune) rune {
			if r >= '0' && r <= '9' {
				return '0'
			}
			return r
		}, value.Str)
	default:
		return value.Raw
	}
}

func TestAsanaBodiesMatchTheSamples(t *testing.T) {
	t.Parallel()
	for name, sourceKeys := range map[string]string{"journalled": "", "rebuilt": "journal: false,"} {
		t.Run(name, func(t *testing.T) {
			w := startAsana(t)
			w.watch(sourceKeys, fake.ProjectID)
			w.workspace.Remove(w.receiver.URL)
			task := w.workspace.AddTask(fake.ProjectID)
			w.workspace.Assign(task)
			w.workspace.Follow(task)
			w.workspace.Comment(task)
			w.workspace.Complete(task)
			w.workspace.Delete(w.workspace.AddTask(fake.ProjectID))
			w.Pass(time.Minute)
			w.Repair()
			w.Backfill(enginetest.Typed{Since: 5 * time.Minute, SendAll: true})

			var shapes []string
			for _, receipt := range w.receiver.Receipts() {
				enginetest.Equal(t, "recovered", receipt.Recovered, true)
				shapes = append(shapes, asanaShape("", gjson.Parse(receipt.Event)))
			}
			for _, file := range []string{"task_completed.json", "mixed.constructed.json"} {
				samples := gjson.GetBytes(spec(t, "asana/payloads/"+file), "events").Array()
				enginetest.Equal(t, file+" has events", len(samples) > 0, true)
				for _, sample := range samples {
					// A deleted task leaves nothing to rebuild from.
					recoverable := name == "journalled" || sample.Get("action").Str != "deleted"
					if shape := asanaShape("", sample); slices.Contains(shapes, shape) != recoverable {
						t.Errorf("recoverable = %t for\n%s\nand these came:\n%s", recoverable, shape, strings.Join(shapes, "\n"))
					}
				}
			}
		})
	}
}

func TestAsanaSignatureMatchesTheVector(t *testing.T) {
	w := startAsana(t)
	w.watch("", fake.ProjectID)
	heartbeat := provider.Message{Header: map[string]string{}, Body: spec(t, "asana/payloads/heartbeat.json")}
	signed := must(w.Catalog.Sources[0].API.(provider.Signer).Sign(heartbeat, provider.Signing{Key: "test-secret"}))(t)
	enginetest.Equal(t, "signature", signed.Header["X-Hook-Signature"], "55ad76252141f85b34debc7376f87b89c54b939e3a7663464ab3e49029495bf5")
}
