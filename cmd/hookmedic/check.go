package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/watchers"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Show drift, and change nothing at the provider",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withEngine(command.Context(), engine.Options{KeepURLs: true, Discover: true}, func(e *engine.Engine) error {
				reports := e.Check(command.Context(), watchers.Options{DryRun: e.ReadOnly})
				err := a.print(map[string]any{"sources": reports}, func(p *page) { p.hooks(reports) })
				// After the results, since a first snapshot can take minutes.
				return outcome(errors.Join(err, failureOf(reports), a.observe(command.Context(), e, reports)), troubled(reports))
			})
		},
	}
}
