package watchers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/text"
	"github.com/hookmedic/hookmedic/internal/wait"
)

const (
	// A repair that is undone within lastingRepair counts towards a streak. After freeRepairs of
	// those, something else wants the hook that way, and fighting it helps nobody.
	lastingRepair  = time.Hour
	freeRepairs    = 3
	firstBackoff   = 5 * time.Minute
	longestBackoff = 4 * time.Hour
	// A repair that the receiver refuses is what ends the outage once the receiver is fixed.
	longestRejectedBackoff = 30 * time.Minute
	// repairGrace is how long a shutdown waits for a repair that has begun.
	repairGrace = 10 * time.Second
)

const revive = "revive"

// remedy is one change at the provider.
type remedy struct {
	verb, past string
	apply      func(context.Context, provider.Repair) error
}

// remedyFor returns nil if the drift needs no repair, or the provider's API allows none.
func (c *check) remedyFor(sub *watched) *remedy {
	creator, canCreate := c.API.(provider.Creator)
	updater, canUpdate := c.API.(provider.Updater)
	reviver, canRevive := c.API.(provider.Reviver)
	switch drift := sub.match.Drift; {
	case drift == Missing && canCreate:
		return &remedy{"create", "created", creator.Create}
	case drift == Changed && canUpdate:
		return &remedy{"update", "updated", updater.Update}
	case (drift == Paused || drift == Disabled || drift == Failing && sub.match.Live.Revivable) && canRevive:
		return &remedy{revive, "revived", reviver.Revive}
	}
	return nil
}

// streak is how many repairs in a row have not lasted.
func (w *watched) streak() int {
	if w.DriftSince.Sub(w.RepairedAt.Time) > lastingRepair {
		return 0
	}
	return w.RepairStreak
}

// backoffUntil is zero if the subscription may be repaired now.
func (c *check) backoffUntil(sub *watched) time.Time {
	longest := longestBackoff
	if sub.Rejection != "" {
		longest = longestRejectedBackoff
	}
	until := sub.RepairedAt.Add(wait.Backoff(sub.streak()-freeRepairs+1, firstBackoff, longest))
	// A receiver that has just come back may well be the fixed one.
	redeployed := sub.Rejection != "" && sub.hook.wasDown
	if c.Force || redeployed || sub.streak() < freeRepairs || !until.After(c.listedAt) {
		return time.Time{}
	}
	return until
}

// plan returns the repair to make now, and otherwise notes why there is none.
func (c *check) plan(sub *watched) *remedy {
	fix := c.remedyFor(sub)
	switch {
	case sub.match.Drift == None || sub.match.Drift == Failing && fix == nil:
	case sub.match.Drift == Unseen:
		sub.action = "waiting for repair --create"
	case fix == nil:
		sub.action = "needs repair by hand"
	case sub.hook.down != "":
		// Events sent to a dead receiver are lost without a trace; those of a dead hook are known.
		sub.action = "waiting for the receiver"
	case !c.backoffUntil(sub).IsZero():
		sub.action = "backing off until " + text.Time(c.backoffUntil(sub))
	default:
		return fix
	}
	return nil
}

// rehearse is a dry run: it plans the gaps and repairs, in memory alone.
func (c *check) rehearse() {
	for _, sub := range c.selected() {
		if t := c.troubleOf(sub); t.cause != "" {
			sub.planGap(t)
		}
		if fix := c.plan(sub); fix != nil {
			sub.action = "would " + fix.verb
		}
	}
}

// attempt is a repair that was made, with what to restore if it changed nothing.
type attempt struct {
	*remedy
	sub    *watched
	before memory
	err    error
}

func (c *check) repairAll(ctx context.Context) error {
	// Once begun, a repair is seen through, so that its gap gets an end and its secret is saved.
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(repairGrace, cancel) })()

	subs := c.selected()
	// A second round revives those that first had to be pointed back at the receiver.
	for range 2 {
		attempts, err := c.attemptAll(ctx, graceful, subs)
		if err != nil || len(attempts) == 0 {
			return err
		}
		if err := c.verify(graceful, attempts); err != nil {
			return err
		}
		subs = nil
		for _, made := range attempts {
			if made.before.Drift == Changed && made.sub.repairErr == nil && made.sub.match.Drift != None {
				subs = append(subs, made.sub)
			}
		}
	}
	return nil
}

func (c *check) attemptAll(ctx, graceful context.Context, subs []*watched) (attempts []attempt, err error) {
	for _, sub := range subs {
		if fix := c.plan(sub); fix != nil && ctx.Err() == nil {
			made := attempt{remedy: fix, sub: sub, before: sub.memory}
			if err := c.repair(graceful, &made); err != nil {
				return nil, err
			}
			attempts = append(attempts, made)
		} else if fix == nil && sub.match.Drift != None {
			if err := c.writer.Tx(graceful, func(tx *store.Tx) error { return c.raiseUnrepaired(graceful, tx, sub) }); err != nil {
				return nil, err
			}
		}
	}
	return attempts, nil
}

func (c *check) repair(ctx context.Context, made *attempt) error {
	sub := made.sub
	repair := provider.Repair{
		Wanted: sub.wanted(), Live: sub.match.Live, Secret: sub.hook.Secret, Config: sub.hook.Config, SecretLost: sub.secretLost(),
		Keep: func(ctx context.Context, issued provider.Issued) error { return c.keep(ctx, sub, issued) },
	}
	// Writing the intent also proves that the lease is still ours.
	if err := c.writer.Tx(ctx, func(tx *store.Tx) error {
		sub.RepairedAt, sub.RepairStreak = store.At(tx.Now), sub.streak()+1
		if err := c.expectSecret(ctx, tx, sub); err != nil {
			return err
		}
		if made.verb == revive && sub.stalled() {
			// A flush that fails may have delivered any part of the queue.
			sub.StalledSince = sub.RepairedAt
		}
		return sub.save(ctx, tx)
	}); err != nil {
		return err
	}
	made.err = made.apply(ctx, repair)
	if class, _ := provider.Classify(made.err); class != provider.Transient {
		// It was refused, so whatever is listed from now on is not its doing.
		sub.AskedAt = made.before.AskedAt
	}
	return nil
}

// verify lists again. The listing decides what happened, whatever the repairs answered: a create
// that timed out may have worked, and one that succeeded may not have lasted.
func (c *check) verify(ctx context.Context, attempts []attempt) error {
	listing, err := c.list(ctx)
	if err != nil {
		return c.fail(ctx, fmt.Errorf("after a repair: %w", err))
	}
	c.listedAt = c.DB.Now()
	c.match(listing, false)
	return c.writer.Tx(ctx, func(tx *store.Tx) error {
		for _, made := range attempts {
			made.sub.hook.wasDown = false
			if err := c.judge(ctx, tx, made); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *check) judge(ctx context.Context, tx *store.Tx, made attempt) error {
	sub, drift := made.sub, made.sub.match.Drift
	class, _ := provider.Classify(made.err)
	if drift != made.before.Drift && drift != Unseen && (drift != Missing || made.err != nil) {
		worked := drift == None || made.err == nil && drift != Changed
		if worked {
			sub.action, sub.Rejection = made.past, ""
			c.Log.Info("hook "+made.past, "source", c.Name, "event", sub.declared.Label(), "hook", sub.hook.Label())
		}
		if err := c.observe(ctx, tx, sub); err != nil || worked {
			return err
		}
	}
	switch sub.Rejection = ""; {
	case made.err == nil:
		made.err = errors.New("the hook is " + sub.match.describe() + " even so")
	case class == provider.Rejected:
		sub.Rejection = text.Line(made.err.Error())
	default:
		// The provider's refusal is not an undoing, and the next check may try again.
		sub.RepairedAt, sub.RepairStreak = made.before.RepairedAt, made.before.RepairStreak
	}
	sub.repairErr = fmt.Errorf("%s %s: %w", made.verb, sub.declared.Label(), made.err)
	sub.action = "could not " + made.verb
	if err := sub.save(ctx, tx); err != nil {
		return err
	}
	return c.raiseUnrepaired(ctx, tx, sub)
}
