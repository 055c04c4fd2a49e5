package patreon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// batchSize is how many records have their events committed at a time.
const batchSize = 250

// look reads members or posts from the API, and brings their records up to date. Several may run
// at once, in any process.
type look struct {
	*source
	kind     *kind
	progress func(step string, done, total int64)
	// recovery is nil for a snapshot, which needs no bodies.
	recovery *recovery

	without          []string
	campaignResource string
	seen             idSet
	// counted is the listing, and the records that were asked after.
	counted tally
	// unconfirmed counts the records that left the listing, and about which Patreon would not say more.
	unconfirmed int
}

func (s *source) newLook(k *kind, current *state, progress func(string, int64, int64)) *look {
	l := &look{source: s, kind: k, progress: progress, campaignResource: string(current.Campaign)}
	if progress == nil {
		l.progress = func(string, int64, int64) {}
	}
	if s.now() < current.RefusedAt.add(day) {
		l.without = current.Without
	}
	return l
}

// all reads the whole listing, and then asks after each record that was not in it.
func (l *look) all(ctx context.Context) (err error) {
	began, pages := l.now(), 0
	l.counted, err = walk(func(cursor string) (gjson.Result, error) {
		if pages++; cursor == "" {
			pages = 1
		}
		return l.page(ctx, cursor)
	})
	if err != nil {
		return fmt.Errorf("list the %s: %w", l.kind.name, err)
	}
	if err := l.absent(ctx, began); err != nil {
		return err
	}
	return l.editState(ctx, l.kind, func(current *state) {
		current.BeganAt, current.EndedAt = max(current.BeganAt, began), l.now()
		current.Pages, current.Counted, current.Campaign = pages, l.counted, []byte(l.campaignResource)
		if current.Since == 0 && l.keeping(l.kind) >= keepMarks {
			current.Since = current.EndedAt
		}
	})
}

func (l *look) page(ctx context.Context, cursor string) (gjson.Result, error) {
	askedAt := l.now()
	document, err := l.fetch(ctx, "/campaigns/"+l.campaign+"/"+l.kind.name, withCursor(url.Values{"page[count]": {strconv.Itoa(l.kind.pageSize)}}, cursor))
	if err != nil || !document.Get("data").IsArray() {
		return document, err
	}
	entries, err := l.entries(document)
	if err != nil {
		return document, err
	}
	// A listing that began again repeats itself.
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return l.seen.has(e.id) })
	total := document.Get("meta.pagination.total").Int()
	if err := l.take(ctx, entries, reading{askedAt: askedAt, mayBeOld: true, pages: int(total)/l.kind.pageSize + 1}); err != nil {
		return document, err
	}
	l.progress("reading "+l.kind.name, l.seen.size, total)
	return document, nil
}

func (l *look) entries(document gjson.Result) ([]*entry, error) {
	entries, campaign, err := entriesOf(l.kind, document)
	l.campaignResource = cmp.Or(campaign, l.campaignResource)
	return entries, err
}

// absent asks after records only if the listing was complete. Even then only the API's own 404 is a
// deletion, since receivers revoke access and delete content on one.
func (l *look) absent(ctx context.Context, began instant) error {
	var buried []*entry
	cut := l.counted.cut()
	for stored, err := range l.memory().Scan(ctx, l.kind.recordKey(""), l.kind.recordKey(lastKey)) {
		if err != nil {
			return err
		}
		id := strings.TrimPrefix(stored.Key, l.kind.recordKey(""))
		if l.seen.has(id) {
			continue
		}
		known, err := decode[record](stored.Value)
		if err != nil {
			return err
		}
		switch {
		case known.Gone:
			if buried = append(buried, l.goneEntry(id)); len(buried) == batchSize {
				err, buried = l.revisit(ctx, buried, began), nil
			}
		case !cut:
			l.counted.Listed++
			err = l.confirm(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return l.revisit(ctx, buried, began)
}

func (l *look) goneEntry(id string) *entry { return &entry{id: id, kind: l.kind, gone: true} }

// revisit gives a recovery the records that were already known to be gone.
func (l *look) revisit(ctx context.Context, buried []*entry, began instant) error {
	if l.recovery == nil {
		return nil
	}
	return l.take(ctx, buried, reading{askedAt: began, mayBeOld: true})
}

func (l *look) confirm(ctx context.Context, id string) error {
	l.progress("asking after "+l.kind.name+" that have left the listing", 0, 0)
	askedAt := l.now()
	switch err := l.one(ctx, id); {
	case refusedWith(err) == http.StatusNotFound:
		return l.take(ctx, []*entry{l.goneEntry(id)}, reading{askedAt: askedAt})
	case withheld(err):
		l.unconfirmed++
		return nil
	default:
		return err
	}
}

// withheld reports whether Patreon refuses one record, which must not hold up all the others.
func withheld(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusGone}, refusedWith(err))
}

// one reads a single record. Its 404 is returned like any other error.
func (l *look) one(ctx context.Context, id string) error {
	askedAt := l.now()
	document, err := l.fetch(ctx, "/"+l.kind.name+"/"+id, url.Values{})
	if err != nil {
		return fmt.Errorf("read %s %s: %w", l.kind.resourceType, id, err)
	}
	entries, err := l.entries(document)
	if err != nil {
		return err
	}
	if len(entries) != 1 || entries[0].id != id {
		return provider.Errorf(provider.Transient, "the answer is not about %s %s", l.kind.resourceType, id)
	}
	return l.take(ctx, entries, reading{askedAt: askedAt})
}

// reading says where some entries came from.
type reading struct {
	askedAt instant
	// mayBeOld leaves an entry unseen if another look has since stored something else. It is then
	// asked after on its own.
	mayBeOld bool
	// pages is the size of the listing, where that is told.
	pages int
}

// take stores what the entries show, and then hands their events to the recovery.
func (l *look) take(ctx context.Context, entries []*entry, read reading) error {
	if len(entries) == 0 {
		return nil
	}
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = l.kind.recordKey(e.id)
	}
	var found []finding
	keeps := l.keeping(l.kind)
	err := l.edit(ctx, l.kind, func(ctx context.Context, current *state, writes map[string][]byte) error {
		stored, err := l.memory().Get(ctx, keys...)
		if err != nil {
			return err
		}
		if current.Pages = max(current.Pages, read.pages); keeps < keepMarks {
			current.Since = 0
		}
		now := l.now()
		for i, e := range entries {
			known, err := decode[record](stored[keys[i]])
			if err != nil {
				return err
			}
			s, before := sight(e, known, current, now), known.Version
			if e.gone && before == 0 || read.mayBeOld && before >= read.askedAt && s.differs() {
				continue
			}
			l.seen.add(e.id)
			if s.advance(keeps == keepCopies); known.Lent && known.Version != before {
				writes[changedKey(before, e.id)], writes[changedKey(known.Version, e.id)] = nil, []byte{1}
			}
			if events := l.recovery.eventsOf(e.id, known, s.history); len(events) > 0 {
				found = append(found, finding{e, known, events})
				if l.recovery.sends(events) {
					known.Lent = true
					current.lend(e.id, now)
				}
			}
			if keeps >= keepMarks || known.Lent {
				if err := putChanged(writes, keys[i], stored[keys[i]], known); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(found, batchSize) {
		if err := l.commit(ctx, batch, read.askedAt); err != nil {
			return err
		}
	}
	return nil
}
