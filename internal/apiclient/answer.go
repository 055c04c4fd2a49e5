package apiclient

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	gojson "github.com/goccy/go-json"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// OK reports whether the status is 2xx.
func (a Answer) OK() bool { return a.Status/100 == 2 }

// IsJSON tells the API's own answers from those of a proxy or a CDN in front of it. A 404 that is
// not JSON says nothing about what exists.
func (a Answer) IsJSON() bool { return json.Valid(a.Body) }

// Decode reads a JSON body. Its error quotes nothing, as a body may hold secrets and personal data.
// Callers must still check that the keys they rely on were there: {} decodes into anything.
func (a Answer) Decode(into any) error {
	if gojson.Unmarshal(a.Body, into) != nil {
		return provider.Errorf(provider.Transient, "the answer (HTTP %d) is cut short, or is not the API's JSON", a.Status)
	}
	return nil
}

// Failure classes an unsuccessful answer. Explanation is what the provider's error body says.
func (a Answer) Failure(explanation string) *provider.Error {
	failure := StatusError(a.Status, a.Header, fmt.Sprintf("HTTP %d", a.Status))
	switch {
	case !a.IsJSON() && failure.Class == provider.Permanent:
		failure.Class, failure.Message = provider.Transient, failure.Message+", and the answer is not the API's JSON"
	case explanation != "":
		failure.Message += ": " + explanation
	}
	return failure
}

// StatusError classes an unsuccessful response by its status alone.
func StatusError(status int, header http.Header, message string) *provider.Error {
	class := provider.Permanent
	switch {
	case status == http.StatusUnauthorized:
		class = provider.Unauthorised
	case status == http.StatusTooManyRequests:
		class = provider.Throttled
	case status == http.StatusRequestTimeout || status >= http.StatusInternalServerError:
		class = provider.Transient
	}
	return &provider.Error{Class: class, Message: message, RetryAfter: RetryAfter(header, 10*time.Minute)}
}
