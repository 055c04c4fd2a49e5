package fake

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/stage"
)

const userAgent = "Patreon HTTP Robot"

// Receipt is one delivery that a receiver accepted.
type Receipt struct {
	Trigger, ID string
	Recovered   bool
	// Header and Body are nil unless the receiver keeps them.
	Header http.Header
	Body   []byte
}

// Receiver is an app that holds one secret, and is as strict about headers as real ones are.
type Receiver struct {
	*stage.Receiver[Receipt]
	secret atomic.Value
}

// StartReceiver serves a receiver that refuses everything until it has a secret.
func StartReceiver(keepBodies bool) *Receiver {
	r := &Receiver{}
	r.Receiver = stage.StartReceiver(func(_, header http.Header, body []byte) ([]Receipt, int) {
		secret, _ := r.secret.Load().(string)
		if secret == "" || header.Get("X-Patreon-Signature") != signature(secret, body) {
			return nil, http.StatusUnauthorized
		}
		if header.Get("User-Agent") != userAgent || header.Get("Content-Type") != "application/json" {
			return nil, http.StatusBadRequest
		}
		receipt := Receipt{Trigger: header.Get("X-Patreon-Event"), ID: strings.Clone(gjson.GetBytes(body, "data.id").Str), Recovered: stage.Recovered(header)}
		if keepBodies {
			receipt.Header, receipt.Body = header.Clone(), bytes.Clone(body)
		}
		return []Receipt{receipt}, 0
	})
	return r
}

// InstallSecret replaces the receiver's secret.
func (r *Receiver) InstallSecret(secret string) { r.secret.Store(secret) }
