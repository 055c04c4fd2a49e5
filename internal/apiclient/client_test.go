package apiclient

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	base, _ := url.Parse(server.URL)
	return &Client{Base: base, Tokens: Given{secret.Text("hunter2")}, Authorise: func(h http.Header, token string) { h.Set("Authorization", token) }}
}

func quote(answer Answer) error {
	return StatusError(answer.Status, answer.Header, string(answer.Body))
}

func TestOnlyReadsAreRepeatedAndNoErrorHoldsTheToken(t *testing.T) {
	for idempotent, want := range map[bool]int64{true: 3, false: 1} {
		var requests atomic.Int64
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			http.Error(w, "bad\x1b[2J\ntoken "+r.Header.Get("Authorization"), http.StatusBadGateway)
		})
		err := client.Do(t.Context(), Request{Method: http.MethodPost, Idempotent: idempotent, Read: quote})
		if requests.Load() != want || err.Error() != "bad [2J token [secret]" {
			t.Errorf("%d requests, error %q", requests.Load(), err)
		}
	}
}

func TestHugeAnswerIsRefused(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxAnswerBytes+1)) })
	if err := client.Do(t.Context(), Request{Method: http.MethodGet, Read: quote}); !strings.Contains(fmt.Sprint(err), "larger than 32 MiB") {
		t.Fatal(err)
	}
}

func TestDownloadSendsNoTokenAndHidesItsAddress(t *testing.T) {
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token was sent")
		}
		panic(http.ErrAbortHandler)
	})
	address := client.Base.String() + "/file?signature=hunter3"
	ignore := func(io.Reader) error { return nil }
	if err := client.Download(t.Context(), address, ignore); err == nil || strings.Contains(err.Error(), "hunter3") {
		t.Errorf("error = %v", err)
	}
	client.Base = &url.URL{Host: "shop.example.com"}
	if err := client.Download(t.Context(), address, ignore); !strings.Contains(fmt.Sprint(err), "points at this machine") {
		t.Errorf("error = %v", err)
	}
}

func TestRetryAfterForms(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"2": 2 * time.Second, "1.5": 1500 * time.Millisecond, "1e30": time.Minute, "-1": 0, "NaN": 0, "soon": 0,
		time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Minute, "Sat, 01 Jan 2000 00:00:00 GMT": 0,
	} {
		if got := RetryAfter(http.Header{"Retry-After": {value}}, time.Minute); got != want {
			t.Errorf("%q = %s, want %s", value, got, want)
		}
	}
}

func TestOnlyTheLastAttemptsRefusalIsReported(t *testing.T) {
	for lastAnswers, want := range map[bool]int{true: http.StatusNotFound, false: 0} {
		var requests atomic.Int64
		client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			switch {
			case requests.Add(1) == 1:
				w.WriteHeader(http.StatusTooManyRequests)
			case lastAnswers:
				w.WriteHeader(http.StatusNotFound)
			default:
				panic(http.ErrAbortHandler)
			}
		})
		err := client.Do(t.Context(), Request{Method: http.MethodPost, Read: func(answer Answer) error {
			failure := answer.Failure("")
			failure.Refusal.Status = answer.Status
			return failure
		}})
		if got := provider.Refused(err).Status; err == nil || got != want {
			t.Errorf("refused with %d, want %d: %v", got, want, err)
		}
	}
}
