package delivery

import (
	"net/http"
	"time"
)

const (
	// failuresToSuspend and refusalsToSuspend are the lengths of a "run".
	failuresToSuspend = 5
	refusalsToSuspend = 3
)

// pace decides how many requests a receiver gets at once. It starts at one, adds one for each
// round that goes well, and halves on a failure or a slow answer.
type pace struct {
	limit, ceiling float64
	// cutAt keeps one bad moment from halving the limit once for each request that it caught.
	cutAt time.Time
	// restUntil slows a receiver that is slow even with one request at a time.
	restUntil time.Time
}

func (p *pace) restart() { p.limit = 1 }

func (p *pace) allows(inFlight int, now time.Time) bool {
	return inFlight < int(p.limit) && !now.Before(p.restUntil)
}

// observe takes an answer. Live deliveries share the receiver and must meet the provider's
// deadline, so half of that is already too slow.
func (p *pace) observe(a answer, deadline time.Duration, now time.Time) {
	slow := a.took >= deadline/2
	switch {
	case a.succeeded() && !slow:
		p.limit = min(p.limit+1/p.limit, p.ceiling)
	case slow && p.limit < 2:
		p.limit, p.restUntil = 1, now.Add(min(a.took, deadline))
	case !now.Add(-a.took).Before(p.cutAt):
		p.limit, p.cutAt = max(p.limit/2, 1), now
	}
}

// failureRun counts failures since the last success. A delivery that the receiver read and
// failed on counts once, so one bad record cannot suspend the rest.
type failureRun struct {
	length int
	seen   map[int64]bool
	event  string
	// mixed is set once the failures cannot all be one handler's.
	mixed bool
}

func (r *failureRun) add(d *Delivery, a answer) (tooLong bool) {
	if r.seen == nil {
		r.seen, r.event = map[int64]bool{}, d.Event
	}
	if a.outage() || !r.seen[d.ID] {
		r.length++
	}
	r.seen[d.ID] = true
	r.mixed = r.mixed || d.Event != r.event || a.outage() || a.status == http.StatusTooManyRequests
	return r.length >= failuresToSuspend
}
