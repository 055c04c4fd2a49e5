package watchers

import (
	"context"
	"sync"

	"github.com/robfig/cron/v3"

	"github.com/hookmedic/hookmedic/internal/catalog"
)

// concurrentChecks bounds the sources that are being checked at one moment.
const concurrentChecks = 32

// Run checks and repairs every source now, and then on its schedules, until ctx ends.
// Checked is called after each check.
func (w *Watcher) Run(ctx context.Context, sources []*catalog.Source, checked func()) {
	scheduler := cron.New(cron.WithLogger(cron.DiscardLogger))
	slots := make(chan struct{}, concurrentChecks)
	var first sync.WaitGroup
	for _, source := range sources {
		scheduled := map[string]bool{}
		for _, hook := range source.Hooks {
			schedule := hook.Schedule
			if scheduled[schedule.Spec] {
				continue
			}
			scheduled[schedule.Spec] = true
			job := cron.SkipIfStillRunning(cron.DiscardLogger)(cron.FuncJob(func() {
				slots <- struct{}{}
				defer func() { <-slots }()
				report := w.Check(ctx, source, Options{Repair: true, Only: func(h *catalog.Hook) bool { return h.Schedule.Spec == schedule.Spec }})
				if report.Error != "" && ctx.Err() == nil {
					w.Log.Warn("check failed", "source", source.Name, "error", report.Error)
				}
				checked()
			}))
			scheduler.Schedule(schedule, job)
			first.Go(job.Run)
		}
	}
	scheduler.Start()
	<-ctx.Done()
	<-scheduler.Stop().Done()
	first.Wait()
}
