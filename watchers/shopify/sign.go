package shopify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// Sign covers the body alone; Shopify's signature has no time and no address in it.
func (s *source) Sign(message provider.Message, key, _ string, _ time.Time) (provider.Message, error) {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(message.Body)
	message.Header["X-Shopify-Hmac-Sha256"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return message, nil
}
