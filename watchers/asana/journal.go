package asana

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	json "github.com/goccy/go-json"
	"github.com/klauspost/compress/s2"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/window"
)

const (
	headPrefix = "head "
	// lastKey sorts after every key that shares its prefix.
	lastKey = "~"
)

// journal is our copy of one resource's event stream, as one user sees it. It is a head, and a
// page for each answer that had events. Pages sort in the order of the stream, under a stamp that
// none of their events is later than.
type journal struct {
	memory provider.Memory
	// name is the user and the slot.
	name     string
	resource string
}

// page is the events of one answer.
type page struct {
	// After is a time at which none of them had reached the stream.
	After  time.Time `json:"after"`
	Events []event   `json:"events"`
}

func (s *source) memory() provider.Memory { return s.host.Memory("asana " + s.workspace) }

func (s *source) journalOf(ctx context.Context, resource string) (journal, error) {
	me, err := s.whoami(ctx)
	if err != nil {
		return journal{}, err
	}
	return journal{memory: s.memory(), name: me.user + "/" + s.slot(resource), resource: resource}, nil
}

// slot is the resource, with a "+" for each earlier source that has it too. Sources share no
// journal, as one's sync token may be refused to another.
func (s *source) slot(resource string) string {
	slot := resource
	for s.othersKeep(slot) {
		slot += "+"
	}
	return slot
}

func (s *source) othersKeep(slot string) bool { return cmp.Or(s.claims.slots[slot], s) != s }

func (j journal) headKey() string { return headPrefix + j.name }

// pageKey is the least key of the pages stamped at t or later.
func (j journal) pageKey(t time.Time) string {
	return fmt.Sprintf("page %s %020d", j.name, max(t.UnixMicro(), 0))
}

func (j journal) endKey() string { return "page " + j.name + " " + lastKey }

// edit hands work the head, while no other goroutine or process can change the journal.
func (j journal) edit(ctx context.Context, work func(context.Context, provider.Editor, *head) error) error {
	return j.memory.Edit(ctx, j.name, func(ctx context.Context, editor provider.Editor) error {
		stored, err := j.memory.Get(ctx, j.headKey())
		if err != nil {
			return err
		}
		var h head
		if encoded, ok := stored[j.headKey()]; ok {
			if err := json.Unmarshal(encoded, &h); err != nil {
				return fmt.Errorf("read the journal's head: %w", err)
			}
		}
		return work(ctx, editor, &h)
	})
}

// save stores the events together with the token that follows them: Asana may refuse an earlier one.
func (j journal) save(ctx context.Context, editor provider.Editor, h *head, read page) error {
	values := map[string][]byte{}
	if len(read.Events) > 0 {
		h.Pages++
		values[fmt.Sprintf("%s %012d", j.pageKey(h.Stamp), h.Pages)] = pack(read)
	}
	values[j.headKey()] = compact(h)
	return editor.Put(ctx, values)
}

func pack(read page) []byte { return s2.Encode(nil, compact(read)) }

func unpack(packed []byte) (read page, err error) {
	if packed, err = s2.Decode(nil, packed); err == nil {
		err = json.Unmarshal(packed, &read)
	}
	return read, err
}

// pages yields those in a range of keys.
func (j journal) pages(ctx context.Context, from, to string) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		for entry, err := range j.memory.Scan(ctx, from, to) {
			var read page
			if err == nil {
				read, err = unpack(entry.Value)
			}
			if err != nil {
				yield(page{}, fmt.Errorf("read the journal: %w", err))
				return
			}
			if !yield(read, nil) {
				return
			}
		}
	}
}

// forget drops what is older than since, and the whole journal if nothing has read it since then.
func (j journal) forget(ctx context.Context, since time.Time) error {
	return j.edit(ctx, func(ctx context.Context, editor provider.Editor, h *head) error {
		// The head goes first, so that it never claims events that are gone.
		h.clip(since)
		if err := j.save(ctx, editor, h, page{}); err != nil {
			return err
		}
		if err := editor.Forget(ctx, j.pageKey(time.Time{}), j.pageKey(since)); err != nil || !h.Stamp.Before(since) {
			return err
		}
		return editor.Put(ctx, map[string][]byte{j.headKey(): nil})
	})
}

// stamp moves the head's stamp up to now, or to the newest event if Asana's clock is ahead of ours.
// It returns the time of that event.
func (h *head) stamp(events []event, now time.Time) (newest time.Time) {
	for _, e := range events {
		newest = window.Later(newest, e.CreatedAt.Time)
	}
	newest = window.Earlier(newest, now.Add(time.Hour))
	h.Stamp = window.Later(h.Stamp, window.Later(now, newest))
	return newest
}
