package stage

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// The credentials that every Tokens starts with.
const (
	// Token is a personal access token. It lasts until Expire is called.
	Token        = "fake-personal-token"
	ClientID     = "fake-client-id"
	ClientSecret = "fake-client-secret"
	RefreshToken = "fake-refresh-token-0"
	// OAuthKeys is the config of a source that refreshes its tokens.
	OAuthKeys = "refresh_token: " + RefreshToken + ", client_id: " + ClientID + ", client_secret: " + ClientSecret
)

// Tokens is one user's tokens, and the OAuth endpoint that refreshes them.
type Tokens struct {
	Now  func() time.Time
	Life time.Duration
	// SingleUse makes each refresh replace the refresh token, and end the earlier access tokens.
	SingleUse bool

	mu        sync.Mutex
	refreshes int
	expiry    map[string]time.Time
	expired   bool
	issued    []string
}

func (t *Tokens) refreshToken() string {
	if !t.SingleUse {
		return RefreshToken
	}
	return fmt.Sprintf("fake-refresh-token-%d", t.refreshes)
}

// ServeHTTP is the token endpoint.
func (t *Tokens) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case r.PostFormValue("client_id") != ClientID || r.PostFormValue("client_secret") != ClientSecret:
		Reply(w, http.StatusUnauthorized, map[string]any{"error": "invalid_client"})
		return
	case r.PostFormValue("grant_type") != "refresh_token" || r.PostFormValue("refresh_token") != t.refreshToken():
		Reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	t.refreshes++
	access := fmt.Sprintf("fake-access-token-%d", t.refreshes)
	grant := map[string]any{"access_token": access, "token_type": "Bearer", "expires_in": int(t.Life.Seconds())}
	if t.SingleUse {
		grant["refresh_token"] = t.refreshToken()
	}
	if t.SingleUse || t.expiry == nil {
		t.expiry = map[string]time.Time{}
	}
	t.expiry[access], t.issued = t.Now().Add(t.Life), append(t.issued, access, t.refreshToken())
	Reply(w, http.StatusOK, grant)
}

// Valid reports whether an access token works now.
func (t *Tokens) Valid(token string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return token == Token && !t.expired || t.expiry[token].After(t.Now())
}

// Expire ends every access token.
func (t *Tokens) Expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expiry, t.expired = nil, true
}

// Refreshes counts the refreshes that succeeded.
func (t *Tokens) Refreshes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refreshes
}

// Secrets returns every credential so far.
func (t *Tokens) Secrets() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return append([]string{Token, ClientSecret, RefreshToken}, t.issued...)
}

// Meter is a rate limit over the last minute of real time. Refused requests count too.
type Meter struct {
	// PerMinute is the limit. Zero is none.
	PerMinute int

	mu     sync.Mutex
	recent []time.Time
	total  int
}

// Admit counts a request, and returns the whole seconds that it must wait, or 0 if it may pass.
func (m *Meter) Admit() (retryAfter int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.total++; m.PerMinute == 0 {
		return 0
	}
	now := time.Now()
	m.recent = append(slices.DeleteFunc(m.recent, func(at time.Time) bool { return now.Sub(at) >= time.Minute }), now)
	if over := len(m.recent) - m.PerMinute; over > 0 {
		return int(m.recent[over].Add(time.Minute).Sub(now).Seconds()) + 1
	}
	return 0
}

// Requests counts all requests so far.
func (m *Meter) Requests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

// Reply writes a JSON answer.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
