package main

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/demo"
	"github.com/hookmedic/hookmedic/watchers/all"
)

func (a *app) demoCommand() *cobra.Command {
	var names []string
	for _, known := range all.Providers {
		names = append(names, known.Name)
	}
	var name string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Play an outage and its recovery against built-in fakes; needs no account or config",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			chosen, err := choose("--provider", []string{name}, names)
			if err != nil {
				return err
			}
			story := a.stdout
			if a.json {
				story = a.stderr
			}
			tally, err := demo.Play(command.Context(), all.Providers[slices.Index(names, chosen[0])], story, a.logger(slog.LevelWarn))
			if err != nil {
				return err
			}
			if !tally.Match {
				err = errors.New("the receiver's events differ from the provider's")
			}
			return errors.Join(a.print(tally, func(*page) {}), err)
		},
	}
	command.Flags().StringVar(&name, "provider", names[0], "play it at the provider with this `NAME`: "+join(names))
	return command
}
