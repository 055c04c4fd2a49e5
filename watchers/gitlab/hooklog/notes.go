package hooklog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"github.com/hookmedic/hookmedic/internal/provider"
)

const (
	// TestsPerMinute is GitLab's limit for all the hooks of a project or a group.
	TestsPerMinute = 5
	// testTime is the longest that a test can take to be logged, with room for two clocks.
	testTime = 3 * time.Minute

	testsKey    = "tests"
	claimPrefix = "claim/"
)

// Result is what became of a test. It is empty if that is not known.
type Result string

// The results.
const (
	Passed  Result = "passed"
	Refused Result = "refused"
	NotSent Result = "not sent"
)

// Test is a test of ours. In the log it looks like any other entry.
type Test struct {
	Hook  string    `json:"hook"`
	Event string    `json:"event"`
	At    time.Time `json:"at"`
	// After is the newest entry before it.
	After         int64  `json:"after"`
	WhileDisabled bool   `json:"while_disabled"`
	Result        Result `json:"result"`
}

func (l Logs) tests(ctx context.Context) (tests []Test, err error) {
	err = l.load(ctx, testsKey, &tests)
	return tests, err
}

// NoteTest records a test before it is made, and again with its result. It refuses one too many.
func (l Logs) NoteTest(ctx context.Context, test Test) error {
	return l.Memory.Edit(ctx, testsKey, func(ctx context.Context, editor provider.Editor) error {
		tests, err := l.tests(ctx)
		if err != nil {
			return err
		}
		if test.Result != "" {
			tests = slices.DeleteFunc(tests, func(t Test) bool { return t.Hook == test.Hook && t.Event == test.Event && t.At.Equal(test.At) })
		} else if len(tests) >= TestsPerMinute {
			if wait := time.Minute - test.At.Sub(tests[len(tests)-TestsPerMinute].At); wait > 0 {
				return &provider.Error{Class: provider.Throttled, RetryAfter: wait, Message: "GitLab allows 5 tests a minute, and they have been made"}
			}
		}
		return save(ctx, editor, map[string]any{testsKey: append(tests, test)})
	})
}

// Accepted returns the event of a hook's last test if the receiver took it, and otherwise "".
func (l Logs) Accepted(ctx context.Context, hookID string) (string, error) {
	tests, err := l.tests(ctx)
	for _, test := range slices.Backward(tests) {
		if test.Hook == hookID && test.Result == Passed {
			return test.Event, err
		}
		if test.Hook == hookID && test.Result != NotSent {
			break
		}
	}
	return "", err
}

// Claim is an event that was rebuilt because the log lacked it. An entry that turns up later must
// take its id, or the receiver would get the event twice.
type Claim struct {
	ID      string    `json:"id"`
	Subject string    `json:"subject"`
	At      time.Time `json:"at"`
	// After is the newest entry at that time.
	After int64 `json:"after"`
}

// Claim stores claims for a role.
func (l Logs) Claim(ctx context.Context, role Role, claims []Claim) error {
	if len(claims) == 0 {
		return nil
	}
	values := map[string]any{}
	for _, claim := range claims {
		values[claimPrefix+timeKey(claim.At)+"/"+digest(claim.ID)+role.claimSuffix()] = claim
	}
	return l.Memory.Edit(ctx, claimPrefix, func(ctx context.Context, editor provider.Editor) error { return save(ctx, editor, values) })
}

func (r Role) claimSuffix() string { return "/" + digest(r.URL+" "+r.Variant) }

func (l Logs) claims(ctx context.Context, role Role, since time.Time) (map[string]Claim, error) {
	claims, suffix := map[string]Claim{}, role.claimSuffix()
	for stored, err := range l.Memory.Scan(ctx, claimPrefix+timeKey(since), claimPrefix+afterAll) {
		if err != nil {
			return nil, err
		}
		if !strings.HasSuffix(stored.Key, suffix) {
			continue
		}
		var claim Claim
		if err := json.Unmarshal(stored.Value, &claim); err != nil {
			return nil, err
		}
		claims[claim.ID] = claim
	}
	return claims, nil
}

func (l Logs) forgetNotes(ctx context.Context, before time.Time) error {
	if err := l.Memory.Edit(ctx, claimPrefix, func(ctx context.Context, editor provider.Editor) error {
		return editor.Forget(ctx, claimPrefix, claimPrefix+timeKey(before))
	}); err != nil {
		return err
	}
	return l.Memory.Edit(ctx, testsKey, func(ctx context.Context, editor provider.Editor) error {
		tests, err := l.tests(ctx)
		if err != nil {
			return err
		}
		var kept []Test
		for i, test := range tests {
			// Accepted needs a hook's last test, however old it is.
			if !test.At.Before(before) || !slices.ContainsFunc(tests[i+1:], func(later Test) bool { return later.Hook == test.Hook }) {
				kept = append(kept, test)
			}
		}
		if len(kept) == len(tests) {
			return nil
		}
		return save(ctx, editor, map[string]any{testsKey: kept})
	})
}
