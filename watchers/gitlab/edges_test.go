package gitlab_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/engine/enginetest"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers"
	"github.com/hookmedic/hookmedic/watchers/gitlab"
	"github.com/hookmedic/hookmedic/watchers/gitlab/fake"
)

// These are about how the engine follows a family, and a provider that never retries.

var wholeGroup = setting{source: `projects: "acme/**"`}

// declare restarts with one source for each pair of its keys and further hooks.
func (w *world) declare(top string, sources ...[2]string) {
	w.Helper()
	var lines []string
	for i, source := range sources {
		lines = append(lines, fmt.Sprintf("{name: s%d, provider: gitlab, api_url: %q, token: %s, rate_limit: 6000000, secret: %s, %s, hooks: [{url: %q, events: [push, issues]}, %s]}",
			i, w.proxy.URL, stage.Token, fake.Secret, source[0], w.receiver.URL, source[1]))
	}
	w.Start(gitlab.Type, top+"\nsources: ["+strings.Join(lines, ", ")+"]")
}

func (w *world) watched() (names string) {
	for _, source := range w.Catalog.Sources {
		names += source.Name + " "
	}
	return names
}

func TestDaemonGivesANewProjectItsHookAndItsFirstPushes(t *testing.T) {
	w := setup(t, wholeGroup)
	w.declare(`schedule: "@every 1s"`, [2]string{wholeGroup.source})
	w.Daemon()
	w.gitlab.AddProject("acme/team/new").Push("first", 1)
	w.Eventually("the push arrived", func() bool { return len(w.receiver.Receipts()) > 0 })
	enginetest.Equal(t, "arrivals", strings.Join(summaries(w.receiver.Receipts()), ", "), "push first")
	enginetest.Equal(t, "hooks", len(w.gitlab.Hooks()), 2)
}

func TestHookThatIsDeclaredLaterGetsNoHistory(t *testing.T) {
	w := setup(t, wholeGroup)
	joiner := w.gitlab.AddProject("acme/new")
	w.Pass(time.Minute)
	w.restart("")
	w.mend()
	joiner.Push("main", 1)
	w.mend()
	w.declare("", [2]string{wholeGroup.source, fmt.Sprintf("{url: %q, events: [push]}", w.receiver.URL+"/deploy")})
	w.mend()
	w.wantRecovered()
	enginetest.Contains(t, w.OpenProblems(), "repair --source s0/acme/new --since")
}

func TestFailedOrEmptyListingKeepsTheLastMembers(t *testing.T) {
	w := setup(t, wholeGroup)
	for status, body := range map[int]string{http.StatusOK: "[]", http.StatusForbidden: `{"message":"403 Forbidden"}`} {
		w.proxy.Intercept(func(out http.ResponseWriter, r *http.Request, api http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/projects") {
				api.ServeHTTP(out, r)
				return
			}
			out.WriteHeader(status)
			fmt.Fprint(out, body)
		})
		w.restart("")
		enginetest.Equal(t, "sources", w.watched(), "app/acme/app ")
		enginetest.Contains(t, fmt.Sprint(w.Catalog.Unlisted()), "app: list its members")
		enginetest.Contains(t, w.OpenProblems(), "Cannot list the members of app")
	}
	w.proxy.Intercept(nil)
	w.restart("")
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestProjectThatIsAlsoDeclaredByNameIsRecoveredOnce(t *testing.T) {
	w := setup(t, setting{})
	w.declare("", [2]string{wholeGroup.source}, [2]string{"project: acme/app"}, [2]string{`projects: "acme/*"`})
	enginetest.Equal(t, "sources", w.watched(), "s1 ")
}

func TestProblemsOfAProjectThatLeftItsGroupAreResolved(t *testing.T) {
	w := setup(t, wholeGroup)
	w.failing(func() { w.project.Push("main", 1) })
	w.wantState("failing")
	w.OK(w.Backfiller.ReportFailure(t.Context(), w.Catalog.Sources[0], errors.New("HTTP 404")))
	w.gitlab.AddProject("acme/other")
	w.project.Archived = true
	w.restart("")
	w.OK(w.Tidy(t.Context()))
	enginetest.Equal(t, "problems", w.OpenProblems(), "")
}

func TestRunOfFailuresIsOneGapThatDoesNotStayOpenForEver(t *testing.T) {
	w := setup(t, setting{Options: fake.Options{NeverDisables: true}})
	var pushes []string
	for minute := range 17 {
		branch := fmt.Sprint("b", minute)
		w.failing(func() { w.project.Push(branch, 1) })
		pushes = append(pushes, "push "+branch)
		if w.Repair(watchers.Options{Scheduled: true}); minute == 10 {
			enginetest.Equal(t, "status", w.Gap().Status, "open")
		}
		w.Pass(time.Minute)
	}
	w.wantRecovered(pushes[:16]...)
	w.Repair(watchers.Options{Scheduled: true})
	w.wantRecovered(pushes...)
	enginetest.Equal(t, "gaps", len(w.AllGaps()), 2)
}

func TestBackfillOfOneEventLeavesTheHooksOthers(t *testing.T) {
	w := setup(t, setting{})
	w.failing(func() {
		w.project.Push("main", 1)
		w.project.Open(fake.Issue, "", false)
	})
	w.Pass(time.Minute)
	events, err := engine.ResolveEvents(w.Catalog, []string{"Push_Events"})
	w.OK(err)
	w.Request(enginetest.Typed{Since: time.Hour, Events: events})
	w.OK(w.Drain(t.Context(), engine.Drain{Gaps: func(g *gap.Gap) bool { return g.Cause == gap.Requested }}))
	w.wantRecovered("push main")
}
