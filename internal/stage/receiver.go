package stage

import (
	"bytes"
	"net/http"
	"slices"
	"sync"

	"github.com/hookmedic/hookmedic/internal/loopback"
)

// Handler is an app's code for one provider's webhooks. It returns what it takes from a request,
// and its status: zero for 200, and 401 if the request is forged. The body is valid only until it
// returns. It may set headers of the answer.
type Handler[Receipt any] func(answer, header http.Header, body []byte) ([]Receipt, int)

// Receiver is an app's webhook endpoint, which knows nothing of hookmedic.
type Receiver[Receipt any] struct {
	*loopback.Server
	handle Handler[Receipt]

	mu       sync.Mutex
	answer   func(*http.Request) int
	receipts []Receipt
	forged   int
}

// StartReceiver serves a receiver.
func StartReceiver[Receipt any](handle Handler[Receipt]) *Receiver[Receipt] {
	r := &Receiver[Receipt]{handle: handle}
	r.Server = loopback.Serve(r)
	return r
}

// Recovered reports whether a request came from hookmedic rather than from the provider.
func Recovered(header http.Header) bool { return header.Get("X-Hookmedic-Origin") != "" }

// Answer lets choose pick the status of each request, probes too. Zero, or a nil choose, is the
// receiver's own answer.
func (r *Receiver[Receipt]) Answer(choose func(*http.Request) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = choose
}

// Fail answers every request with a status. Zero ends that.
func (r *Receiver[Receipt]) Fail(status int) { r.Answer(func(*http.Request) int { return status }) }

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (r *Receiver[Receipt]) ServeHTTP(w http.ResponseWriter, request *http.Request) {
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
	receipts, status := r.handle(w.Header(), request.Header, buffer.Bytes())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.receipts = append(r.receipts, receipts...)
	if status == http.StatusUnauthorized {
		r.forged++
	}
	if status != 0 {
		w.WriteHeader(status)
	}
}

// Receipts returns what was accepted so far, in the order of arrival.
func (r *Receiver[Receipt]) Receipts() []Receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.receipts)
}

// Forged counts the requests that failed verification.
func (r *Receiver[Receipt]) Forged() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.forged
}
