package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
)

// filterFlags pick deliveries.
type filterFlags struct {
	window          windowFlags
	gaps            []int64
	states, reasons []string
	events          []string
	record          string
}

func (f *filterFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.Int64SliceVar(&f.gaps, "gap", nil, "only those of the gap with this `ID`")
	flags.StringSliceVar(&f.states, "status", nil, "only those with this `STATUS`: "+join(delivery.States))
	flags.StringSliceVar(&f.reasons, "reason", nil, "only those held for this `REASON`: "+join(delivery.Holds))
	flags.StringSliceVar(&f.events, "event", nil, "only the event `E`")
	flags.StringVar(&f.record, "record", "", "only those about the record with this `ID`, such as an order")
	flags.StringVar(&f.window.since, "since", "", "only events that happened at `T` or later")
	flags.StringVar(&f.window.until, "until", "", "only events that happened before `T`")
}

func (f *filterFlags) build(ctx context.Context, a *app, e *engine.Engine, ids []string) (filter delivery.Filter, err error) {
	filter = delivery.Filter{GapIDs: f.gaps, Record: f.record}
	if strings.Contains(f.record, "://") {
		filter.Record = path.Base(f.record) // A global id, or a pasted link.
	}
	var failures [5]error
	filter.IDs, failures[0] = parseIDs(ids)
	filter.Window, failures[1] = f.window.parse(time.Now())
	filter.States, failures[2] = choose("--status", f.states, delivery.States)
	filter.Holds, failures[3] = choose("--reason", f.reasons, delivery.Holds)
	filter.Events, failures[4] = engine.ResolveEvents(e.Catalog, f.events)
	if err := errors.Join(failures[:]...); err != nil {
		return filter, err
	}
	if a.source != "" {
		filter.HookIDs = e.Catalog.HookIDs()
	}
	if f.window != (windowFlags{}) {
		a.note("Window: %s.", filter.Window)
	}
	return filter, filter.Validate(ctx, e.DB)
}

func join[T ~string](values []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

func choose[T ~string](flag string, typed []string, known []T) ([]T, error) {
	var chosen []T
	for _, value := range typed {
		if !slices.Contains(known, T(strings.ToLower(value))) {
			return nil, fmt.Errorf("%s %q is not one of %s", flag, value, join(known))
		}
		chosen = append(chosen, T(strings.ToLower(value)))
	}
	return chosen, nil
}
