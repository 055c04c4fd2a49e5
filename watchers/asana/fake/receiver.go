package fake

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/stage"
)

// Policy is what a receiver does with a handshake once it has a secret.
type Policy int

// The policies of receivers in the wild.
const (
	// Overwrite takes the new secret.
	Overwrite Policy = iota
	// Refuse fails the handshake until its secret is cleared.
	Refuse
	// Ignore echoes the new secret, and goes on verifying with the old one.
	Ignore
)

// Receipt is one event that a Receiver verified and accepted.
type Receipt struct {
	// Event is its JSON, and GID its resource's.
	Event, GID string
	// Batch numbers the request that carried it.
	Batch     int
	Recovered bool
}

// Receiver is an Asana app's webhook endpoint, with room for one secret.
type Receiver struct {
	*stage.Receiver[Receipt]
	policy Policy

	mu                  sync.Mutex
	secret              string
	batches, handshakes int
}

// StartReceiver serves a receiver that has no secret yet.
func StartReceiver(policy Policy) *Receiver {
	r := &Receiver{policy: policy}
	r.Receiver = stage.StartReceiver(r.handle)
	return r
}

// InstallSecret is the operator setting the secret, or clearing it with "".
func (r *Receiver) InstallSecret(secret string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secret = secret
}

// Handshakes counts the requests that had X-Hook-Secret.
func (r *Receiver) Handshakes() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handshakes
}

func signature(secret string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func (r *Receiver) handle(answer, header http.Header, body []byte) ([]Receipt, int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offered := header.Get("X-Hook-Secret"); offered != "" {
		if r.handshakes++; r.secret != "" && r.policy == Refuse {
			return nil, http.StatusForbidden
		}
		if r.secret == "" || r.policy == Overwrite {
			r.secret = offered
		}
		answer.Set("X-Hook-Secret", offered)
		return nil, http.StatusNoContent
	}
	// Like Asana's Node sample, it verifies the JSON as written out again, not the bytes that came.
	var rewritten bytes.Buffer
	if header.Get("Content-Type") != "application/json" || json.Compact(&rewritten, body) != nil || bytes.Contains(body, []byte(`\u003`)) ||
		!hmac.Equal([]byte(header.Get("X-Hook-Signature")), []byte(signature(r.secret, rewritten.Bytes()))) {
		return nil, http.StatusUnauthorized
	}
	r.batches++
	var receipts []Receipt
	for _, event := range gjson.GetBytes(body, "events").Array() {
		receipts = append(receipts, Receipt{Event: event.Raw, GID: event.Get("resource.gid").Str, Batch: r.batches, Recovered: stage.Recovered(header)})
	}
	return receipts, 0
}
