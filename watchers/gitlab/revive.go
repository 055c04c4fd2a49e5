package gitlab

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/watchers/gitlab/hooklog"
)

// harmless runs from made-up events to repeats of real ones. Those that often start a build or a
// deployment are not here at all.
var harmless = []string{"resource_access_token", "emoji", "resource_deploy_token", "milestone", "wiki_page", "note", "job"}

const reviveAdvice = `set "revive:" on the hook to an event whose test the receiver answers with 2xx, or to recreate`

// mayReviveLapsed is asked about a hook that is enabled again only because its time is up. A
// failed test would disable it for twice as long, so the test must be one that is known to pass.
func (s *source) mayReviveLapsed(ctx context.Context, id string, config *hookConfig) (bool, error) {
	if config.Revive != "" {
		return true, nil
	}
	accepted, err := s.logs().Accepted(ctx, id)
	return accepted != "", err
}

func (s *source) Revive(ctx context.Context, repair provider.Repair) error {
	config := repair.Config.(*hookConfig)
	if repair.Live.Health != provider.Disabled && !repair.Live.Revivable {
		return provider.Errorf(provider.Permanent, "the hook is enabled, and a test that failed would count towards disabling it")
	}
	if config.Revive == recreate {
		return s.replace(ctx, repair)
	}
	tests, err := s.testsFor(ctx, repair)
	if err != nil {
		return err
	}
	for _, name := range tests {
		if sent, err := s.test(ctx, repair.Live, name); sent || err != nil {
			return err
		}
	}
	if config.Revive != "" {
		return provider.Errorf(provider.Rejected, "GitLab has nothing to make a %s test from; %s", config.Revive, reviveAdvice)
	}
	return provider.Errorf(provider.Rejected, "GitLab can send no harmless test that the receiver does not subscribe to; %s", reviveAdvice)
}

// testsFor returns the events to try, until GitLab has the data for one.
func (s *source) testsFor(ctx context.Context, repair provider.Repair) ([]string, error) {
	if chosen := repair.Config.(*hookConfig).Revive; chosen != "" {
		return []string{chosen}, nil
	}
	accepted, err := s.logs().Accepted(ctx, repair.Live.ID)
	tests := slices.DeleteFunc(slices.Clone(harmless), func(name string) bool {
		subscribed := slices.ContainsFunc(*s.declaredAt(repair.Wanted.URL), func(d declaration) bool { return slices.Contains(d.Events, name) })
		return subscribed || repair.Live.Health != provider.Disabled && name != accepted
	})
	return tests[:min(len(tests), hooklog.TestsPerMinute)], err
}

// test reports whether GitLab sent anything to the receiver.
func (s *source) test(ctx context.Context, live *provider.Live, name string) (sent bool, err error) {
	logs := s.logs()
	before, err := logs.FirstPage(ctx, live.ID)
	if err != nil {
		return false, err
	}
	// Noted first, so that a crash cannot leave an entry in the log that passes for a real event.
	note := hooklog.Test{Hook: live.ID, Event: name, At: s.host.Now(), After: before.TopID(), WhileDisabled: live.Health == provider.Disabled}
	if err := logs.NoteTest(ctx, note); err != nil {
		return false, err
	}
	_, err = s.write(ctx, http.MethodPost, s.hookPath(live.ID)+"/test/"+name+flagSuffix, &form{})
	outcome := "no 2xx"
	switch refusal := provider.Refused(err); {
	case err == nil:
		note.Result = hooklog.Passed
	case refusal.Status == http.StatusBadRequest, refusal.Status == http.StatusUnprocessableEntity && lacksData(refusal.Reason):
		note.Result = hooklog.NotSent
	case refusal.Status == http.StatusUnprocessableEntity:
		// The refusal quotes the receiver's answer, which is not ours to pass on. The log has its status.
		note.Result = hooklog.Refused
		if after, err := logs.FirstPage(ctx, live.ID); err == nil && after.TopID() > note.After {
			if outcome = after.Entries[0].Outcome(); !after.Entries[0].Failed() {
				note.Result = hooklog.Passed // A redirect is refused here, yet revives the hook.
			}
		}
	case refusal.Status/100 == 4:
		note.Result = hooklog.NotSent
		if noteErr := logs.NoteTest(ctx, note); noteErr != nil {
			return false, noteErr
		}
		return false, err
	default:
		return false, err
	}
	if err := logs.NoteTest(ctx, note); err != nil || note.Result != hooklog.Refused {
		return note.Result != hooklog.NotSent, err
	}
	return true, provider.Errorf(provider.Rejected, "the receiver refused GitLab's %s test (%s), which is the only way to enable the hook in place; %s",
		name, outcome, reviveAdvice)
}

func lacksData(message string) bool {
	return strings.HasPrefix(message, "Ensure the ") || strings.HasPrefix(message, "Testing not available")
}
