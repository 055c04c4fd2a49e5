package delivery

import (
	"bytes"
	"maps"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
)

var start = time.Unix(1_800_000_000, 0)

func afterFailure(policy provider.Policy, a answer, attempts int, now time.Time) (time.Time, bool) {
	d := &Delivery{Attempts: attempts, FirstTriedAt: store.At(start)}
	if a.rejection() {
		d.RejectedAt = d.FirstTriedAt
	}
	return nextAttempt(config.DefaultDelivery(), policy, d, a.retryAfter, now)
}

func TestScheduleRunsForSevenDays(t *testing.T) {
	want := []time.Duration{3 * time.Second, 18 * time.Second, 83 * time.Second, 4 * time.Minute, 10 * time.Minute, 30 * time.Minute, 2 * time.Hour, 12 * time.Hour, 12 * time.Hour}
	now := start
	for attempts := 1; ; attempts++ {
		next, again := afterFailure(provider.Policy{}, answer{status: 500}, attempts, now)
		if !again {
			break
		}
		if attempts <= len(want) && (next.Sub(now)-want[attempts-1]).Abs() > want[attempts-1]*15/100 {
			t.Errorf("wait %d = %s, want about %s", attempts, next.Sub(now), want[attempts-1])
		}
		now = next
	}
	if now.Sub(start) != 7*24*time.Hour {
		t.Errorf("the last attempt came after %s", now.Sub(start))
	}
}

func TestWhichAnswersAreFinal(t *testing.T) {
	patient := provider.Policy{RetriesRejections: true, RetrySpan: 4 * time.Hour}
	for status, retried := range map[int]bool{0: true, 500: true, 503: true, 408: true, 429: true, 401: true, 410: true, 400: false, 404: false, 302: false} {
		again := func(policy provider.Policy, after time.Duration) bool {
			_, again := afterFailure(policy, answer{status: status}, 1, start.Add(after))
			return again
		}
		if again(provider.Policy{}, 0) != retried || !again(patient, 3*time.Hour) || again(patient, 4*time.Hour) != retried {
			t.Errorf("status %d is handled wrongly", status)
		}
	}
}

func TestRetryAfterOnlyLengthensAWait(t *testing.T) {
	wait := func(attempts int) time.Duration {
		next, _ := afterFailure(provider.Policy{}, answer{status: 429, retryAfter: time.Minute}, attempts, start)
		return next.Sub(start)
	}
	if wait(1) != time.Minute || wait(5) < 8*time.Minute {
		t.Errorf("waits = %s and %s", wait(1), wait(5))
	}
}

func TestPaceGrowsAndBacksOff(t *testing.T) {
	const deadline = 4 * time.Second
	p, now := pace{limit: 1, ceiling: 16}, start
	observe := func(a answer) float64 {
		p.observe(a, deadline, now)
		return p.limit
	}
	for range 200 {
		observe(answer{status: 200})
	}
	if p.limit != 16 {
		t.Fatalf("limit = %v after 200 successes", p.limit)
	}
	if observe(answer{status: 200, took: deadline / 2}) != 8 || observe(answer{status: 500, took: time.Second}) != 8 {
		t.Fatalf("limit = %v after one bad moment, want 8", p.limit)
	}
	for range 3 {
		now = now.Add(time.Minute)
		observe(answer{status: 500})
	}
	if observe(answer{status: 200, took: 3 * time.Second}); p.limit != 1 || p.allows(0, now.Add(2*time.Second)) || !p.allows(0, now.Add(3*time.Second)) {
		t.Fatalf("a receiver that is slow alone gets no rest: %+v", p)
	}
}

func FuzzPacked(f *testing.F) {
	f.Add("X-Name", "value", []byte(`{"id":1}`))
	f.Add("", "\n", []byte{3, 8, 1, 200, 1})
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		message := provider.Message{Header: map[string]string{name: value}, Body: body}
		got, err := Pack(message).Unpack()
		if err != nil || !maps.Equal(got.Header, message.Header) || !bytes.Equal(got.Body, body) {
			t.Fatalf("got %+v, %v", got, err)
		}
		_, _ = Packed(s2.Encode(nil, body)).Unpack() // Damage must be an error, not a panic.
	})
}
