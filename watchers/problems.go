package watchers

import (
	"context"
	"fmt"
	"strings"

	"github.com/hookmedic/hookmedic/alerting"
	"github.com/hookmedic/hookmedic/internal/catalog"
	"github.com/hookmedic/hookmedic/internal/gap"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/text"
)

func unknownProblem(sourceID int64) string { return fmt.Sprintf("unknown %d", sourceID) }
func unseenProblem(sourceID int64) string  { return fmt.Sprintf("unseen %d", sourceID) }

func repairProblem(hookID int64, key string) string { return fmt.Sprintf("repair %d %s", hookID, key) }
func secretProblem(hookID int64, key string) string { return fmt.Sprintf("secret %d %s", hookID, key) }

func (c *check) raiseUnknown(ctx context.Context, tx *store.Tx, cause error) error {
	return alerting.Raise(ctx, tx, "unknown "+c.Type.Name, alerting.Problem{
		Key: unknownProblem(c.ID), Severity: alerting.Error, Since: c.CheckedAt,
		Title:  fmt.Sprintf("Cannot check the hooks of %s at %s", c.Name, c.Type.Title),
		Detail: fmt.Sprintf("%v. Their state is unknown, so nothing is repaired.", cause),
		Next:   "hookmedic check --source " + c.Name,
	})
}

// UnseenAdvice says what to do about a source none of whose hooks has been seen.
func UnseenAdvice(source *catalog.Source) string {
	return fmt.Sprintf("%s If the hooks are really gone, run: hookmedic repair --source %s --create --since WHEN", source.Type.Policy.UnseenHint, source.Name)
}

func (c *check) raiseUnseen(ctx context.Context, tx *store.Tx) error {
	return alerting.Raise(ctx, tx, "unseen "+c.Type.Name, alerting.Problem{
		Key: unseenProblem(c.ID), Severity: alerting.Critical,
		Title:  fmt.Sprintf("%s lists none of the hooks declared for %s", c.Type.Title, c.Name),
		Detail: fmt.Sprintf("None has been seen as %s. Nothing was created: if they exist elsewhere, every event would arrive twice.", c.identity),
		Next:   UnseenAdvice(c.Source),
	})
}

func (c *check) gapTitle(sub *watched) string {
	what := sub.Key + " of " + c.Name
	switch sub.gap.Cause {
	case gap.ReceiverDown:
		return fmt.Sprintf("The receiver of %s is down (%s)", what, secret.URL(sub.hook.URL))
	case gap.Missing:
		return fmt.Sprintf("The hook %s is gone from %s", what, c.Type.Title)
	case gap.Replaced:
		return fmt.Sprintf("The hook %s was removed and re-created between two checks", what)
	case gap.Changed:
		return fmt.Sprintf("The hook %s was changed at %s", what, c.Type.Title)
	default:
		return fmt.Sprintf("The hook %s is %s at %s", what, sub.gap.Cause, c.Type.Title)
	}
}

// raiseGap tells of a gap that is open or has just closed. Backfill resolves it, with the account.
func (c *check) raiseGap(ctx context.Context, tx *store.Tx, sub *watched) error {
	g := sub.gap
	problem := alerting.Problem{Key: g.ProblemKey(), Severity: alerting.Critical, Title: c.gapTitle(sub), Next: "hookmedic gaps --source " + c.Name}
	if g.Cause == gap.ReceiverDown {
		problem.Severity, problem.Since = alerting.Error, g.Since
	}
	switch {
	case g.Phase != gap.Open && sub.action != "":
		problem.Detail = fmt.Sprintf("hookmedic has %s it, and is recovering gap %d, %s.", sub.action, g.ID, g.Window())
	case g.Phase != gap.Open:
		problem.Detail = fmt.Sprintf("It works again, and hookmedic is recovering gap %d, %s.", g.ID, g.Window())
	case sub.hook.down != "":
		problem.Detail = fmt.Sprintf("The receiver does not answer (%s). Gap %d is open %s; repair and recovery start when it does.", sub.hook.down, g.ID, g.Window())
		problem.Next = "Bring the receiver back. To follow: hookmedic status"
	default:
		problem.Detail = fmt.Sprintf("Gap %d is open %s.", g.ID, g.Window())
		problem.Next = "Unless hookmedic run is running: hookmedic repair --source " + c.Name
	}
	if g.Undated {
		problem.Next = gap.DateAdvice(c.Name)
	}
	return alerting.Raise(ctx, tx, sub.hook.Outage(), problem)
}

// raiseUnrepaired tells of drift that a repair has left. Waiting for the receiver is told by the gap.
func (c *check) raiseUnrepaired(ctx context.Context, tx *store.Tx, sub *watched) error {
	what := sub.Key + " of " + c.Name
	problem := alerting.Problem{Key: repairProblem(sub.HookID, sub.Key), Severity: alerting.Critical, Title: "Cannot repair " + what}
	switch {
	case sub.repairErr != nil:
		problem.Detail = fmt.Sprintf("%v. It is tried again at each check.", sub.repairErr)
		problem.Next = "Remove the cause, then run: hookmedic repair --source " + c.Name
	case sub.match.Drift == Unseen || sub.match.Drift == Failing || sub.hook.down != "":
		return nil
	case c.remedyFor(sub) == nil:
		problem.Detail = fmt.Sprintf("It is %s, and %s's API cannot mend that.", sub.match.describe(), c.Type.Title)
		problem.Next = "Repair it by hand at " + c.Type.Title + "."
	default:
		problem.Title = "The repair of " + what + " keeps being undone"
		problem.Detail = fmt.Sprintf("It is %s again after %d repairs. The next waits until %s.", sub.match.describe(), sub.streak(), text.Time(c.backoffUntil(sub)))
		problem.Next = "Find what else manages this hook, then run: hookmedic repair --force --source " + c.Name
	}
	return alerting.Raise(ctx, tx, sub.hook.Outage(), problem)
}

func (c *check) raiseHandover(ctx context.Context, tx *store.Tx, sub *watched) error {
	return alerting.Raise(ctx, tx, sub.hook.Outage(), alerting.Problem{
		Key: secretProblem(sub.HookID, sub.Key), Severity: alerting.Critical,
		Title:  fmt.Sprintf("The hook %s of %s has a new secret that the receiver does not know", sub.Key, c.Name),
		Detail: c.Type.Title + " issued it when the hook was re-created, and hookmedic has saved it.",
		Next:   sub.Handover,
	})
}

func (m Match) describe() string {
	if m.Drift == Changed {
		return "changed (" + strings.Join(m.Differences, ", ") + ")"
	}
	return string(m.Drift)
}
