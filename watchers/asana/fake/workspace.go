// Package fake is an Asana workspace with one project, for tests and the demo. It pages, throttles,
// shakes hands, queues and retries deliveries, deletes hooks that keep failing, and expires tokens.
// It posts to loopback addresses only.
package fake

import (
	"sort"
	"strconv"
	"sync"
	"time"

	"github.com/hookmedic/hookmedic/internal/loopback"
	"github.com/hookmedic/hookmedic/internal/stage"
)

// The gids that every workspace starts with.
const (
	WorkspaceID = "1200000000000012"
	ProjectID   = "1200000000000034"
	// OtherProjectID is where tasks come from and go to.
	OtherProjectID = "1200000000000035"
	// PortfolioID can have hooks, and has no event stream.
	PortfolioID = "1200000000000036"
	SectionID   = "1200000000000037"
	UserID      = "1200000000000056"
	OtherUserID = "1200000000000057"
)

// Personal tokens besides stage.Token. None of them sees that one's hooks.
const (
	SecondToken    = "fake-second-token"
	OtherUserToken = "fake-other-user-token"
)

// Options are a workspace's settings.
type Options struct {
	// Now is the real clock by default.
	Now func() time.Time
	// RateLimit is the requests a minute. Zero is none.
	RateLimit int
}

// Workspace is the fake. Asana's background work is done when something happens or is asked.
type Workspace struct {
	*loopback.Server
	Tokens *stage.Tokens
	Meter  *stage.Meter
	now    func() time.Time

	mu      sync.Mutex
	lastGID int64
	tasks   series[*task]
	byGID   map[string]*task
	log     series[happening]
	hooks   []*hook
	secrets []string
	// Sync tokens of an earlier epoch have expired.
	epoch     int
	lag       time.Duration
	forbidden map[string]bool
	// offsets has when each was last handed out.
	offsets map[string]time.Time
}

// Start serves an empty workspace.
func Start(options Options) *Workspace {
	w := &Workspace{now: options.Now, lastGID: 1200000000001000, byGID: map[string]*task{}, forbidden: map[string]bool{}, offsets: map[string]time.Time{}}
	if w.now == nil {
		w.now = time.Now
	}
	w.Tokens, w.Meter = &stage.Tokens{Now: w.now, Life: time.Hour}, &stage.Meter{PerMinute: options.RateLimit}
	w.Server = loopback.Serve(w.routes())
	return w
}

// do makes a change, and lets the hooks deliver what came of it.
func (w *Workspace) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.work()
}

// Settle does the retries, heartbeats and deletions that are due.
func (w *Workspace) Settle() { w.do(func() {}) }

// ExpireSyncTokens ends every stream early, as Asana does under load.
func (w *Workspace) ExpireSyncTokens() { w.do(func() { w.epoch++ }) }

// Lag makes events from now on take that long to reach hooks and streams.
func (w *Workspace) Lag(d time.Duration) { w.do(func() { w.lag = d }) }

// Forbid refuses "events", "users", "tasks" or "stories", as for an app without the scope, or allows it again.
func (w *Workspace) Forbid(scope string, forbidden bool) {
	w.do(func() { w.forbidden[scope] = forbidden })
}

// Secrets returns every credential and signing secret so far.
func (w *Workspace) Secrets() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append(w.Tokens.Secrets(), w.secrets...)
}

func (w *Workspace) clock() time.Time { return w.now().UTC().Truncate(time.Millisecond) }

func (w *Workspace) newGID() string {
	w.lastGID++
	return strconv.FormatInt(w.lastGID, 10)
}

// series is a list in which one entry can stand for many, so that a million cost no more than one.
type series[T any] struct {
	entries []T
	ends    []int
}

func (s *series[T]) length() int {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

func (s *series[T]) add(entry T, count int) {
	s.entries, s.ends = append(s.entries, entry), append(s.ends, s.length()+count)
}

// at returns the entry that stands for a position, and which of its copies that is.
func (s *series[T]) at(position int) (entry T, nth int) {
	i := sort.SearchInts(s.ends, position+1)
	if i > 0 {
		position -= s.ends[i-1]
	}
	return s.entries[i], position
}

func gidAfter(gid string, n int) string {
	number, _ := strconv.ParseInt(gid, 10, 64)
	return strconv.FormatInt(number+int64(n), 10)
}
