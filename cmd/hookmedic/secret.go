package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hookmedic/hookmedic/internal/engine"
	"github.com/hookmedic/hookmedic/internal/text"
)

func (a *app) secretCommand() *cobra.Command {
	command := &cobra.Command{Use: "secret", Short: "Show and reset the secrets that hookmedic stores", Args: cobra.NoArgs}
	command.RunE = func(*cobra.Command, []string) error { return command.Help() }
	command.AddCommand(a.secretShowCommand(), a.secretResetCommand())
	return command
}

type issuedSecret struct {
	Source string `json:"source"`
	Hook   string `json:"hook"`
	Event  string `json:"event"`
	Secret string `json:"secret"`
}

func (a *app) secretShowCommand() *cobra.Command {
	var only string
	command := &cobra.Command{
		Use:     "show",
		Short:   "Print the signing secrets that providers have issued; just the secret if there is one",
		Example: "  hookmedic secret show --source fans > patreon-secret",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			return a.withEngine(ctx, engine.Options{ReadOnly: true}, func(e *engine.Engine) error { return a.showSecrets(ctx, e, only) })
		},
	}
	command.Flags().StringVar(&only, "hook", "", "only the hook with this `NAME` or URL")
	return command
}

func (a *app) showSecrets(ctx context.Context, e *engine.Engine, only string) error {
	var secrets []issuedSecret
	var labels []string
	matched := false
	for _, source := range e.Catalog.Sources {
		for _, hook := range source.Hooks {
			if labels = append(labels, hook.Label()); only != "" && only != hook.Label() && only != hook.URL {
				continue
			}
			issued, err := hook.IssuedSecret(ctx, e.DB, e.Vault)
			if err != nil {
				return err
			}
			if matched = true; issued != "" {
				secrets = append(secrets, issuedSecret{source.Name, hook.Label(), hook.Subscriptions[0].Label(), issued})
			}
		}
	}
	switch {
	case !matched && only != "":
		return fmt.Errorf("no hook is named %q%s", only, text.Suggest(only, labels))
	case len(secrets) == 0:
		return errors.New("no secret is stored: hookmedic has one only where it created the hook, or where the provider lists it at a check")
	}
	return a.print(map[string]any{"secrets": secrets}, func(p *page) {
		if len(secrets) == 1 {
			p.lines(secrets[0].Secret)
			return
		}
		var rows [][]string
		for _, s := range secrets {
			rows = append(rows, []string{s.Source, s.Hook, s.Event, s.Secret})
		}
		p.table([]string{"SOURCE", "HOOK", "EVENT", "SECRET"}, rows)
	})
}

func (a *app) secretResetCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "reset",
		Short: "Delete every stored secret, so that a database whose key is lost can take a new one",
		Long: `Delete every stored secret, so that a database whose key is lost can take a new one.

Stop the daemon first. History and queued deliveries are kept. Afterwards, give a new refresh_token to
each source whose provider replaces it at every use, and put the secret of each hook that hookmedic
created in the config, unless the provider lists it.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			switch {
			case a.source != "":
				return errors.New("all sources share one key, so secret reset takes no --source")
			case !yes:
				return errors.New("this deletes every stored secret for good; read hookmedic secret reset --help, then add --yes")
			}
			return a.withEngine(ctx, engine.Options{ReadOnly: true}, func(e *engine.Engine) error {
				deleted, err := e.Vault.Reset(ctx)
				if err != nil {
					return err
				}
				return a.print(map[string]any{"deleted": deleted}, func(p *page) { p.lines("Deleted " + text.Count(deleted, "secret") + ".") })
			})
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "really delete them")
	return command
}
