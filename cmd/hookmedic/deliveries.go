package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/text"
)

func (a *app) deliveriesCommand() *cobra.Command {
	command := a.listCommand()
	command.Use, command.Short = "deliveries", "List, inspect and act on deliveries"
	command.AddCommand(a.listCommand(), a.showCommand(), a.resumeCommand())
	for _, action := range actions {
		command.AddCommand(a.actionCommand(action))
	}
	return command
}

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
	filter = delivery.Filter{GapIDs: f.gaps, Record: f.record[strings.LastIndexByte(f.record, '/')+1:]}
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

// listedDelivery is a delivery with the names of its hook.
type listedDelivery struct {
	delivery.Delivery
	Source    string `json:"source"`
	Hook      string `json:"hook"`
	RequestID string `json:"request_id"`
}

func listed(e *engine.Engine, d delivery.Delivery) listedDelivery {
	source, hook := engine.Describe(e.Catalog.Hook(d.HookID))
	if d.State != delivery.Held {
		d.Hold = ""
	}
	if d.State != delivery.Pending {
		d.DueAt = store.Time{}
	}
	return listedDelivery{d, source, hook, d.RequestID()}
}

func (d listedDelivery) remark() string {
	switch {
	case d.State == delivery.Held && d.Hold == delivery.Doubtful:
		return string(d.Hold) + ": " + d.Note
	case d.State == delivery.Held:
		return string(d.Hold) + ": " + d.Hold.Explain()
	case d.State == delivery.Pending && d.Attempts > 0:
		return d.Note + "; next try " + text.Time(d.DueAt.Time)
	case d.State == delivery.Failed:
		return d.Note
	}
	return ""
}

func (a *app) listCommand() *cobra.Command {
	var flags filterFlags
	var limit int
	command := &cobra.Command{
		Use:   "list",
		Short: "List deliveries, newest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			ctx := command.Context()
			return a.withEngine(ctx, engine.Options{ReadOnly: true}, func(e *engine.Engine) error {
				filter, err := flags.build(ctx, a, e, nil)
				if err != nil {
					return err
				}
				return a.list(ctx, e, filter, limit)
			})
		},
	}
	flags.add(command)
	command.Flags().IntVar(&limit, "limit", 100, "show at most `N`")
	return command
}

func (a *app) list(ctx context.Context, e *engine.Engine, filter delivery.Filter, limit int) error {
	found, err := delivery.List(ctx, e.DB, filter, limit+1)
	if err != nil {
		return err
	}
	deliveries := []listedDelivery{}
	for _, d := range found[:min(len(found), limit)] {
		deliveries = append(deliveries, listed(e, d))
	}
	return a.print(map[string]any{"deliveries": deliveries, "more": len(found) > limit}, func(p *page) {
		var rows [][]string
		for _, d := range deliveries {
			rows = append(rows, []string{
				strconv.FormatInt(d.ID, 10), d.Source, d.Event, d.Record, text.Time(d.HappenedAt.Time), string(d.State), strconv.Itoa(d.Attempts), d.remark(),
			})
		}
		p.table([]string{"ID", "SOURCE", "EVENT", "RECORD", "HAPPENED", "STATUS", "ATTEMPTS", "NOTE"}, rows)
		if len(found) == 0 {
			p.lines("No deliveries match.")
		} else if len(found) > limit {
			p.lines(fmt.Sprintf("These are the newest %d; raise --limit for more.", limit))
		}
	})
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Show one delivery with its attempts, unsigned headers and body",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ids, err := parseIDs(args)
			if err != nil {
				return err
			}
			ctx := command.Context()
			return a.withEngine(ctx, engine.Options{ReadOnly: true}, func(e *engine.Engine) error { return a.show(ctx, e, ids[0]) })
		},
	}
}

func (a *app) show(ctx context.Context, e *engine.Engine, id int64) error {
	found, err := delivery.List(ctx, e.DB, delivery.Filter{IDs: []int64{id}}, 1)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return fmt.Errorf("there is no delivery %d", id)
	}
	d := listed(e, found[0])
	attempts, err := d.FailedAttempts(ctx, e.DB)
	if err != nil {
		return err
	}
	message, err := d.Message(ctx, e.DB)
	if err != nil {
		return err
	}
	result := struct {
		listedDelivery
		FailedAttempts []delivery.Attempt `json:"failed_attempts"`
		Headers        map[string]string  `json:"headers"`
		Body           json.RawMessage    `json:"body"`
	}{d, attempts, message.Header, message.Body}
	return a.print(result, func(p *page) {
		p.lines(
			fmt.Sprintf("Delivery %d: %s of record %s, %s, at %s", d.ID, d.Event, d.Record, d.Fidelity, text.Time(d.HappenedAt.Time)),
			fmt.Sprintf("To: %s of %s", d.Hook, d.Source),
			fmt.Sprintf("Status: %s after %s. %s", d.State, text.Count(d.Attempts, "attempt"), d.remark()),
			"Event id: "+d.EventID, "Request id: "+d.RequestID,
		)
		var rows [][]string
		for _, attempt := range attempts {
			rows = append(rows, []string{strconv.Itoa(attempt.Number), text.Time(attempt.At.Time), attempt.Outcome})
		}
		if d.State == delivery.Delivered {
			rows = append(rows, []string{strconv.Itoa(d.Attempts), text.Time(d.TouchedAt.Time), "accepted"})
		}
		p.table([]string{"ATTEMPT", "AT", "OUTCOME"}, rows)
		var headers []string
		for _, name := range slices.Sorted(maps.Keys(message.Header)) {
			headers = append(headers, name+": "+message.Header[name])
		}
		p.lines(headers...)
		p.body(message.Body)
	})
}

func (p *page) body(body []byte) {
	var indented bytes.Buffer
	if json.Indent(&indented, body, "", "  ") != nil {
		p.lines(cmp.Or(string(body), "The body has been pruned."))
		return
	}
	p.gap()
	for line := range strings.Lines(indented.String()) {
		depth := len(line) - len(strings.TrimLeft(line, " "))
		fmt.Fprintln(p.out, line[:depth]+text.Line(line))
	}
}
