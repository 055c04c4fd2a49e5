package gitlab

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

// secretFields has the API's name for each token.
var secretFields = map[string]string{optionToken: "token", optionSigningToken: "signing_token"}

// form is the fields of a request that writes a hook.
type form struct {
	fields map[string]any
	// secrets are masked in a refusal.
	secrets []string
}

// settings has every flag, since push_events is on unless it is sent.
func (s *source) settings(wanted provider.Subscription) *form {
	fields := map[string]any{"url": wanted.URL}
	for _, name := range events[s.level] {
		fields[name+flagSuffix] = slices.Contains(wanted.Events, name)
	}
	for key, value := range wanted.Options {
		switch {
		case isSecret(key), key == optionTemplate && s.level == systemLevel:
		case key == optionVerifyTLS || strings.HasSuffix(key, flagSuffix):
			fields[key] = value == "true"
		default:
			fields[key] = value
		}
	}
	return &form{fields: fields}
}

func isSecret(option string) bool {
	return secretFields[option] != "" || strings.HasPrefix(option, headerPrefix) || strings.HasPrefix(option, variablePrefix)
}

// heldSecret is one secret of the config. Name is that of a header or a variable.
type heldSecret struct {
	field, name string
	value       secret.Value
}

// heldSecrets returns them by their keys in Subscription.Options.
func heldSecrets(repair provider.Repair) map[string]heldSecret {
	config := repair.Config.(*hookConfig)
	held := map[string]heldSecret{}
	for option, value := range map[string]secret.Value{optionToken: repair.Secret, optionSigningToken: config.SigningToken} {
		if value.IsSet() {
			held[option] = heldSecret{field: secretFields[option], value: value}
		}
	}
	for name, value := range config.Headers {
		held[headerOption(name)] = heldSecret{"custom_headers", name, value}
	}
	for name, value := range config.Variables {
		held[variablePrefix+name] = heldSecret{"url_variables", name, value}
	}
	return held
}

// addSecrets adds those that include picks by their keys in Subscription.Options.
func (f *form) addSecrets(repair provider.Repair, include func(option string) bool) error {
	held := heldSecrets(repair)
	for _, option := range slices.Sorted(maps.Keys(held)) {
		if !include(option) {
			continue
		}
		one := held[option]
		value, err := one.value.Reveal()
		if err != nil {
			return err
		}
		f.secrets = append(f.secrets, value)
		if one.name == "" {
			f.fields[one.field] = value
		} else {
			pairs, _ := f.fields[one.field].([]map[string]string)
			f.fields[one.field] = append(pairs, map[string]string{"key": one.name, "value": value})
		}
	}
	return nil
}

// requireSecrets refuses a repair that would cost the hook a secret which only GitLab still has.
func requireSecrets(repair provider.Repair) error {
	seen := repair.Wanted
	if repair.Live != nil {
		seen = seen.Over(repair.Live.Subscription)
	}
	held := heldSecrets(repair)
	lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(seen.Options)), func(option string) bool {
		return !isSecret(option) || held[option].value.IsSet()
	})
	if len(lacking) == 0 {
		return nil
	}
	return provider.Errorf(provider.Permanent, "the hook had %s, which GitLab does not tell and this repair would drop; add that to the hook's config",
		strings.Join(lacking, ", "))
}

func (s *source) write(ctx context.Context, method, path string, f *form) (gjson.Result, error) {
	hook, err := s.api.Write(ctx, method, path, f.fields, f.secrets...)
	if rest.Absent(err) {
		err = fmt.Errorf("%w; a repair needs a token with the api scope", err)
	}
	return hook, err
}

func (s *source) Create(ctx context.Context, repair provider.Repair) error {
	f, err := s.wholeHook(repair)
	if err != nil {
		return err
	}
	_, err = s.write(ctx, http.MethodPost, s.hooksPath(), f)
	return err
}

func (s *source) wholeHook(repair provider.Repair) (*form, error) {
	if err := requireSecrets(repair); err != nil {
		return nil, err
	}
	f := s.settings(repair.Wanted)
	return f, f.addSecrets(repair, func(string) bool { return true })
}

// replace deletes before it creates, so that nothing is ever delivered twice. After a crash in
// between, the hook is simply missing.
func (s *source) replace(ctx context.Context, repair provider.Repair) error {
	repair.Wanted = repair.Wanted.Over(repair.Live.Subscription)
	f, err := s.wholeHook(repair)
	if err != nil {
		return err
	}
	if err := s.preserveLog(ctx, repair); err != nil {
		return err
	}
	if _, err := s.write(ctx, http.MethodDelete, s.hookPath(repair.Live.ID), &form{}); err != nil {
		return err
	}
	deadAt := s.host.Now()
	if _, err := s.write(ctx, http.MethodPost, s.hooksPath(), f); err != nil || repair.Live.Health != provider.Disabled {
		return err
	}
	return s.logs().Seal(ctx, repair.Live.ID, deadAt)
}

func (s *source) Update(ctx context.Context, repair provider.Repair) error {
	live, moved := repair.Live, repair.Live.URL != repair.Wanted.URL
	if moved {
		hasVariables := slices.ContainsFunc(slices.Collect(maps.Keys(live.Options)), func(option string) bool { return strings.HasPrefix(option, variablePrefix) })
		if hasVariables && placeholder.MatchString(repair.Wanted.URL) {
			// GitLab would clear the variables, even those that we send, and then refuse the URL.
			return s.replace(ctx, repair)
		}
		if err := requireSecrets(repair); err != nil {
			return err
		}
		if err := s.preserveLog(ctx, repair); err != nil {
			return err
		}
	}
	// A secret that is in place is left alone: it may work where the config's is out of date.
	needed := func(option string) bool { return moved || live.Options[option] == "" }
	isHeader := func(option string) bool { return strings.HasPrefix(option, headerPrefix) }
	// A request that changes the URL clears the headers, even those that it carries.
	first, second := s.settings(repair.Wanted), &form{fields: map[string]any{"url": repair.Wanted.URL}}
	if err := first.addSecrets(repair, func(option string) bool { return needed(option) && !isHeader(option) }); err != nil {
		return err
	}
	if err := second.addSecrets(repair, func(option string) bool { return needed(option) && isHeader(option) }); err != nil {
		return err
	}
	hook, err := s.write(ctx, http.MethodPut, s.hookPath(live.ID), first)
	if err == nil && len(second.secrets) > 0 {
		hook, err = s.write(ctx, http.MethodPut, s.hookPath(live.ID), second)
	}
	if err != nil {
		return err
	}
	return ignored(hook, repair.Wanted)
}

// ignored explains a setting that the instance has accepted and dropped.
func ignored(hook gjson.Result, wanted provider.Subscription) error {
	if wanted.Options[optionSigningToken] != "" && hook.Get("signing_token_present").Type == gjson.False {
		return provider.Errorf(provider.Permanent, "this GitLab ignores signing tokens; turn the feature on, or remove signing_token from the config")
	}
	for _, name := range wanted.Events {
		if hook.Get("id").Exists() && !hook.Get(name+flagSuffix).Exists() {
			return provider.Errorf(provider.Permanent, "this GitLab has no %s events; remove them from the config", name)
		}
	}
	return nil
}
