package watchers

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/hookmedic/hookmedic/internal/provider"
	_ "github.com/hookmedic/hookmedic/internal/seeded"
)

var subscriptions = rapid.Custom(func(t *rapid.T) provider.Subscription {
	key := rapid.SampledFrom([]string{"create", "update"}).Draw(t, "key")
	return provider.Subscription{
		Key: key, Events: []string{key}, URL: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "url"),
		Options: map[string]string{"filter": rapid.SampledFrom([]string{"", "x"}).Draw(t, "filter")},
	}
})

func TestRepairingADiffEmptiesItAndTouchesOnlyOurOwn(t *testing.T) {
	identity := func(s provider.Subscription) string { return fmt.Sprint(s) }
	rapid.Check(t, func(t *rapid.T) {
		var live []provider.Live
		for i, sub := range rapid.SliceOfNDistinct(subscriptions, 0, 6, identity).Draw(t, "live") {
			live = append(live, provider.Live{Subscription: sub, ID: fmt.Sprint(i)})
		}
		var declared []provider.Declared
		for _, sub := range rapid.SliceOfNDistinct(subscriptions, 1, 4, identity).Draw(t, "declared") {
			declared = append(declared, provider.Declared{Subscription: sub, KnownID: fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "known id"))})
		}

		matches, others := Diff(declared, live)
		repaired, used := others, map[string]bool{}
		for i, match := range matches {
			id := fmt.Sprint("new", i)
			if match.Live != nil {
				id = match.Live.ID
				if used[id] || match.Live.Key != declared[i].Key || match.Live.URL != declared[i].URL && id != declared[i].KnownID {
					t.Fatalf("%+v took %+v", declared[i], *match.Live)
				}
				used[id] = true
			}
			repaired = append(repaired, provider.Live{Subscription: declared[i].Subscription, ID: id})
		}
		if len(used)+len(others) != len(live) {
			t.Fatalf("%d matched and %d others, of %d", len(used), len(others), len(live))
		}
		seen := map[string]bool{}
		for _, l := range repaired {
			if seen[identity(l.Subscription)] {
				t.Fatalf("the repair makes a twin of %+v", l)
			}
			seen[identity(l.Subscription)] = true
		}
		again, _ := Diff(declared, rapid.Permutation(repaired).Draw(t, "listing order"))
		for i, match := range again {
			if match.Drift != None {
				t.Fatalf("%+v is still %s", declared[i], match.Drift)
			}
		}
	})
}
