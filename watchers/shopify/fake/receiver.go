package fake

import (
	"bytes"
	"crypto/hmac"
	"net/http"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/loopback"
)

// Receipt is a webhook that a Receiver verified and accepted.
type Receipt struct {
	Topic   string
	OrderID uint64
	// Recovered is set if it came from hookmedic rather than from the shop.
	Recovered bool
	// Header and Body are nil if the receiver is not keeping them.
	Header http.Header
	Body   []byte
}

// Receiver is an app's webhook endpoint, which knows nothing of hookmedic.
type Receiver struct {
	*loopback.Server
	keep bool

	mu       sync.Mutex
	answer   func(*http.Request) int
	receipts []Receipt
	forged   int
}

// StartReceiver serves a receiver. If keep is set, it keeps each request's header and body.
func StartReceiver(keep bool) *Receiver {
	r := &Receiver{keep: keep}
	r.Server = loopback.Serve(r)
	return r
}

// Answer lets choose pick the status of each request, probes too. Zero, or a nil choose, is the
// receiver's own answer.
func (r *Receiver) Answer(choose func(*http.Request) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = choose
}

// Fail answers every request with a status. Zero ends that.
func (r *Receiver) Fail(status int) { r.Answer(func(*http.Request) int { return status }) }

var (
	requiredHeaders = []string{"X-Shopify-Topic", "X-Shopify-Shop-Domain", "X-Shopify-API-Version", "X-Shopify-Webhook-Id"}
	buffers         = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	choose := r.answer
	r.mu.Unlock()
	if choose != nil {
		if status := choose(request); status != 0 {
			w.WriteHeader(status)
			return
		}
	}
	if request.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(request.Body); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	body, header := buffer.Bytes(), request.Header
	genuine := hmac.Equal([]byte(header.Get("X-Shopify-Hmac-Sha256")), []byte(signature(body))) &&
		!slices.ContainsFunc(requiredHeaders, func(name string) bool { return header.Get(name) == "" })
	receipt := Receipt{Topic: header.Get("X-Shopify-Topic"), OrderID: gjson.GetBytes(body, "id").Uint(), Recovered: header.Get("X-Hookmedic-Origin") != ""}
	if r.keep {
		receipt.Header, receipt.Body = header, bytes.Clone(body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !genuine {
		r.forged++
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.receipts = append(r.receipts, receipt)
}

// Receipts returns what was accepted so far, in the order of arrival.
func (r *Receiver) Receipts() []Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.receipts)
}

// Forged counts the requests that failed verification.
func (r *Receiver) Forged() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.forged
}
