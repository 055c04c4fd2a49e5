package hooklog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/goccy/go-json"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
)

const (
	// disablingRun is how many failures in a row make GitLab start to drop a hook's events.
	disablingRun = 4
	// settleTime is how long an event may take to show in the log.
	settleTime = time.Minute
)

// Attempt is one event as the log has it: all the entries that share a key.
type Attempt struct {
	// Entry is the first of them.
	Entry
	// Event is the name of the hook's flag.
	Event string
	At    time.Time
	// LastLogged is the time of the last of them.
	LastLogged time.Time
	Arrived    bool
	// Kept is set if one of them did not arrive, so that the copy has the request.
	Kept bool
	// Doubt says why it may not have been missed in the way that the log suggests.
	Doubt string
	tail  string
}

// Name is unique to the attempt. Before 17.4 there was no key, and a resend cannot be recognised.
func (e Entry) Name() string { return cmp.Or(e.Key, "entry "+strconv.FormatInt(e.ID, 10)) }

// Record is what the copies say about one declared hook, through all its re-creations.
type Record struct {
	// Attempts are oldest first, without our own tests.
	Attempts []*Attempt
	Claims   map[string]Claim
	TopID    int64

	copies []*state
	// runs are the spans of failures in a row that were enough to disable the hook.
	runs []window.Window
}

// Read returns the record from since on. EventOf names the event of a trigger.
func (l Logs) Read(ctx context.Context, role Role, knownID string, since time.Time, eventOf func(string) string) (*Record, error) {
	// States before rows, so that a copy in progress cannot vouch for rows that were not read.
	states, err := l.states(ctx)
	if err != nil {
		return nil, err
	}
	tests, err := l.tests(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{Logs: l, eventOf: eventOf, record: &Record{}, byName: map[string]*Attempt{}}
	hashed := Role{Events: role.Events, Variant: digest(role.Variant)}
	for _, copied := range states {
		if copied.ID != knownID && (!slices.Contains(copied.URLs, digestURL(role.URL)) || !hashed.Overlaps(Role{Events: copied.Events, Variant: copied.Variant})) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(tests), func(test Test) bool { return test.Hook != copied.ID })
		if err := r.read(ctx, copied, own, since); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(r.record.Attempts, func(a, b *Attempt) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) })
	r.record.Claims, err = l.claims(ctx, role, since)
	return r.record, err
}

type reader struct {
	Logs
	eventOf func(string) string
	record  *Record
	byName  map[string]*Attempt
}

func (r *reader) rows(ctx context.Context, hookID, from, to string, visit func(Entry) error) error {
	for stored, err := range r.Memory.Scan(ctx, rowPrefix+hookID+"/"+from, rowPrefix+hookID+"/"+to) {
		if err != nil {
			return err
		}
		var entry Entry
		if err := json.Unmarshal(stored.Value, &entry); err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) read(ctx context.Context, copied *state, tests []Test, since time.Time) error {
	record := r.record
	record.copies, record.TopID = append(record.copies, copied), max(record.TopID, copied.TopID)
	for _, test := range tests {
		if test.WhileDisabled && !test.At.After(copied.Through) {
			copied.DeadAt = window.Later(copied.DeadAt, test.At)
		}
	}
	run, first := failureRun{tripped: copied.TrippedAt}, true
	err := r.rows(ctx, copied.ID, timeKey(since), afterAll, func(entry Entry) error {
		// At a quiet project a run can take weeks, so it may have begun long before.
		if first && entry.Failed() {
			if err := r.rows(ctx, copied.ID, "", timeKey(since), run.count); err != nil {
				return err
			}
		}
		first = false
		// A test that was noted and never sent goes with the next, or it would swallow a real event.
		before := len(tests)
		if tests = slices.DeleteFunc(tests, func(test Test) bool { return test.made(entry, r.eventOf) }); len(tests) == before {
			r.add(copied, entry)
		}
		return run.count(entry)
	})
	run.end(copied.Through)
	record.runs = append(record.runs, run.disabling...)
	return err
}

// failureRun follows a log's failures in a row.
type failureRun struct {
	// tripped is when GitLab last said that it had counted enough, which the log may no longer show.
	tripped time.Time

	length             int
	since, lastSuccess time.Time
	disabling          []window.Window
}

func (f *failureRun) count(entry Entry) error {
	if !entry.Failed() {
		f.end(entry.Logged)
		f.length, f.lastSuccess = 0, entry.Logged
	} else if f.length++; f.length == 1 {
		f.since = entry.Started
	}
	return nil
}

func (f *failureRun) end(at time.Time) {
	if f.length >= disablingRun || f.length > 0 && f.tripped.After(f.lastSuccess) && !f.tripped.After(at) {
		f.disabling = append(f.disabling, window.Window{Since: f.since, Until: at})
	}
}

// made reports whether entry can be the test's. The first that can is: a disabled hook sends nothing else.
func (t Test) made(entry Entry, eventOf func(string) string) bool {
	return t.Result != NotSent && entry.ID > t.After && entry.Started.Before(t.At.Add(testTime)) && eventOf(entry.Trigger) == t.Event
}

func (r *reader) add(copied *state, entry Entry) {
	attempt := r.byName[entry.Name()]
	if attempt == nil {
		attempt = &Attempt{Entry: entry, Event: r.eventOf(entry.Trigger), At: entry.Started}
		if entry.Undated {
			attempt.At = entry.Logged
		}
		r.byName[entry.Name()], r.record.Attempts = attempt, append(r.record.Attempts, attempt)
	}
	attempt.LastLogged = entry.Logged
	switch {
	case !entry.Failed() && !slices.Contains(copied.SeenURLs, entry.URL) && !copied.arrived(entry):
		attempt.Doubt = "GitLab delivered it to a URL that no check has seen the hook at"
	case entry.Logged.Sub(entry.Started) >= retention:
		attempt.Doubt = "it is from before the first check, and this GitLab's log does not say when"
	}
	if copied.arrived(entry) {
		attempt.Arrived = true
	} else if !attempt.Kept {
		attempt.Kept, attempt.tail = true, entry.tail(copied.ID)
	}
}

// Exists reports whether there is a log at all.
func (r *Record) Exists() bool { return len(r.copies) > 0 }

// Reaches reports whether a copy goes back to t, or to the creation of its hook.
func (r *Record) Reaches(t time.Time) bool {
	return slices.ContainsFunc(r.copies, func(c *state) bool { return !c.From.After(window.Later(t, c.CreatedAt)) })
}

// Complete reports whether an event of time t would be in the record by now, had GitLab sent it.
func (r *Record) Complete(t time.Time) bool {
	return slices.ContainsFunc(r.copies, func(c *state) bool {
		return !t.Before(window.Later(c.From, c.CreatedAt)) && !t.After(window.Later(c.Through.Add(-settleTime), c.DeadAt))
	})
}

// MayHaveDropped reports whether the hook failed often enough to have been disabled within span.
func (r *Record) MayHaveDropped(span window.Window) bool {
	return slices.ContainsFunc(r.runs, func(run window.Window) bool { return span.EndsAfter(run.Since) && !run.Until.Before(span.Since) })
}

// Request returns what GitLab sent in an attempt that is Kept.
func (l Logs) Request(ctx context.Context, attempt *Attempt) (provider.Message, error) {
	var kept request
	if err := l.load(ctx, requestPrefix+attempt.tail, &kept); err != nil {
		return provider.Message{}, err
	}
	if kept.Header == nil {
		return provider.Message{}, fmt.Errorf("the copy of log entry %d was pruned during the search", attempt.ID)
	}
	return provider.Message{Header: kept.Header, Body: []byte(kept.Body)}, nil
}
