package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/internal/window"
)

const timeForms = "RFC 3339, a date, a date and time (UTC unless it has a zone), or an age such as 6h or 2d"

// windowFlags are --since and --until as typed.
type windowFlags struct{ since, until string }

// parse leaves an end that was not given zero.
func (f windowFlags) parse(now time.Time) (span window.Window, err error) {
	if f.since != "" {
		if span.Since, err = window.ParseTime(f.since, now); err != nil {
			return span, fmt.Errorf("--since: %w", err)
		}
	}
	if f.until != "" {
		if span.Until, err = window.ParseTime(f.until, now); err != nil {
			return span, fmt.Errorf("--until: %w", err)
		}
	}
	switch {
	case span.Since.After(now):
		return span, fmt.Errorf("--since %s is in the future; it is now %s, and a time without a zone is UTC", text.Time(span.Since), text.Time(now))
	case span.Empty():
		return span, fmt.Errorf("--until %s is not after --since %s", text.Time(span.Until), text.Time(span.Since))
	}
	return span, nil
}

// durationFlag takes days as well, which the standard one does not.
type durationFlag time.Duration

func (d *durationFlag) String() string { return time.Duration(*d).String() }
func (d *durationFlag) Type() string   { return "duration" }

func (d *durationFlag) Set(typed string) error {
	parsed, err := window.ParseDuration(typed)
	*d = durationFlag(parsed)
	return err
}

// limitFlag is a number of rows.
type limitFlag int

func (l *limitFlag) String() string { return strconv.Itoa(int(*l)) }
func (l *limitFlag) Type() string   { return "int" }

func (l *limitFlag) Set(typed string) error {
	rows, err := strconv.ParseInt(typed, 10, 32)
	if *l = limitFlag(rows); err != nil || rows < 1 {
		return errors.New("it must be a whole number above 0")
	}
	return nil
}

func addWaitFlag(command *cobra.Command, wait *time.Duration) {
	*wait = 10 * time.Minute
	command.Flags().Var((*durationFlag)(wait), "wait", "how long to keep trying a receiver that makes no progress; the rest stays queued")
}
