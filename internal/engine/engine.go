// Package engine wires the stages together, for the daemon and for commands.
//
// Data flows one way, through the store: watchers open gaps, backfill turns gaps into deliveries,
// and the sender takes those to receivers. Each stage raises problems, which alerting sends.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/alerting/pagerduty"
	"github.com/hookmedic/hookmedic/alerting/slack"
	"github.com/hookmedic/hookmedic/alerting/webhook"
	"github.com/hookmedic/hookmedic/backfill"
	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/config"
	"github.com/hookmedic/hookmedic/internal/delivery"
	"github.com/hookmedic/hookmedic/internal/lease"
	"github.com/hookmedic/hookmedic/internal/memory"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/vault"
	"github.com/hookmedic/hookmedic/internal/wait"
	"github.com/hookmedic/hookmedic/watchers"
)

// concurrentSources bounds how many sources a command works on at once.
const concurrentSources = 8

// Engine is one process's view of a config and its database.
type Engine struct {
	DB    *store.DB
	Vault *vault.Vault
	// Catalog is the sources that this process works on.
	Catalog    *catalog.Catalog
	Watcher    *watchers.Watcher
	Backfiller *backfill.Backfiller
	// ReadOnly is set if the rows were not brought in line with the config.
	ReadOnly bool

	config   *config.Config
	declared *catalog.Catalog
	leases   *lease.Holder
	alerts   *alerting.Dispatcher
	log      *slog.Logger
}

// Options says how to open an engine.
type Options struct {
	// Source narrows the work to one source.
	Source string
	// ReadOnly is for looking. It leaves the rows as the last working process's config had them.
	ReadOnly bool
	// KeepURLs falls back to ReadOnly rather than move a hook from under a running daemon.
	KeepURLs bool
	Log      *slog.Logger
	// Now replaces the clock, for the demo and for tests.
	Now func() time.Time
}

// Channels builds the config's alert channels, by name.
func Channels(alerts []config.Alert) (map[string]alerting.Channel, error) {
	channels := map[string]alerting.Channel{}
	for _, alert := range alerts {
		switch {
		case alert.Slack != nil:
			channels[alert.Name] = slack.Channel(*alert.Slack)
		case alert.PagerDuty != nil:
			channels[alert.Name] = pagerduty.Channel(*alert.PagerDuty)
		default:
			channel := webhook.Channel(*alert.Webhook)
			if _, err := channel.Signer(); err != nil {
				return nil, fmt.Errorf("alert channel %s: %w", alert.Name, err)
			}
			channels[alert.Name] = channel
		}
	}
	return channels, nil
}

// Open opens the config's database.
func Open(ctx context.Context, cfg *config.Config, options Options) (*Engine, error) {
	channels, err := Channels(cfg.Alerts)
	if err != nil {
		return nil, err
	}
	location, err := cfg.Database.Reveal()
	if err != nil {
		return nil, err
	}
	e := &Engine{config: cfg, log: options.Log}
	if e.DB, err = store.Open(ctx, location); err != nil {
		return nil, err
	}
	if err := e.wire(ctx, channels, options); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) wire(ctx context.Context, channels map[string]alerting.Channel, options Options) (err error) {
	if options.Now != nil {
		e.DB.Now = options.Now
	}
	if e.leases, err = lease.NewHolder(e.DB); err != nil {
		return err
	}
	e.Vault = &vault.Vault{DB: e.DB, Leases: e.leases, Key: e.config.Key}
	host := e.config.Host
	host.Now, host.Secrets = e.DB.Now, e.Vault
	host.Memory = func(name string) provider.Memory { return memory.Memory{DB: e.DB, Leases: e.leases, Name: name} }
	if options.ReadOnly || options.KeepURLs {
		if e.declared, err = catalog.Read(ctx, e.DB, e.config.Sources); err != nil {
			return err
		}
		e.ReadOnly = options.ReadOnly || e.declared.Moved()
	}
	if !e.ReadOnly {
		if e.declared, err = catalog.Sync(ctx, e.DB, e.config.Sources); err != nil {
			return err
		}
	}
	if e.Catalog, err = e.declared.Only(options.Source); err != nil {
		return err
	}
	e.Watcher = &watchers.Watcher{DB: e.DB, Leases: e.leases, Log: e.log, ConfirmPause: watchers.ConfirmPause, KeepHistory: e.config.Delivery.KeepBodies}
	e.Backfiller = &backfill.Backfiller{DB: e.DB, Leases: e.leases, Catalog: e.Catalog, Log: e.log, Bell: wait.NewBell(), Queued: wait.NewBell()}
	e.alerts = &alerting.Dispatcher{DB: e.DB, Leases: e.leases, Channels: channels, GroupWait: e.config.GroupWait, Log: e.log}
	if e.ReadOnly {
		return nil
	}
	return e.alerts.Register(ctx)
}

func (e *Engine) newSender() *delivery.Sender {
	return &delivery.Sender{
		DB: e.DB, Leases: e.leases, Catalog: e.Catalog, Settings: e.config.Delivery,
		Vetter: &backfill.Refresher{DB: e.DB}, Log: e.log, Bell: e.Backfiller.Queued,
	}
}

// Close releases the database.
func (e *Engine) Close() error {
	if e.leases == nil {
		return e.DB.Close()
	}
	return errors.Join(e.leases.Close(), e.DB.Close())
}

// HasHistory reports whether any source has ever been checked with this database.
func (e *Engine) HasHistory(ctx context.Context) (bool, error) {
	return e.DB.Find(ctx, new(int64), `SELECT id FROM sources WHERE first_checked_at > 0 LIMIT 1`)
}

// eachSource runs work for every source, a few at a time.
func (e *Engine) eachSource(work func(index int, source *catalog.Source)) {
	var group errgroup.Group
	group.SetLimit(concurrentSources)
	for i, source := range e.Catalog.Sources {
		group.Go(func() error {
			work(i, source)
			return nil
		})
	}
	_ = group.Wait()
}

// Check checks every source once.
func (e *Engine) Check(ctx context.Context, options watchers.Options) []watchers.Report {
	reports := make([]watchers.Report, len(e.Catalog.Sources))
	e.eachSource(func(i int, source *catalog.Source) { reports[i] = e.Watcher.Check(ctx, source, options) })
	return reports
}

// Observe brings the checked sources' journals, snapshots and log copies up to date. A failure is
// added to its source's report.
func (e *Engine) Observe(ctx context.Context, reports []watchers.Report, progress backfill.Progress) {
	e.eachSource(func(i int, _ *catalog.Source) {
		if err := e.Watcher.Observe(ctx, reports[i], progress); err != nil && reports[i].Error == "" {
			reports[i].Error = err.Error()
		}
	})
}
