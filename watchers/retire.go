package watchers

import (
	"context"
	"slices"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/store"
)

// Retire ends what can no longer end by itself, because the config has dropped what it was about.
func Retire(ctx context.Context, db *store.DB, declared *catalog.Catalog) error {
	const why = "it was removed from the config"
	return db.Tx(ctx, func(tx *store.Tx) error {
		isDeclared := func(hookID int64, key string) (ok bool) {
			if hook := declared.Hook(hookID); hook != nil {
				_, ok = hook.Declared(key)
			}
			return ok
		}
		gaps, err := gap.Select(ctx, tx, `phase <> 'done' OR undated`)
		if err != nil {
			return err
		}
		for _, g := range gaps {
			if !isDeclared(g.HookID, g.Key) {
				if err := g.Abandon(ctx, tx, why); err != nil {
					return err
				}
			}
		}
		var memories []memory
		if err := tx.Select(ctx, &memories, `SELECT * FROM subscriptions WHERE drift <> '' OR handover <> ''`); err != nil {
			return err
		}
		var sourceIDs []int64
		if err := tx.Select(ctx, &sourceIDs, `SELECT id FROM sources`); err != nil {
			return err
		}
		var problems []string
		for _, m := range memories {
			if !isDeclared(m.HookID, m.Key) {
				problems = append(problems, repairProblem(m.HookID, m.Key), secretProblem(m.HookID, m.Key))
			}
		}
		for _, id := range sourceIDs {
			if !slices.ContainsFunc(declared.Sources, func(source *catalog.Source) bool { return source.ID == id }) {
				problems = append(problems, unknownProblem(id), unseenProblem(id))
			}
		}
		for _, key := range problems {
			if err := alerting.Resolve(ctx, tx, key, "No longer watched: "+why+"."); err != nil {
				return err
			}
		}
		return nil
	})
}
