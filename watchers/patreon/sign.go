package patreon

import (
	"crypto/fips140"
	"crypto/hmac"
	"crypto/md5"
	"encoding/hex"
	"errors"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// Sign covers the body alone; not even the trigger is signed.
func (s *source) Sign(message provider.Message, signing provider.Signing) (provider.Message, error) {
	// hmac.New would panic.
	if fips140.Enforced() {
		return message, errors.New("GODEBUG=fips140=only forbids the HMAC-MD5 that Patreon signs with")
	}
	mac := hmac.New(md5.New, []byte(signing.Key))
	mac.Write(message.Body)
	message.Header["X-Patreon-Signature"] = hex.EncodeToString(mac.Sum(nil))
	// Some receivers compare both exactly.
	message.Header["User-Agent"] = "Patreon HTTP Robot"
	message.Header["Content-Type"] = "application/json"
	return message, nil
}
