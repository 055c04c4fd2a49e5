package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/watchers/all"
)

// trial is one provider's stage behind a proxy, after a first check has found its hook healthy.
type trial struct {
	*room
	provider stage.Provider
	stage    stage.Stage
	proxy    *stage.Proxy
	acts     []string
}

// conform runs a case on every provider. Each run also checks that no secret shows in the output,
// the alerts or the database file.
func conform(t *testing.T, run func(*trial)) {
	t.Parallel()
	for _, p := range all.Providers {
		t.Run(p.Name, func(t *testing.T) {
			c := &trial{room: newRoom(t), provider: p, stage: p.Start(time.Now)}
			c.proxy, c.secrets = stage.StartProxy(c.stage.API()), c.stage.Secrets
			t.Cleanup(c.stage.Close)
			t.Cleanup(c.proxy.Close)
			if store.IsPostgres(c.database) {
				c.env = []string{"HOOKMEDIC_KEY=a key for tests and nothing else"}
			}
			c.declare(fmt.Sprintf("{name: acme, provider: %s, api_url: %q, %s}", p.Name, c.proxy.URL, c.stage.Source()))
			c.wantState(c.run(0, "check", "--json"), "ok")
			run(c)
			c.wantNoSecretOnDisk()
		})
	}
}

// nextSecond separates events from observations, as some providers date them only to the second.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func (c *trial) act(count int) {
	nextSecond()
	for range count {
		c.acts = append(c.acts, c.stage.Act())
	}
}

func (c *trial) wantState(p *process, state string) gjson.Result {
	c.Helper()
	report := gjson.Get(p.stdout.String(), "sources.0")
	if got := report.Get("hooks.0.state").Str; got != state {
		c.Fatalf("state = %q, want %q: %s", got, state, &p.stdout)
	}
	return report
}

func (c *trial) wantHooks(live, healthy int) {
	c.Helper()
	if gotLive, gotHealthy := c.stage.Hooks(); gotLive != live || gotHealthy != healthy {
		c.Fatalf("%d hooks, %d of them healthy; want %d and %d", gotLive, gotHealthy, live, healthy)
	}
}

func (c *trial) wantEachOnce() stage.Tally {
	c.Helper()
	tally := stage.Compare(c.acts, c.stage.Arrivals(), c.stage.Forged())
	if !tally.Match {
		c.Fatalf("%+v\n%s", tally, &c.start("gaps").exitsAnyhow().stdout)
	}
	return tally
}

func (c *trial) wantNoSecretOnDisk() {
	c.Helper()
	if store.IsPostgres(c.database) {
		return
	}
	for _, path := range []string{c.database, c.database + "-wal"} {
		content, _ := os.ReadFile(path) // There is no log after a clean exit.
		for _, secret := range c.secrets() {
			if strings.Contains(string(content), secret) {
				c.Fatalf("%s shows in %s", secret, filepath.Base(path))
			}
		}
	}
}

// lose removes the hook, lets a check notice, and makes things happen that nobody is told of.
func (c *trial) lose(count int) {
	c.Helper()
	c.stage.Remove()
	c.wantState(c.run(2, "check", "--json"), "missing")
	c.act(count)
}

func (c *trial) showSecret() string {
	c.Helper()
	show := c.start("secret", "show")
	if err := show.Wait(); err != nil {
		c.Fatalf("%v: %s", err, &show.stderr)
	}
	return strings.TrimSuffix(show.stdout.String(), "\n")
}

// mend repairs, and does what the operator is asked to do about a new secret. It ends with a new
// event, which must arrive from the provider itself and leave nothing open.
func (c *trial) mend() {
	c.Helper()
	repair := c.start("repair", "--json", "--wait", "30s").exitsAnyhow()
	if c.wantState(repair, "ok").Get("hooks.0.handover").Exists() {
		repair.exits(2)
		c.contains(c.alerts.String(), "hookmedic secret show --source acme")
		c.stage.InstallSecret(c.showSecret())
	} else {
		repair.exits(0)
	}
	c.wantEachOnce()
	c.act(1)
	c.run(0, "repair")
	c.wantHooks(1, 1)
	c.wantEachOnce()
	if open := gjson.Get(c.run(0, "status", "--json").stdout.String(), "incidents"); len(open.Array()) > 0 {
		c.Fatalf("still open: %s", open)
	}
}

func TestHealthyHookIsLeftAlone(t *testing.T) {
	conform(t, func(c *trial) {
		c.act(2)
		c.run(0, "repair")
		c.run(0, "gaps").says("There are no gaps.")
		if tally := c.wantEachOnce(); tally.Recovered > 0 || c.alerts.String() != "" {
			c.Fatalf("%+v, and alerts: %s", tally, &c.alerts)
		}
	})
}

func TestMissingHookIsRecreatedAndItsEventsRecovered(t *testing.T) {
	conform(t, func(c *trial) {
		c.lose(3)
		c.wantHooks(0, 0)
		c.mend()
		if tally := c.wantEachOnce(); tally.Recovered != 3 {
			c.Fatalf("%+v", tally)
		}
		c.contains(c.alerts.String(), "is gone from "+c.provider.Title, `"event_action":"resolve"`)
	})
}

func TestHookThatTheProviderGaveUpOnWaitsForTheReceiver(t *testing.T) {
	conform(t, func(c *trial) {
		c.stage.Fail(http.StatusServiceUnavailable)
		c.run(2, "check")
		c.act(5)
		c.run(2, "check")
		c.stage.GiveUp()
		c.run(2, "repair", "--wait", "0").says("waiting for the receiver")
		if _, healthy := c.stage.Hooks(); healthy > 0 {
			c.Fatal("repaired while the receiver was down")
		}
		c.act(3)
		c.stage.Fail(0)
		c.mend()
	})
}

func TestChangedHookIsChangedBack(t *testing.T) {
	conform(t, func(c *trial) {
		c.stage.Alter()
		c.wantState(c.run(2, "check", "--json"), "changed")
		c.mend()
	})
}

func TestHookOnASecondPageIsFound(t *testing.T) {
	conform(t, func(c *trial) {
		others := c.stage.Crowd()
		if report := c.wantState(c.run(0, "repair", "--json"), "ok"); len(report.Get("undeclared").Array()) != others {
			c.Fatalf("want %d undeclared hooks: %s", others, report)
		}
		c.wantHooks(1, 1)
	})
}

func TestThrottledRequestWaitsAndIsRepeated(t *testing.T) {
	conform(t, func(c *trial) {
		var refusedAt atomic.Pointer[time.Time]
		c.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
			if now := time.Now(); !isGrant(r) && refusedAt.CompareAndSwap(nil, &now) {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "Retry later", http.StatusTooManyRequests)
				return
			}
			if at := refusedAt.Load(); at != nil && time.Since(*at) < time.Second {
				c.Error("asked again before Retry-After had passed")
			}
			api.ServeHTTP(w, r)
		})
		c.wantState(c.run(0, "repair", "--json"), "ok")
		c.wantHooks(1, 1)
	})
}

func TestExpiredTokenIsReplaced(t *testing.T) {
	conform(t, func(c *trial) {
		for range 2 {
			c.stage.ExpireToken()
			c.wantState(c.run(0, "repair", "--json"), "ok")
		}
	})
}

func TestBrokenListingIsUnknownAndRepairsNothing(t *testing.T) {
	answer := func(status int, body string) stage.Interceptor {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	const page = "<html><body>Just a moment...</body></html>"
	faults := map[string]stage.Interceptor{
		"HTML 200": answer(200, page), "HTML 403": answer(403, page), "HTML 404": answer(404, page), "HTML 502": answer(502, page),
		"empty object": answer(200, "{}"), "null": answer(200, "null"), "no body": answer(200, ""),
		"cut": func(w http.ResponseWriter, r *http.Request, api http.Handler) {
			whole := httptest.NewRecorder()
			api.ServeHTTP(whole, r)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		},
	}
	conform(t, func(c *trial) {
		c.stage.Crowd()
		var requests transcript
		c.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
			if !isGrant(r) {
				fmt.Fprintln(&requests, fingerprint(r))
			}
			api.ServeHTTP(w, r)
		})
		c.run(0, "repair", "--dry-run")
		made := strings.Fields(requests.String())
		// The last page, which has our hook.
		lastPage := made[len(made)-1]
		for _, request := range made {
			if path, _, _ := strings.Cut(request, "?"); strings.HasSuffix(path, "hooks") {
				lastPage = request
			}
		}
		for name, fault := range faults {
			c.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
				if fingerprint(r) == lastPage {
					fault(w, r, api)
				} else {
					api.ServeHTTP(w, r)
				}
			})
			c.Log(name)
			c.wantState(c.run(1, "repair", "--json"), "unknown")
		}
		c.contains(c.alerts.String(), "Cannot check the hooks of acme")
		c.proxy.Intercept(nil)
		c.run(0, "repair")
		c.run(0, "gaps").says("There are no gaps.")
		c.wantHooks(1, 1)
	})
}

func isGrant(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "token") }

// fingerprint is the same for a request and its repeats.
func fingerprint(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return fmt.Sprintf("%s?%s#%x", r.URL.EscapedPath(), r.URL.RawQuery, sha256.Sum256(body))
}

func TestRepairingTwiceAtOnceMakesOneHookAndSendsNothingTwice(t *testing.T) {
	conform(t, func(c *trial) {
		c.lose(3)
		first, second := c.start("repair"), c.start("repair")
		first.exitsAnyhow()
		second.exitsAnyhow()
		c.mend()
	})
}

func TestKillBetweenRepairAndBackfillLosesNothing(t *testing.T) {
	// The answer that is held back until the kill is that of the create, or the one after it.
	for name, skip := range map[string]int64{"answer lost": 0, "answer received": 1, "repair recorded": 2} {
		t.Run(name, func(t *testing.T) {
			conform(t, func(c *trial) {
				c.lose(3)
				var since atomic.Int64
				killed := make(chan struct{})
				c.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
					answer := httptest.NewRecorder()
					api.ServeHTTP(answer, r)
					if live, _ := c.stage.Hooks(); live > 0 && since.Add(1) > skip {
						<-killed
					}
					maps.Copy(w.Header(), answer.Header())
					w.WriteHeader(answer.Code)
					_, _ = answer.Body.WriteTo(w)
				})
				first := c.start("repair")
				c.eventually("it got there", func() bool { return since.Load() > skip })
				_ = first.Process.Kill()
				_ = first.Wait()
				close(killed)
				// With the answer, a secret may have been lost that only the operator can replace.
				if c.start("repair", "--wait", "30s").exitsAnyhow(); strings.Contains(c.alerts.String(), "replace the hook: hookmedic repair --force") {
					c.run(0, "repair", "--force")
				}
				c.mend()
			})
		})
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	for _, p := range all.Providers {
		t.Run(p.Name, func(t *testing.T) {
			newRoom(t).run(0, "demo", "--provider", p.Name).says("PagerDuty trigger", "PagerDuty resolve", "Slack Resolved", "receiver 42", "Missing 0 Twice 0")
		})
	}
}
