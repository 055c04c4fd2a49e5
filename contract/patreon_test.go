//go:build contract

package contract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/patreon"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// patreonDocument is the community's, as Patreon publishes none. It types each fields[TYPE] as a
// list of whole resources, which no query could be, so that becomes a list of the type's attributes.
func patreonDocument(t *testing.T) *openapi3.T {
	t.Helper()
	document := must(openapi3.NewLoader().LoadFromData(spec(t, "patreon/openapi-unofficial.json.gz")))(t)
	for _, item := range document.Paths.Map() {
		if item.Get == nil || item.Get.Parameters.GetByInAndName(openapi3.ParameterInQuery, "fields") == nil {
			continue
		}
		fields := item.Get.Parameters.GetByInAndName(openapi3.ParameterInQuery, "fields").Schema.Value
		for resourceType, list := range fields.Properties {
			name := "(" + strings.Join(slices.Sorted(maps.Keys(list.Value.Items.Value.Properties)), "|") + ")"
			fields.Properties[resourceType] = openapi3.NewStringSchema().WithPattern("^" + name + "(," + name + ")*$").NewRef()
		}
		fields.WithoutAdditionalProperties()
	}
	return document
}

// patreonOutage repairs a hook in every way, with each request held against the document. It
// returns the receiver's secret, and one recovered delivery of each trigger.
func patreonOutage(t *testing.T) (string, map[string]fake.Receipt) {
	t.Helper()
	rig := enginetest.New(t)
	campaign, receiver := fake.Start(fake.Options{Now: rig.Clock.Now, PageSize: 2}), fake.StartReceiver(true)
	defer campaign.Close()
	defer receiver.Close()
	inspector := inspect(t, campaign.URL, patreonDocument(t), "", false)
	raising, quitting, leaving, edited, deleted := campaign.Join(300), campaign.Join(300), campaign.Join(0), campaign.Publish("one"), campaign.Publish("two")
	campaign.AddHook(fake.Hook{URL: receiver.URL, Triggers: fake.Triggers[:1], Paused: true})
	rig.Start(patreon.Type, fmt.Sprintf(`sources: [{name: fans, provider: patreon, campaign: 56, api_url: %q, token: %s, rate_limit: 1000000,
  hooks: [{url: %q, events: %q, duplicates: ok}]}]`, inspector.URL, stage.Token, receiver.URL, strings.Join(fake.Triggers, ",")))
	rig.Repair()
	rig.Watch(10 * time.Minute)

	campaign.RemoveHooks(receiver.URL)
	rig.Pass(time.Minute)
	campaign.Annotate(campaign.Join(300), "naïve </script> \u2028 😀 \"\\")
	campaign.Repledge(raising, 500)
	campaign.Cancel(quitting)
	campaign.Leave(leaving)
	campaign.Publish("three & <four>")
	campaign.Retitle(edited, "uno")
	campaign.DeletePost(deleted)
	rig.Pass(time.Minute)
	rig.Look(watchers.Options{Repair: true})
	secret := campaign.Hooks(receiver.URL)[0].Secret
	receiver.InstallSecret(secret)
	rig.Repair()

	const base = " /api/oauth2/v2/"
	inspector.wantSeen("GET"+base+"webhooks", "POST"+base+"webhooks", "PATCH"+base+"webhooks/{id}", "GET"+base+"campaigns/{campaign_id}/members",
		"GET"+base+"members/{id}", "GET"+base+"campaigns/{campaign_id}/posts", "GET"+base+"posts/{id}")
	receipts := map[string]fake.Receipt{}
	for _, receipt := range receiver.Receipts() {
		enginetest.Equal(t, "recovered", receipt.Recovered, true)
		receipts[receipt.Trigger] = receipt
	}
	enginetest.Equal(t, "triggers", len(receipts), len(fake.Triggers))
	return secret, receipts
}

func TestPatreonLibraryAcceptsOurDeliveries(t *testing.T) {
	type request struct {
		Headers map[string]string `json:"headers"`
		Body    string            `json:"body"`
	}
	secret, receipts := patreonOutage(t)
	vector := request{map[string]string{"X-Patreon-Event": "posts:delete", "X-Patreon-Signature": "86d69cd4dbb07804fb08f8bfa7f4d373"}, `{"data":{}}`}
	judge := func(secret string, requests ...request) []gjson.Result {
		node := exec.CommandContext(t.Context(), "node", "verify-patreon.mjs")
		node.Stdin, node.Stderr = bytes.NewReader(must(json.Marshal(map[string]any{"secret": secret, "requests": requests}))(t)), os.Stderr
		return gjson.ParseBytes(must(node.Output())(t)).Array()
	}
	enginetest.Equal(t, "the vector", judge("test-secret", vector)[0].Get("0").Bool(), true)

	var requests []request
	for _, trigger := range fake.Triggers {
		headers := map[string]string{}
		for name := range receipts[trigger].Header {
			headers[name] = receipts[trigger].Header.Get(name)
		}
		requests = append(requests, request{headers, string(receipts[trigger].Body)})
	}
	verdicts := judge(secret, append(requests, request{requests[0].Headers, requests[1].Body})...)
	for i, trigger := range fake.Triggers {
		enginetest.Equal(t, "verdict", verdicts[i].Raw, fmt.Sprintf(`[true,true,%q,%q]`, trigger, receipts[trigger].ID))
	}
	enginetest.Equal(t, "a changed body passed", verdicts[len(requests)].Get("0").Bool(), false)
}

// patreonByType turns a body's list of included resources into one of each type, to be compared like any object.
func patreonByType(t *testing.T, body []byte) gjson.Result {
	t.Helper()
	document, included := map[string]any{}, map[string]json.RawMessage{}
	for key, value := range gjson.ParseBytes(body).Map() {
		document[key] = json.RawMessage(value.Raw)
	}
	for _, resource := range gjson.GetBytes(body, "included").Array() {
		included[resource.Get("type").Str] = json.RawMessage(resource.Raw)
	}
	document["included"] = included
	return gjson.ParseBytes(must(json.Marshal(document))(t))
}

func patreonExtraKeys(path string, sample, got gjson.Result) (extra []string) {
	for key, value := range got.Map() {
		if !sample.Get(key).Exists() {
			extra = append(extra, path+key)
		} else if value.IsObject() {
			extra = append(extra, patreonExtraKeys(path+key+".", sample.Get(key), value)...)
		}
	}
	slices.Sort(extra)
	return extra
}

func TestPatreonMemberBodiesHaveEveryKeyAndTypeOfTheSamples(t *testing.T) {
	_, receipts := patreonOutage(t)
	captured := patreonByType(t, spec(t, "patreon/payloads/members_pledge_update.json"))
	for _, trigger := range fake.Triggers[:6] {
		s, body, sample := shapes{t, map[string]bool{}}, patreonByType(t, receipts[trigger].Body), captured
		enginetest.Equal(t, "keys that are newer than the sample", fmt.Sprint(patreonExtraKeys("", sample, body)), "[data.attributes.is_free_trial data.attributes.is_gifted]")
		if trigger == "members:delete" {
			// The sample's member has tiers, and one who is removed has none.
			s.compare("data", sample.Get("data"), body.Get("data"))
			s.compare("included.campaign", sample.Get("included.campaign"), body.Get("included.campaign"))
			s.compare("included.user", sample.Get("included.user"), body.Get("included.user"))
			s.compare("", gjson.ParseBytes(spec(t, "patreon/payloads/member_docs_example.json")), gjson.ParseBytes(receipts[trigger].Body))
			continue
		}
		s.compare("", sample, body)
		enginetest.Equal(t, "needless nulls", len(s.nulls), 0)
	}
}

func TestPatreonPostBodiesAreTheAPIsPosts(t *testing.T) {
	_, receipts := patreonOutage(t)
	schemas := patreonDocument(t).Components.Schemas
	for _, trigger := range fake.Triggers[6:] {
		attributes := gjson.GetBytes(receipts[trigger].Body, "data.attributes")
		enginetest.Equal(t, "attributes", fmt.Sprint(slices.Sorted(maps.Keys(attributes.Map()))), fmt.Sprint(slices.Sorted(maps.Keys(schemas["post"].Value.Properties))))
		if err := schemas["post"].Value.VisitJSON(attributes.Value()); err != nil {
			t.Errorf("%s: %v", trigger, err)
		}
	}
}

func TestPatreonFakeThrottlesAsTheDocsShow(t *testing.T) {
	campaign := fake.Start(fake.Options{RateLimit: 1})
	defer campaign.Close()
	campaign.Meter.Admit()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, campaign.URL+"/api/oauth2/v2/webhooks", nil))(t)
	request.Header.Set("User-Agent", "a contract test")
	response, err := http.DefaultClient.Do(request)
	enginetest.Equal(t, "error", err, nil)
	defer response.Body.Close()
	shapes{t, map[string]bool{}}.compare("", gjson.ParseBytes(spec(t, "patreon/error-429.json")), gjson.ParseBytes(must(io.ReadAll(response.Body))(t)))
}
