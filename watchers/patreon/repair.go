package patreon

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
)

const (
	// flushTimeout is long because Patreon sends its whole queue before it answers.
	flushTimeout = 3 * time.Minute

	handover = "Patreon does not tell the receiver, so put it in the receiver's settings. " +
		"Until then Patreon keeps the events that the receiver refuses, and hookmedic has them sent afterwards."
)

type object = map[string]any

// write sends a hook's resource. Nothing here ever deletes one, as that would take its queue and its secret.
func (s *source) write(ctx context.Context, repair provider.Repair, request apiclient.Request, resource object) (gjson.Result, error) {
	resource["type"] = "webhook"
	request.Method, request.Path, request.Secrets = http.MethodPost, "/webhooks", []string{repair.Wanted.URL}
	if live := repair.Live; live != nil {
		key, _ := live.Secret.Reveal() // It is text, not a file.
		resource["id"] = live.ID
		request.Method, request.Path, request.Secrets = http.MethodPatch, "/webhooks/"+live.ID, append(request.Secrets, key)
	}
	var err error
	if request.Body, err = json.Marshal(object{"data": resource}); err != nil {
		return gjson.Result{}, err
	}
	return s.call(ctx, request)
}

func attributesOf(sub provider.Subscription) object {
	return object{"uri": sub.URL, "triggers": sub.Events}
}

func (s *source) Create(ctx context.Context, repair provider.Repair) error {
	s.lastLook(ctx, repair.Wanted)
	document, err := s.write(ctx, repair, apiclient.Request{}, object{
		"attributes":    attributesOf(repair.Wanted),
		"relationships": object{"campaign": object{"data": object{"type": "campaign", "id": s.campaign}}},
	})
	if err != nil {
		return err
	}
	id, key := document.Get("data.id").String(), document.Get("data.attributes.secret").Str
	if id == "" || key == "" {
		return provider.Errorf(provider.Transient, "the answer lacks the new hook's id or secret")
	}
	return repair.Keep(ctx, provider.Issued{ID: id, Secret: secret.Text(key), Handover: handover})
}

// Update never has a lost secret to deal with, as every listing shows it.
func (s *source) Update(ctx context.Context, repair provider.Repair) error {
	_, err := s.write(ctx, repair, apiclient.Request{Idempotent: true}, object{"attributes": attributesOf(repair.Wanted)})
	return err
}

// Revive unpauses the hook, which is also how Patreon is told to send its queue. The shape of its
// report is not documented, so only a listing says how that went.
func (s *source) Revive(ctx context.Context, repair provider.Repair) error {
	unpause := func(paused any) error {
		_, err := s.write(ctx, repair, apiclient.Request{Timeout: flushTimeout}, object{"attributes": object{"paused": paused}})
		return err
	}
	failure := unpause(false)
	if refusedWith(failure) == http.StatusBadRequest {
		// The attribute is a boolean, but the sample in Patreon's docs has a string.
		failure = unpause("false")
	}
	listing, err := s.List(ctx, nil)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(listing.Live, func(live provider.Live) bool { return live.ID == repair.Live.ID })
	class, _ := provider.Classify(failure)
	switch {
	case at < 0:
		return provider.Errorf(provider.Transient, "the hook is no longer listed")
	case listing.Live[at].Health == provider.Active:
		return nil
	case failure != nil && (refusedWith(failure) == 0 || class == provider.Throttled):
		return failure
	}
	report := ""
	if failure != nil {
		report = " (" + failure.Error() + ")"
	}
	return provider.Errorf(provider.Rejected, "Patreon's queue did not drain%s, and its events are still kept; "+
		"check that the receiver answers 2xx, and that it has the secret which hookmedic secret show prints", report)
}
