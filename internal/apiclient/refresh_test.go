package apiclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/lease"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
	"github.com/hookmedic/hookmedic/internal/vault"
)

// chain is an API whose refresh tokens work once, and the database that its clients share.
type chain struct {
	*testing.T
	clock    storetest.Clock
	tokens   *stage.Tokens
	base     *url.URL
	database string
	// diskFull fails each save while it is set.
	diskFull atomic.Bool
}

func newChain(t *testing.T) *chain {
	t.Parallel()
	c := &chain{T: t, database: storetest.Location(t)}
	c.tokens = &stage.Tokens{Now: c.clock.Now, Life: time.Hour, SingleUse: true}
	routes := http.NewServeMux()
	routes.Handle("/token", c.tokens)
	routes.HandleFunc("/allowed", func(w http.ResponseWriter, r *http.Request) {
		if !c.tokens.Valid(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	routes.HandleFunc("/never", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	c.base, _ = url.Parse(server.URL)
	return c
}

type faultySecrets struct {
	provider.Secrets
	full *atomic.Bool
}

func (s faultySecrets) Save(ctx context.Context, name string, value []byte) error {
	if s.full.Load() {
		return errors.New("the disk is full")
	}
	return s.Secrets.Save(ctx, name, value)
}

// process returns the client of a newly started hookmedic.
func (c *chain) process() *Client {
	db := storetest.Open(c.T, c.database)
	leases, err := lease.NewHolder(db)
	c.ok(err)
	c.Cleanup(func() { _ = leases.Close() })
	host := &provider.Host{Now: c.clock.Now, Secrets: faultySecrets{&vault.Vault{DB: db, Leases: leases, Key: secret.Text("a key for these tests")}, &c.diskFull}}
	client, err := Credentials{RefreshToken: secret.Text(stage.RefreshToken), ClientID: stage.ClientID, ClientSecret: secret.Text(stage.ClientSecret)}.
		Client(provider.Setup{APIURL: c.base, Host: host}, API{TokenPath: "/token", RateLimit: 1e6})
	c.ok(err)
	return client
}

func (c *chain) call(client *Client, path string) error {
	return client.Do(c.Context(), Request{Method: http.MethodGet, Path: path, Read: func(answer Answer) error {
		if !answer.OK() {
			return answer.Failure("")
		}
		return nil
	}})
}

func (c *chain) ok(err error) {
	c.Helper()
	if err != nil {
		c.Error(err)
	}
}

func (c *chain) wantRefreshes(want int) {
	c.Helper()
	if got := c.tokens.Refreshes(); got != want {
		c.Fatalf("%d refreshes, want %d", got, want)
	}
}

func TestProcessesShareOneSingleUseChain(t *testing.T) {
	c := newChain(t)
	clients := []*Client{c.process(), c.process(), c.process()}
	for round, expire := range []func(){func() {}, c.tokens.Expire, func() { c.clock.Advance(2 * time.Hour) }} {
		expire()
		var calling sync.WaitGroup
		for i := range 12 {
			calling.Go(func() { c.ok(c.call(clients[i%len(clients)], "/allowed")) })
		}
		calling.Wait()
		c.wantRefreshes(round + 1)
	}
	c.ok(c.call(c.process(), "/allowed"))
	c.wantRefreshes(3)
}

func TestRefreshTokenIsNotSpentWhileItsSuccessorCannotBeSaved(t *testing.T) {
	c := newChain(t)
	c.diskFull.Store(true)
	if err := c.call(c.process(), "/allowed"); !strings.Contains(fmt.Sprint(err), "the disk is full") {
		t.Fatal(err)
	}
	c.wantRefreshes(0)
	c.diskFull.Store(false)
	c.ok(c.call(c.process(), "/allowed"))
}

func TestRefusalThatNoTokenCuresDoesNotTurnTheChainOverAndOver(t *testing.T) {
	c := newChain(t)
	client := c.process()
	for range 20 {
		if class, _ := provider.Classify(c.call(client, "/never")); class != provider.Unauthorised {
			t.Fatalf("class = %v", class)
		}
	}
	c.wantRefreshes(1 + freeRenewals)
	c.ok(c.call(client, "/allowed"))
}

func TestChainThatSomeoneElseHasUsedSaysWhatToDo(t *testing.T) {
	c := newChain(t)
	c.ok(c.call(c.process(), "/allowed"))
	c.database = storetest.Location(t)
	err := fmt.Sprint(c.call(c.process(), "/allowed"))
	if !strings.Contains(err, "put a new refresh_token in the config") || strings.Contains(err, stage.RefreshToken) {
		t.Fatal(err)
	}
}
