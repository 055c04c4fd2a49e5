package apiclient

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/text"
)

// Tokens supplies access tokens.
type Tokens interface {
	Token(ctx context.Context) (string, error)
	// Renew is told of a rejected token, and reports whether Token may now return a better one.
	Renew(rejected string) bool
}

// Given is a token that someone else owns. It is read, and never refreshed: two parties that
// refresh one chain lock each other out.
type Given struct{ Value secret.Value }

// Token implements Tokens.
func (g Given) Token(context.Context) (string, error) { return g.Value.Reveal() }

// Renew implements Tokens. The owner may just have written a new token to the file.
func (g Given) Renew(rejected string) bool {
	current, err := g.Value.Reveal()
	return err == nil && current != rejected
}

// ClientCredentials mints tokens of our own with the OAuth client credentials grant.
type ClientCredentials struct {
	TokenURL     string
	ClientID     string
	ClientSecret secret.Value

	mu      sync.Mutex
	current *oauth2.Token
}

// Token implements Tokens.
func (c *ClientCredentials) Token(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.Valid() {
		return c.current.AccessToken, nil
	}
	clientSecret, err := c.ClientSecret.Reveal()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, shared), requestTimeout)
	defer cancel()
	grant := clientcredentials.Config{TokenURL: c.TokenURL, ClientID: c.ClientID, ClientSecret: clientSecret, AuthStyle: oauth2.AuthStyleInParams}
	c.current, err = grant.Token(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return "", provider.Errorf(provider.Transient, "get an access token: HTTP %d", status)
		}
		code := text.Cut(text.Line(secret.Redact(refusal.ErrorCode, clientSecret)), 80)
		return "", provider.Errorf(provider.Unauthorised, "the client credentials were refused (HTTP %d %s); check client_id and client_secret", status, code)
	}
	if err != nil {
		return "", provider.Errorf(provider.Transient, "get an access token: %s", secret.Redact(secret.WithoutURL(err).Error(), clientSecret))
	}
	return c.current.AccessToken, nil
}

// Renew implements Tokens.
func (c *ClientCredentials) Renew(rejected string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && c.current.AccessToken == rejected {
		c.current = nil
	}
	return true
}
