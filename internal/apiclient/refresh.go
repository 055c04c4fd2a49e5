package apiclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/wait"
)

const (
	expiryMargin = time.Minute
	// renewalSpacing keeps a 401 that no new token cures, such as a missing scope, from turning
	// the chain over at every request.
	renewalSpacing = 10 * time.Minute
	freeRenewals   = 3
	saveTries      = 5
)

// pair is one link of a refresh chain.
type pair struct {
	Access  string    `json:"access"`
	Refresh string    `json:"refresh"`
	Expiry  time.Time `json:"expiry"`
}

// refreshing keeps a chain of OAuth tokens in the store. Where a refresh token works only once, a
// pair that is lost locks the user out. So processes refresh under one lock, prove that they can
// write before they spend a token, and save the new pair before they use it.
type refreshing struct {
	OAuthClient
	given    Credentials
	host     *provider.Host
	renewals *rate.Limiter

	mu sync.Mutex
	// chain names the stored pair. It comes from the config's token, so a new one starts afresh.
	chain    string
	current  pair
	rejected string
	unsaved  bool
}

func newRefreshing(given Credentials, tokenURL string, host *provider.Host) *refreshing {
	return &refreshing{
		OAuthClient: OAuthClient{TokenURL: tokenURL, ClientID: given.ClientID, ClientSecret: given.ClientSecret},
		given:       given, host: host, renewals: rate.NewLimiter(rate.Every(renewalSpacing), freeRenewals),
	}
}

func (r *refreshing) usable() bool {
	expiring := !r.current.Expiry.IsZero() && r.current.Expiry.Sub(r.host.Now()) < expiryMargin
	return r.current.Access != "" && r.current.Access != r.rejected && !expiring
}

// Token implements Tokens.
func (r *refreshing) Token(ctx context.Context) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsaved {
		if err := r.save(ctx); err != nil {
			return "", err
		}
	}
	if r.usable() {
		return r.current.Access, nil
	}
	if err := r.load(ctx); err != nil || r.usable() {
		return r.current.Access, err
	}
	err := r.host.Secrets.Lock(ctx, r.chain, func(ctx context.Context) error {
		// Another process may have refreshed while this one waited.
		if err := r.load(ctx); err != nil || r.usable() {
			return err
		}
		return r.refresh(ctx)
	})
	return r.current.Access, err
}

func (r *refreshing) load(ctx context.Context) error {
	first, err := r.given.RefreshToken.Reveal()
	if err != nil {
		return err
	}
	r.chain = fmt.Sprintf("oauth %x", sha256.Sum256([]byte(r.ClientID+" "+first)))
	stored, err := r.host.Secrets.Load(ctx, r.chain)
	if err != nil {
		return err
	}
	if stored != nil {
		return json.Unmarshal(stored, &r.current)
	}
	r.current = pair{Refresh: first}
	r.current.Access, err = r.given.Token.Reveal()
	return err
}

func (r *refreshing) refresh(ctx context.Context) error {
	if err := r.save(ctx); err != nil {
		return err
	}
	// From here on a shutdown must wait: the provider tells the new pair once.
	ctx = context.WithoutCancel(ctx)
	params := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.current.Refresh}}
	if r.given.RedirectURI != "" {
		params.Set("redirect_uri", r.given.RedirectURI)
	}
	token, err := r.request(ctx, params,
		"the refresh token was refused (%s); check client_id and client_secret, or put a new refresh_token in the config that nothing else uses")
	if err != nil {
		return err
	}
	r.current = pair{Access: token.AccessToken, Refresh: cmp.Or(token.RefreshToken, r.current.Refresh)}
	if !token.Expiry.IsZero() {
		r.current.Expiry = r.host.Now().Add(time.Until(token.Expiry))
	}
	r.rejected, r.unsaved = "", true
	for tries := 1; ; tries++ {
		if err := r.save(ctx); err == nil || tries == saveTries {
			return err
		}
		_ = wait.For(ctx, wait.Backoff(tries, 250*time.Millisecond, time.Minute))
	}
}

func (r *refreshing) save(ctx context.Context) error {
	encoded, err := json.Marshal(r.current)
	if err == nil {
		err = r.host.Secrets.Save(ctx, r.chain, encoded)
	}
	if err != nil {
		return fmt.Errorf("save the OAuth tokens: %w", err)
	}
	r.unsaved = false
	return nil
}

// Renew implements Tokens.
func (r *refreshing) Renew(rejected string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.Access != rejected || r.rejected == rejected {
		return true
	}
	if !r.renewals.Allow() {
		// Read again at the next request, in case another process has a newer pair.
		r.current = pair{}
		return false
	}
	r.rejected = rejected
	return true
}
