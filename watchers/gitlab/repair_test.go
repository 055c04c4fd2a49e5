package gitlab_test

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/gitlab"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

func elaborate() setting {
	return setting{
		hook: fake.Hook{
			URL: "/in/{path}", Events: []string{"issues", "releases"}, Name: "CI", Description: "Starts builds", SigningToken: fake.SigningToken,
			Filter: "^release/", Strategy: "regex", SkipsTLSVerification: true, Template: `{"kind":"{{object_kind}}"}`,
			Headers: map[string]string{"X-Team": "blue"}, Variables: map[string]string{"path": "hidden"},
		},
		keys: fmt.Sprintf("signing_token: %q, custom_headers: {X-Team: blue}, url_variables: {path: hidden}", fake.SigningToken),
	}
}

func (w *world) wantHookAsItWas() {
	w.Helper()
	if got := w.hook().Hook; !reflect.DeepEqual(got, w.setting.hook) {
		w.Fatalf("hook = %+v, want %+v", got, w.setting.hook)
	}
	w.wantState(watchers.StateOK)
}

func TestRecreationKeepsEverySettingAndSecret(t *testing.T) {
	w := setup(t, elaborate())
	w.gitlab.DeleteHook(w.hookID)
	w.mend()
	w.wantHookAsItWas()
}

func TestMovedHookGetsItsURLAndSecretsBack(t *testing.T) {
	for name, path := range map[string]string{"in place": "/in", "with variables, which GitLab would clear": "/in/{path}"} {
		t.Run(name, func(t *testing.T) {
			s := elaborate()
			if s.hook.URL = path; path == "/in" {
				s.hook.Variables, s.keys = map[string]string{}, strings.TrimSuffix(s.keys, ", url_variables: {path: hidden}")
			}
			w := setup(t, s)
			w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.URL, h.Token, h.Headers = w.receiver.URL+"/elsewhere", "", nil })
			w.mend()
			w.wantHookAsItWas()
			enginetest.Equal(t, "kept its id", w.hook().ID == w.hookID, path == "/in")
		})
	}
}

func TestNoRepairDropsASecretThatTheConfigLacks(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"missing":  func(w *world) { w.gitlab.DeleteHook(w.hookID) },
		"moved":    func(w *world) { w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.URL += "/elsewhere" }) },
		"disabled": func(w *world) { w.gitlab.Disable(w.hookID) },
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t, setting{hook: fake.Hook{SigningToken: fake.SigningToken, Headers: map[string]string{"x-team": "blue"}}, keys: "revive: recreate"})
			harm(w)
			count := w.requests()
			enginetest.Contains(t, w.Repair().Error, "custom_headers.X-Team, signing_token")
			enginetest.Equal(t, "writes", count("POST")+count("PUT")+count("DELETE"), 0)
		})
	}
}

func TestUpdateLeavesAWorkingTokenAlone(t *testing.T) {
	w := setup(t, setting{})
	w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.Token, h.Events = "rotated", []string{"push", "job"} })
	w.mend()
	enginetest.Equal(t, "token", w.hook().Token, "rotated")
	enginetest.Equal(t, "events", fmt.Sprint(w.hook().Events), "[push issues]")
}

func TestClearedTokenIsSetAgain(t *testing.T) {
	w := setup(t, setting{})
	w.gitlab.EditHook(w.hookID, func(h *fake.Hook) { h.Token = "" })
	w.project.Push("main", 1)
	w.mend()
	enginetest.Equal(t, "token", w.hook().Token, fake.Secret)
	enginetest.Equal(t, "recovered", fmt.Sprint(summaries(w.recovered())), "[push main]")
}

func TestHealthyCheckCostsThreeRequestsAndSkipsOthersHooks(t *testing.T) {
	w := setup(t, setting{})
	w.gitlab.AddHook(fake.Hook{Owner: "acme/app", URL: w.receiver.URL + "/other"})
	for range 5 {
		w.project.Push("main", 1)
	}
	w.restart("")
	count := w.requests()
	w.wantState(watchers.StateOK)
	enginetest.Equal(t, "requests", count(""), 3)
}

func TestReviveUsesAHarmlessTestThatIsNotSubscribedTo(t *testing.T) {
	for want, events := range map[string][]string{"access_token": {"push"}, "deploy_token": {"push", "resource_access_token"}} {
		t.Run(want, func(t *testing.T) {
			w := setup(t, setting{hook: fake.Hook{Events: events}})
			w.gitlab.Disable(w.hookID)
			enginetest.Contains(t, w.wantState("disabled").Detail, "for good")
			w.mend()
			enginetest.Equal(t, "receipts", fmt.Sprint(summaries(w.receiver.Receipts())), "["+want+"]")
			enginetest.Equal(t, "disabled", w.hook().Disabled, false)
		})
	}
}

func TestReviveNeverFallsBackToAPush(t *testing.T) {
	w := setup(t, setting{hook: fake.Hook{Events: []string{"resource_access_token", "resource_deploy_token"}}})
	w.gitlab.Disable(w.hookID)
	count := w.requests()
	enginetest.Contains(t, w.Repair().Error, "revive:")
	enginetest.Contains(t, w.Repair(watchers.Options{Force: true}).Error, "5 tests a minute")
	enginetest.Equal(t, "tests", count("/test/"), 5)
	enginetest.Equal(t, "receipts", len(w.receiver.Receipts()), 0)
}

func TestRefusedTestNamesTheWayOutAndIsNeverReplayed(t *testing.T) {
	w := setup(t, setting{keys: "revive: issues"})
	w.project.Open(fake.Issue, "", false)
	w.Pass(10 * time.Minute)
	w.wantState(watchers.StateOK)
	w.gitlab.Disable(w.hookID)
	w.receiver.Fail(http.StatusBadRequest)
	refusal := w.Repair().Error
	enginetest.Contains(t, refusal, "HTTP 400", "revive:")
	enginetest.Equal(t, "quotes the receiver", strings.Contains(refusal, "own words"), false)
	w.receiver.Fail(0)
	w.Pass(time.Hour)
	w.mend()
	enginetest.Equal(t, "disabled", w.hook().Disabled, false)
	w.wantRecovered()
}

func TestTestThatNeverLeftHidesNoRealEvent(t *testing.T) {
	w := setup(t, setting{keys: "revive: issues"})
	w.project.Open(fake.Issue, "", false)
	w.gitlab.Disable(w.hookID)
	w.proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method == http.MethodPost {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		api.ServeHTTP(rw, r)
	})
	enginetest.Contains(t, w.Repair().Error, "502")
	w.proxy.Intercept(nil)
	w.Repair()
	w.failing(func() { w.project.Do(fake.Issue, 1, "close") })
	w.mend()
	w.wantRecovered("issue close")
	enginetest.Equal(t, "fidelity", w.Deliveries(delivery.Delivered)[0].Fidelity, provider.Exact)
}

func TestReviveByRecreationSendsNoTestAndKeepsTheLog(t *testing.T) {
	w := setup(t, setting{keys: "revive: recreate"})
	w.failing(func() { w.project.Push("logged", 1) })
	w.gitlab.Disable(w.hookID)
	w.project.Push("dropped", 1)
	w.Repair()
	w.wantRecovered("push logged", "push dropped")
	enginetest.Equal(t, "receipts", len(w.receiver.Receipts()), 2)
	enginetest.Equal(t, "same id", w.hook().ID == w.hookID, false)
}

func (w *world) failFourTimes() {
	w.failing(func() {
		for i := range 4 {
			w.project.Push(fmt.Sprint("failed-", i), 1)
		}
	})
}

func TestEnabledHookIsTestedOnlyIfItHasLapsedAndTheTestIsTrusted(t *testing.T) {
	t.Run("failing", func(t *testing.T) {
		w := setup(t, setting{keys: "revive: emoji"})
		w.failing(func() { w.project.Push("main", 1) })
		count := w.requests()
		enginetest.Contains(t, w.wantState("failing").Detail, "HTTP 500")
		w.mend()
		enginetest.Equal(t, "tests", count("/test/"), 0)
	})
	t.Run("lapsed, with a test that was chosen", func(t *testing.T) {
		w := setup(t, setting{keys: "revive: resource_deploy_token"})
		w.failFourTimes()
		w.Pass(5 * time.Minute)
		w.mend()
		enginetest.Equal(t, "failures", w.hook().Failures, 0)
	})
	t.Run("lapsed, before and after a test was accepted", func(t *testing.T) {
		w := setup(t, setting{})
		w.failFourTimes()
		w.Pass(5 * time.Minute)
		enginetest.Contains(t, w.wantState("failing").Detail, "last 4 deliveries", "disables it again")
		w.mend()
		enginetest.Equal(t, "failures", w.hook().Failures, 4)
		w.failing(func() { w.project.Push("main", 1) })
		enginetest.Contains(t, w.wantState("disabled").Detail, "until")
		w.Repair()
		w.failFourTimes()
		w.Pass(5 * time.Minute)
		w.mend()
		enginetest.Equal(t, "failures", w.hook().Failures, 0)
	})
}

func TestUnreadableLogIsUnknown(t *testing.T) {
	w := setup(t, setting{})
	w.proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, api http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			stage.Reply(rw, http.StatusForbidden, map[string]string{"message": "403 Forbidden"})
			return
		}
		api.ServeHTTP(rw, r)
	})
	enginetest.Equal(t, "state", w.Repair().Hooks[0].State, watchers.StateUnknown)
}

func TestInstanceUnderAPathWorks(t *testing.T) {
	w := setup(t, setting{Options: fake.Options{Root: "/gitlab"}})
	w.gitlab.Disable(w.hookID)
	w.project.Push("feature/x", 1)
	w.mend()
	w.wantRecovered("push feature/x")
	enginetest.Equal(t, "instance", w.recovered()[0].Header.Get("X-Gitlab-Instance"), "https://gitlab.example.com")
}

func TestFamilyIsAGroupsOwnLivingProjects(t *testing.T) {
	t.Parallel()
	g := fake.Start(fake.Options{})
	defer g.Close()
	g.AddProject("acme/app")
	g.AddProject("acme/old").Archived = true
	g.AddProject("acme/doomed").PendingDeletion = true
	g.AddProject("other/shared").SharedWith = "acme"
	for i := range 150 {
		g.AddProject(fmt.Sprint("acme/team/p", i))
	}
	for pattern, want := range map[string]int{"acme/**": 151, "Acme/*": 1} {
		source := parse(t, fmt.Sprintf("api_url: %q, projects: %q", g.URL, pattern), "events: [push]").API
		members, err := source.(provider.Family).Members(t.Context())
		if err != nil || len(members) != want || slices.ContainsFunc(members[1:], func(m provider.Member) bool { return !strings.HasPrefix(m.Name, "acme/team/") }) {
			t.Fatalf("%s: members = %v, %v", pattern, members, err)
		}
		enginetest.Equal(t, "alias", members[0].Alias, parse(t, fmt.Sprintf("api_url: %q, project: acme/app", g.URL), "events: [push]").API.Account())
	}
}

func TestFamilyMemberIsRepairedAndRecovered(t *testing.T) {
	w := setup(t, setting{source: `projects: "acme/**"`})
	w.gitlab.Disable(w.hookID)
	w.project.Push("main", 1)
	w.mend()
	w.wantRecovered("push main")
}

func TestLogPageThatIsTooLargeIsReadEntryByEntry(t *testing.T) {
	w := setup(t, setting{})
	w.project.Push("live", 1)
	w.failing(func() { w.project.Push("failed", 1) })
	w.proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.FormValue("per_page") == "20" {
			_, _ = rw.Write(make([]byte, 33<<20))
			return
		}
		api.ServeHTTP(rw, r)
	})
	found := w.wantState("failing")
	enginetest.Equal(t, "saw the earlier success", found.Live.LastSuccess.IsZero(), false)
}

func TestSigningTokenThatGitLabIgnoresIsReported(t *testing.T) {
	w := build(t, setting{keys: fmt.Sprintf("signing_token: %q", fake.SigningToken)})
	w.proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, api http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), "signing_token", "unknown_field", 1)))
		api.ServeHTTP(rw, r)
	})
	enginetest.Contains(t, w.Repair().Error, "ignores signing tokens")
}

func TestBusyHookCostsThreeRequestsAndStillShowsItsDrift(t *testing.T) {
	s := elaborate()
	s.hook.Events, s.hook.Filter = []string{"push"}, "main"
	w := setup(t, s)
	busy := func() {
		for range 25 {
			w.project.Push("main", 1)
		}
	}
	busy()
	count := w.requests()
	enginetest.Equal(t, "state", w.Check(t.Context(), watchers.Options{})[0].Hooks[0].State, watchers.StateOK)
	enginetest.Equal(t, "requests", count(""), 3)
	w.gitlab.DeleteHook(w.hookID)
	w.mend()
	w.wantHookAsItWas()

	w.receiver.Answer(func(*http.Request) int { return http.StatusOK })
	w.gitlab.EditHook(w.hook().ID, func(h *fake.Hook) { h.Headers = nil })
	busy()
	enginetest.Equal(t, "state", w.Check(t.Context(), watchers.Options{})[0].Hooks[0].State, "changed")
	w.mend()
	w.wantHookAsItWas()

	w.gitlab.EditHook(w.hook().ID, func(h *fake.Hook) { h.Headers["X-Undeclared"] = "1" })
	busy()
	w.wantState(watchers.StateOK)
	w.gitlab.DeleteHook(w.hook().ID)
	enginetest.Contains(t, w.Repair().Error, "X-Undeclared")
}

func TestReviveAvoidsWhatAnotherSourceSendsToTheSameURL(t *testing.T) {
	w := setup(t, setting{})
	w.gitlab.AddHook(fake.Hook{Owner: "acme", URL: w.receiver.URL, Events: []string{"resource_access_token"}, Token: fake.Secret})
	w.Start(gitlab.Type, fmt.Sprintf(`sources: [{name: app, project: acme/app, %[1]s, events: [push, issues]}]}, {name: all, group: acme, %[1]s, events: [resource_access_token]}]}]`,
		fmt.Sprintf("provider: gitlab, api_url: %q, token: %s, secret: %s, hooks: [{url: %q", w.proxy.URL, stage.Token, fake.Secret, w.receiver.URL)))
	w.gitlab.Disable(w.hookID)
	w.Repair()
	enginetest.Equal(t, "receipts", fmt.Sprint(summaries(w.receiver.Receipts())), "[deploy_token]")
}
