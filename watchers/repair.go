package watchers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/text"
)

// repairGrace is how long a shutdown waits for a repair that has begun.
const repairGrace = 10 * time.Second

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
