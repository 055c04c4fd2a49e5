package patreon_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/patreon"
	"github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// parse opens a source, which makes no request.
func parse(t *testing.T, replacements ...string) (*config.Config, error) {
	t.Helper()
	const line = `sources: [{name: fans, provider: patreon, campaign: "56", token: T, hooks: [{url: "https://example.com/patreon", events: ["members:create"]}]}]`
	return config.Parse(strings.NewReplacer(replacements...).Replace(line), t.TempDir(), []provider.Type{patreon.Type}, nil)
}

func TestConfigTakesWhatPeopleType(t *testing.T) {
	t.Parallel()
	for _, typed := range [][]string{
		nil, {`"56"`, `56`}, {`"56"`, `"https://www.patreon.com/api/oauth2/v2/campaigns/56/members"`},
		{`"members:create"`, `"Members:Create", members/create, members.create`}, {"token: T", "token: T, snapshots: false"},
	} {
		cfg, err := parse(t, typed...)
		if err != nil {
			t.Fatalf("%v: %v", typed, err)
		}
		source := cfg.Sources[0]
		enginetest.Equal(t, "source", fmt.Sprint(source.API.Account(), source.Hooks[0].Subscriptions[0].Events), "campaign 56[members:create]")
	}
}

func TestConfigMistakeIsExplained(t *testing.T) {
	t.Parallel()
	for want, typed := range map[string][]string{
		"API v1, which is not supported; v2 has members:pledge:update": {"members:create", "pledges:update"},
		`did you mean "members:create"`:                                {"members:create", "member:created"},
		"they are members:create":                                      {"members:create", "x"},
		"events is missing":                                            {`"members:create"`, ""},
		"numeric id":                                                   {`"56"`, `"https://www.patreon.com/c/atlases"`},
		"at least 1m":                                                  {"token: T", "token: T, snapshots: 5s"},
		"token is missing":                                             {"token: T, ", ""},
		"https://":                                                     {"https://example", "http://example"},
	} {
		_, err := parse(t, typed...)
		enginetest.Contains(t, fmt.Sprint(err), want)
	}
}

func TestSignatureMatchesTheKnownVector(t *testing.T) {
	t.Parallel()
	cfg, err := parse(t)
	enginetest.Equal(t, "error", err, nil)
	signed, err := cfg.Sources[0].API.(provider.Signer).Sign(provider.Message{Header: map[string]string{}, Body: []byte(`{"data":{}}`)}, provider.Signing{Key: "test-secret"})
	enginetest.Equal(t, "error", err, nil)
	enginetest.Equal(t, "header", fmt.Sprint(signed.Header), "map[Content-Type:application/json User-Agent:Patreon HTTP Robot X-Patreon-Signature:86d69cd4dbb07804fb08f8bfa7f4d373]")
}

func (w *world) list() provider.Listing {
	w.Helper()
	listing, err := w.api().List(w.Context(), nil)
	w.OK(err)
	return listing
}

func TestListingHasTheHealthOfThisCampaignsHooks(t *testing.T) {
	w := start(t, setup{pageSize: 1})
	w.campaign.AddHook(fake.Hook{URL: w.receiver.URL, Triggers: w.triggers, Campaign: "57"})
	health := func() string {
		listing := w.list()
		enginetest.Equal(t, "hooks", len(listing.Live), 1)
		live := listing.Live[0]
		return fmt.Sprintf("%q revivable %t, has succeeded %t", live.Health, live.Revivable, !live.LastSuccess.IsZero())
	}
	enginetest.Equal(t, "new", health(), `"" revivable false, has succeeded false`)
	w.join("delivered", 0)
	enginetest.Equal(t, "working", health(), `"" revivable false, has succeeded true`)
	w.receiver.Fail(http.StatusInternalServerError)
	w.join("queued", 0)
	enginetest.Equal(t, "failing", health(), `"failing" revivable true, has succeeded false`)
	for range 7 {
		w.campaign.Retry()
	}
	enginetest.Equal(t, "paused", health(), `"paused" revivable true, has succeeded false`)
}

func TestHookWithAnAbsentAttributeIsAnError(t *testing.T) {
	w := start(t, setup{})
	const whole = `{"data":[{"id":"1","attributes":{"last_attempted_at":null,"num_consecutive_times_failed":0,"paused":false,"secret":"s","triggers":[],"uri":"u"},
		"relationships":{"campaign":{"data":{"id":"56"}}}}]}`
	declared := []provider.Declared{{Subscription: provider.Subscription{URL: "u"}}}
	w.answer("/webhooks", http.StatusOK, whole)
	enginetest.Equal(t, "hooks", len(w.list().Live), 1)
	for _, name := range []string{"last_attempted_at", "num_consecutive_times_failed", "paused", "secret", "triggers", "uri", "campaign"} {
		w.answer("/webhooks", http.StatusOK, strings.Replace(whole, `"`+name+`"`, `"other"`, 1))
		_, err := w.api().List(w.Context(), declared)
		enginetest.Contains(t, fmt.Sprint(err), "listed without", name)
	}
}

func TestListingThatNeverEndsIsAnError(t *testing.T) {
	w := start(t, setup{})
	w.answer("/webhooks", http.StatusOK, `{"data":[],"links":{"next":"/elsewhere?page%5Bcursor%5D=same"}}`)
	_, err := w.api().List(w.Context(), nil)
	enginetest.Contains(t, fmt.Sprint(err), "circle")
}

func TestListingDoesWithoutTheClientIfThatIsRefused(t *testing.T) {
	w := start(t, setup{})
	w.campaign.SetQuirks(fake.Quirks{Retired: []string{"client"}})
	enginetest.Contains(t, w.list().Identity, "fingerprint")
	enginetest.Equal(t, "requests of the next listing", w.requests(func() { w.list() }), 1)
}

func TestThrottlingInTheBodyIsWaitedOut(t *testing.T) {
	w := start(t, setup{})
	w.answer("/webhooks", http.StatusTooManyRequests, `{"errors":[{"status":"429","retry_after_seconds":300}]}`)
	ctx, cancel := context.WithTimeout(w.Context(), time.Second)
	defer cancel()
	_, err := w.api().List(ctx, nil)
	enginetest.Equal(t, "gave up waiting", errors.Is(err, context.DeadlineExceeded), true)
	enginetest.Equal(t, "asked again", w.proxy.Requests() > 1, false)
}

func TestReviveSucceedsOnlyIfTheQueueDrained(t *testing.T) {
	w := start(t, setup{triggers: []string{"members:create"}})
	w.campaign.SetQuirks(fake.Quirks{PausedAsText: true})
	w.receiver.Fail(http.StatusInternalServerError)
	w.join("queued", 0)
	revive := func() error {
		return w.api().(provider.Reviver).Revive(w.Context(), provider.Repair{Live: &w.list().Live[0]})
	}
	class, _ := provider.Classify(revive())
	enginetest.Equal(t, "class", class, provider.Rejected)
	w.receiver.Fail(0)
	w.OK(revive())
	w.OK(revive())
	enginetest.Equal(t, "receipts", len(w.receiver.Receipts()), 1)
}
