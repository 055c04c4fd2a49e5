package main

import (
	"context"
	"fmt"

	"github.com/hookmedic/hookmedic/backfill"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/text"
)

// preview searches each source's drafts, and stores and sends nothing.
func (a *app) preview(ctx context.Context, e *engine.Engine, bySource [][]*backfill.Draft, seen func(backfill.Sighting) error) ([]engine.GapReport, error) {
	progress := a.newProgress()
	defer progress.end()
	reports := []engine.GapReport{}
	for _, drafts := range bySource {
		if len(drafts) == 0 {
			continue
		}
		if err := e.Backfiller.Preview(ctx, drafts, seen, progress.show); err != nil {
			return nil, fmt.Errorf("%s: %w", drafts[0].Hook.Source.Name, err)
		}
		for _, draft := range drafts {
			reports = append(reports, engine.PreviewReport(draft))
		}
	}
	return reports, nil
}

// confirmDrafts shows what a typed window would send, and asks. It asks nothing if that is nothing.
func (a *app) confirmDrafts(ctx context.Context, e *engine.Engine, bySource [][]*backfill.Draft) error {
	previews, err := a.preview(ctx, e, bySource, nil)
	toSend := 0
	for _, preview := range previews {
		toSend += preview.Pending
	}
	if toSend == 0 {
		return err
	}
	(&page{out: a.stderr}).gaps(previews)
	return a.confirm(ctx, fmt.Sprintf("\nSend %s? Any that the receiver already has will reach it twice.", text.Count(toSend, "event")))
}
