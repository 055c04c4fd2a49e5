package main

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/demo"
	"github.com/hookmedic/hookmedic/watchers/all"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Play an outage and its recovery against built-in fakes; needs no account or config",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			story := a.stdout
			if a.json {
				story = a.stderr
			}
			result, err := demo.Play(command.Context(), all.Providers, story, a.logger(slog.LevelWarn))
			if err != nil {
				return err
			}
			if !result.Match {
				err = errors.New("the receiver's orders differ from the shop's")
			}
			return errors.Join(a.print(result, func(*page) {}), err)
		},
	}
}
