package main

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	// quietStart keeps a bar from flashing up for quick work.
	quietStart = 500 * time.Millisecond
	// lineInterval spaces the lines that stand in for a bar in a log.
	lineInterval = 10 * time.Second
)

// progress shows long work: as a bar on a terminal, and otherwise as a line now and then.
type progress struct {
	*app
	mu      sync.Mutex
	bar     *progressbar.ProgressBar
	step    string
	shownAt time.Time
}

func (a *app) newProgress() *progress { return &progress{app: a, shownAt: time.Now()} }

func (p *progress) show(step string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isTerminal(p.stderr) {
		p.showLine(step, done, total)
		return
	}
	if time.Since(p.shownAt) < quietStart {
		return
	}
	if total == 0 {
		total = -1 // The library's spinner.
	}
	if p.bar == nil || step != p.step {
		p.clearBar()
		p.step, p.bar = step, progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetDescription(step), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(24), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0))
	}
	if total > 0 && total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(done)
}

func (p *progress) showLine(step string, done, total int64) {
	if time.Since(p.shownAt) < lineInterval {
		return
	}
	switch p.shownAt = time.Now(); {
	case total > 0:
		p.note("%s: %d of %d", step, done, total)
	case done > 0:
		p.note("%s: %d", step, done)
	default:
		p.note("%s", step)
	}
}

func (p *progress) clearBar() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

// end makes way for the results.
func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clearBar()
}
