package patreon

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// lentFor outlasts the retries of a delivery. A body that is older is checked by a whole look.
	lentFor = 8 * day
	// mostLent bounds the records that are remembered by name.
	mostLent = 200
	// trackingShare is the part of the rate limit that goes to asking what has changed.
	trackingShare = 0.1
	// Up to freeRequests are made whenever the engine asks, which at most is every few seconds.
	freeRequests = 2
	// quickestRequest keeps a high rate_limit from making one look follow on the heels of another.
	quickestRequest = 100 * time.Millisecond
)

// lend notes that a body was built from a record.
func (c *state) lend(id string, now instant) {
	if c.Lent == nil {
		c.Lent = map[string]instant{}
	}
	if c.Lent[id], c.TrackedAt = now, now; len(c.Lent) > mostLent {
		if c.forgetLent(now); len(c.Lent) > mostLent/2 {
			c.Lent, c.LentManyAt = nil, now
		}
	}
}

func (c *state) forgetLent(now instant) {
	maps.DeleteFunc(c.Lent, func(_ string, at instant) bool { return at.add(lentFor) < now })
}

// Changed answers only for the records that bodies were built from, as no other can be stale.
// Its times are those at which the changes were seen, so one that is seen late is still reported.
func (s *source) Changed(ctx context.Context, since time.Time) (map[string]time.Time, error) {
	for _, k := range kinds {
		if err := s.track(ctx, k, instantOf(since)); err != nil {
			return nil, err
		}
	}
	changed := map[string]time.Time{}
	for stored, err := range s.memory().Scan(ctx, changedKey(instantOf(since), ""), changedPrefix+lastKey) {
		if err != nil {
			return nil, err
		}
		digits, id, _ := strings.Cut(strings.TrimPrefix(stored.Key, changedPrefix), "/")
		at, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return nil, err
		}
		changed[id] = instant(at).time()
	}
	return changed, nil
}

// track reads the lent records again, one by one or in a listing, whichever takes fewer requests.
// Patreon cannot be asked what has changed, so the dearer that is, the less often it is done.
func (s *source) track(ctx context.Context, k *kind, since instant) error {
	current, err := s.stateOf(ctx, k)
	if err != nil || current.TrackedAt == 0 || !slices.ContainsFunc(s.declared, k.owns) {
		return err
	}
	now := s.now()
	current.forgetLent(now)
	listing := len(current.Lent) >= current.Pages || current.LentManyAt.add(lentFor) >= now || since.add(lentFor) < now
	requests := len(current.Lent)
	if listing {
		requests = current.Pages
	}
	each := time.Duration(float64(time.Minute) / trackingShare / float64(cmp.Or(s.credentials.RateLimit, defaultRateLimit)))
	if requests == 0 || requests > freeRequests && now < max(current.TrackedAt, current.EndedAt).add(time.Duration(requests)*max(each, quickestRequest)) {
		return nil
	}
	l := s.newLook(k, current, nil)
	if !listing {
		listing, err = l.spotCheck(ctx, slices.Sorted(maps.Keys(current.Lent)))
	}
	if listing {
		return l.all(ctx)
	}
	if err != nil {
		return err
	}
	return s.editState(ctx, k, func(current *state) { current.TrackedAt = s.now() })
}

// spotCheck reports whether a record seems to be gone, which only a listing can settle.
func (l *look) spotCheck(ctx context.Context, ids []string) (vanished bool, err error) {
	for _, id := range ids {
		known, err := l.recordOf(ctx, id)
		if err == nil && known.Version != 0 && !known.Gone {
			err = l.one(ctx, id)
		}
		if err != nil && !withheld(err) {
			return refusedWith(err) == http.StatusNotFound, err
		}
	}
	return false, nil
}
