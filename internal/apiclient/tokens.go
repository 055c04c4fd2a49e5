package apiclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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

// OAuthClient is an app as a provider's token endpoint knows it.
type OAuthClient struct {
	TokenURL     string
	ClientID     string
	ClientSecret secret.Value
}

// request asks for a token. Params may name another grant than client credentials; refused is the
// format of the error for a refusal.
func (c OAuthClient) request(ctx context.Context, params url.Values, refused string) (*oauth2.Token, error) {
	clientSecret, err := c.ClientSecret.Reveal()
	if err != nil {
		return nil, err
	}
	redact := func(s string) string {
		return text.Cut(text.Line(secret.Redact(secret.Redact(s, clientSecret), params.Get("refresh_token"))), 200)
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, tokenClient), requestTimeout)
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL: c.TokenURL, ClientID: c.ClientID, ClientSecret: clientSecret, EndpointParams: params, AuthStyle: oauth2.AuthStyleInParams,
	}
	token, err := grant.Token(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		// A page from a CDN is no verdict on the credentials.
		verdict := status == http.StatusBadRequest || status == http.StatusUnauthorized || refusal.ErrorCode != ""
		if !verdict || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return nil, provider.Errorf(provider.Transient, "get an access token: HTTP %d", status)
		}
		return nil, provider.Errorf(provider.Unauthorised, refused, redact(fmt.Sprintf("HTTP %d %s", status, refusal.ErrorCode)))
	}
	if err != nil {
		return nil, provider.Errorf(provider.Transient, "get an access token: %s", redact(secret.WithoutURL(err).Error()))
	}
	return token, nil
}

// tokenClient names us to token endpoints, some of which refuse Go's own User-Agent.
var tokenClient = &http.Client{CheckRedirect: shared.CheckRedirect, Transport: named{shared.Transport}}

type named struct{ next http.RoundTripper }

func (n named) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", UserAgent)
	return n.next.RoundTrip(request)
}

// ClientCredentials mints tokens of our own with the OAuth client credentials grant.
type ClientCredentials struct {
	OAuthClient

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
	granted, err := c.request(ctx, nil, "the client credentials were refused (%s); check client_id and client_secret")
	if err != nil {
		return "", err
	}
	c.current = granted
	return granted.AccessToken, nil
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
