//go:build contract

package contract

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/alerting/pagerduty"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/store"
)

func TestPagerDutyEventsFitItsSchema(t *testing.T) {
	document := must(openapi3.NewLoader().LoadFromData(spec(t, "pagerduty/openapi.json.gz")))(t)
	schema := document.Paths.Find("/enqueue").Post.RequestBody.Value.Content.Get("application/json").Schema.Value
	if schema.VisitJSON(map[string]any{"event_action": "shout"}) == nil {
		t.Fatal("the schema accepts anything")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event any
		if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
			t.Error(err)
		}
		if err := schema.VisitJSON(event); err != nil {
			t.Error(err)
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	channel := pagerduty.Channel{RoutingKey: secret.Text("0123456789abcdef0123456789abcdef"), URL: secret.Text(server.URL)}
	for _, stage := range []alerting.Stage{alerting.Opened, alerting.Updated, alerting.Resolved} {
		for _, severity := range []alerting.Severity{alerting.Critical, alerting.Error, alerting.Warning} {
			incident := alerting.Incident{UID: "uid", OpenedAt: store.At(time.Now()), Problems: []alerting.Problem{{Severity: severity, Title: "title"}}}
			must(channel.Send(t.Context(), alerting.Message{Stage: stage, Incident: incident}))(t)
		}
	}
}
