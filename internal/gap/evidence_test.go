package gap

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "github.com/hookmedic/hookmedic/internal/seeded"
	"github.com/hookmedic/hookmedic/internal/store"
)

// The model plays a provider that retries every minute, and checks the evidence against what it did.
func TestMissedAgreesWithAProviderThatRetries(t *testing.T) {
	const retryMinutes = 8
	at := func(minute int) time.Time { return time.Unix(1_800_000_000+60*int64(minute), 0) }
	rapid.Check(t, func(t *rapid.T) {
		span := func(kind Kind) Span {
			since := rapid.IntRange(0, 30).Draw(t, "since")
			return Span{Kind: kind, Since: store.At(at(since)), Until: store.At(at(since + rapid.IntRange(1, 20).Draw(t, "length")))}
		}
		down, dead := span(Down), span(Dead)
		down.Confirmed = rapid.Bool().Draw(t, "confirmed")
		evidence := Evidence{down, dead}
		for event := range 50 {
			arrived := false
			for minute := event; minute < event+retryMinutes && !dead.Window().Contains(at(minute)); minute++ {
				arrived = arrived || !down.Window().Contains(at(minute))
			}
			knowable := down.Confirmed || dead.Window().Contains(at(event))
			if missed := evidence.Missed(at(event), at(event), retryMinutes*time.Minute); missed != (!arrived && knowable) {
				t.Fatalf("event at minute %d: missed = %v, arrived = %v", event, missed, arrived)
			}
		}
	})
}
