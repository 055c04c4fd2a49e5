package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/vault"
)

// Keyring is the secrets that a provider has issued for a hook.
type Keyring struct {
	// LiveID is the subscription that Current belongs to.
	LiveID  string `json:"live_id"`
	Current string `json:"current"`
	// Previous is the last one that the receiver is known to have had.
	Previous string `json:"previous"`
}

func (h *Hook) keyringName() string { return fmt.Sprintf("hook %d", h.ID) }

// Keyring is empty if no secret was issued.
func (h *Hook) Keyring(ctx context.Context, secrets *vault.Vault) (ring Keyring, err error) {
	stored, err := secrets.Load(ctx, h.keyringName())
	if stored == nil {
		return ring, err
	}
	return ring, json.Unmarshal(stored, &ring)
}

// SaveKeyring stores the hook's secrets, encrypted.
func (h *Hook) SaveKeyring(ctx context.Context, tx *store.Tx, secrets *vault.Vault, ring Keyring) error {
	encoded, err := json.Marshal(ring)
	if err != nil {
		return err
	}
	return secrets.SaveIn(ctx, tx, h.keyringName(), encoded)
}

// SigningKeys returns the secrets that the receiver may verify with, the likeliest first. An issued
// secret wins over the config's, once a delivery from the provider has shown that the receiver has it.
func (h *Hook) SigningKeys(ctx context.Context, db store.Reader, secrets *vault.Vault) ([]string, error) {
	configured, err := h.Secret.Reveal()
	if err != nil || !h.Source.Type.Policy.IssuesSecrets {
		return []string{configured}, err
	}
	ring, err := h.Keyring(ctx, secrets)
	if err != nil {
		return nil, err
	}
	var sub struct {
		LiveID       string     `db:"live_id"`
		StalledSince store.Time `db:"stalled_since"`
		Handover     string
		Handshake    bool
	}
	if _, err := db.Find(ctx, &sub, `SELECT live_id, stalled_since, handover, handshake FROM subscriptions WHERE hook_id = ? AND key = ?`,
		h.ID, h.Subscriptions[0].Key); err != nil {
		return nil, err
	}
	likely := []string{configured, ring.Current}
	switch {
	case sub.Handover != "" && sub.Handshake && sub.StalledSince.IsZero():
		likely = []string{ring.Current, ring.Previous, configured}
	case sub.Handover != "":
		likely = []string{ring.Previous, configured, ring.Current}
	case ring.Current != "" && ring.LiveID == sub.LiveID:
		likely = []string{ring.Current}
	}
	var keys []string
	for _, key := range likely {
		if key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, provider.Errorf(provider.Permanent, "the secret of this hook is unknown; put the one that the receiver verifies with in the config as secret")
	}
	return keys, nil
}
