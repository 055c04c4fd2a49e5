package asana

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
)

// caller is whom Asana takes us for. It shows a hook only to the user and app that made it.
type caller struct {
	credential [sha256.Size]byte
	// user is empty if the token lacks the users:read scope.
	user     string
	identity string
}

// whoami costs a request only when the credential is new.
func (s *source) whoami(ctx context.Context) (*caller, error) {
	credential, err := s.credentials.RefreshToken.Or(s.credentials.Token).Reveal()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(credential))
	if known := s.caller.Load(); known != nil && known.credential == digest {
		return known, nil
	}
	me, err := one[reference](ctx, s.api, "/users/me", "name")
	if err != nil && !refused(err) {
		return nil, fmt.Errorf("find the token's user: %w", err)
	}
	found := &caller{credential: digest, user: me.GID, identity: "user " + cmp.Or(me.GID, "unknown")}
	refreshes := s.credentials.RefreshToken.IsSet()
	if refreshes {
		found.identity += ", app " + s.credentials.ClientID
	}
	// A personal token may be an app of its own, and a refresh token is one user's. An OAuth access
	// token, which is a JWT, says nothing: the user's app replaces it every hour.
	if refreshes && me.GID == "" || !refreshes && strings.Count(credential, ".") != 2 {
		found.identity += fmt.Sprintf(", token %x", digest[:4])
	}
	s.caller.Store(found)
	return found, nil
}
