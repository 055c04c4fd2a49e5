package asana

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/internal/window"
)

// head is where a journal stands, and which times it covers.
type head struct {
	// Sync is the next token. While it is set, the last run is still going.
	Sync string `json:"sync"`
	Runs []run  `json:"runs"`
	// Vouched is set if the hooks were healthy when the first token was taken. From this time on,
	// an event that the journal lacks had already been delivered by Asana.
	Vouched time.Time `json:"vouched"`
	// Obstacle says why the stream is not being read, if it is not.
	Obstacle string `json:"obstacle"`
	// Stamp never goes back, whatever the clocks do. It and Pages make the key of the latest page.
	Stamp time.Time `json:"stamp"`
	Pages int64     `json:"pages"`
}

// run is an unbroken chain of sync tokens, from the taking of the first to the last read.
type run struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Ended says why it broke off.
	Ended string `json:"ended,omitempty"`
}

// hole is a span whose events the journal may lack. Its Until is zero if no run has followed it.
type hole struct {
	window.Window
	why string
}

func (h *head) current() *run { return &h.Runs[len(h.Runs)-1] }

// begin starts a run. Its pages sort after those of every earlier one.
func (h *head) begin(sync string, at time.Time) {
	h.end("Asana's sync token had expired")
	h.Stamp = window.Later(h.Stamp.Add(time.Microsecond), at)
	h.Sync, h.Runs = sync, append(h.Runs, run{Since: h.Stamp, Until: h.Stamp})
}

// end gives up the token, if there is one.
func (h *head) end(why string) {
	if h.Sync == "" {
		return
	}
	h.Sync, h.current().Ended = "", why
	// A run that was never read covers nothing, and would only split a hole in two.
	if last := h.current(); len(h.Runs) > 1 && last.Until.Equal(last.Since) && h.Stamp.Equal(last.Since) {
		h.Runs = h.Runs[:len(h.Runs)-1]
	}
}

// clip gives up all claim to what is older than since.
func (h *head) clip(since time.Time) {
	if len(h.Runs) == 0 || !h.Runs[0].Since.Before(since) {
		return
	}
	h.Vouched = time.Time{}
	for len(h.Runs) > 1 && h.Runs[0].Until.Before(since) {
		h.Runs = h.Runs[1:]
	}
	h.Runs[0].Since = window.Later(h.Runs[0].Since, since)
}

// holes returns those that reach into a want's window, oldest first.
func (h *head) holes(want provider.Want) []hole {
	next := hole{why: cmp.Or(h.Obstacle, "there is no journal")}
	var holes []hole
	for i, r := range h.Runs {
		if next.Until = r.Since; i == 0 {
			next.why = "the journal begins at " + text.Time(r.Since)
			if !want.Typed && !h.Vouched.IsZero() && !want.Window.Since.Before(h.Vouched) {
				next.Since = next.Until
			}
		}
		holes = append(holes, next)
		// Events from just before its last read may not have reached the stream by then.
		next = hole{Window: window.Window{Since: window.Later(r.Since, r.Until.Add(-eventLag))}, why: r.Ended}
	}
	if h.Sync == "" {
		holes = append(holes, next)
	}
	return slices.DeleteFunc(holes, func(o hole) bool { return overlap(o.Window, want.Window).Empty() })
}

func overlap(a, b window.Window) window.Window {
	shared := window.Window{Since: window.Later(a.Since, b.Since), Until: cmp.Or(a.Until, b.Until)}
	if !b.Until.IsZero() {
		shared.Until = window.Earlier(shared.Until, b.Until)
	}
	return shared
}
