// Package memory is the providers' own part of the store: ordered keys with values that only they read.
package memory

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/hookmedic/hookmedic/internal/lease"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/store"
)

// page bounds the rows of one statement, and with them its memory and its hold on the writer.
const page = 250

// Memory implements provider.Memory.
type Memory struct {
	DB     *store.DB
	Leases *lease.Holder
	Name   string
}

// Keys are stored as bytes, since PostgreSQL would sort text by its locale.
func bytesOf(key string) []byte { return append([]byte{}, key...) }

func bytesOfEach(keys []string) [][]byte {
	all := make([][]byte, len(keys))
	for i, key := range keys {
		all[i] = bytesOf(key)
	}
	return all
}

// Get implements provider.Memory.
func (m Memory) Get(ctx context.Context, keys ...string) (map[string][]byte, error) {
	values := make(map[string][]byte, len(keys))
	for chunk := range slices.Chunk(keys, page) {
		var entries []provider.Entry
		if err := m.DB.Select(ctx, &entries, `SELECT key, value FROM memories WHERE name = ? AND key IN (?)`, m.Name, bytesOfEach(chunk)); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			values[entry.Key] = entry.Value
		}
	}
	return values, nil
}

// Scan implements provider.Memory.
func (m Memory) Scan(ctx context.Context, from, to string) iter.Seq2[provider.Entry, error] {
	return func(yield func(provider.Entry, error) bool) {
		for next := from; ; {
			var entries []provider.Entry
			if err := m.DB.Select(ctx, &entries, `SELECT key, value FROM memories WHERE name = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?`,
				m.Name, bytesOf(next), bytesOf(to), page); err != nil {
				yield(provider.Entry{}, err)
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			if len(entries) < page {
				return
			}
			next = entries[page-1].Key + "\x00"
		}
	}
}

// Edit implements provider.Memory.
func (m Memory) Edit(ctx context.Context, part string, work func(context.Context, provider.Editor) error) error {
	return m.Leases.Await(ctx, "memory "+m.Name+" "+part, func(ctx context.Context, held *lease.Lease) error {
		return work(ctx, editor{m, held})
	})
}

type editor struct {
	Memory
	writer store.Writer
}

func (e editor) Put(ctx context.Context, values map[string][]byte) error {
	if len(values) == 0 {
		return nil
	}
	var rows [][]any
	var deleted []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if value := values[key]; value != nil {
			rows = append(rows, []any{e.Name, bytesOf(key), value})
		} else {
			deleted = append(deleted, key)
		}
	}
	return e.writer.Tx(ctx, func(tx *store.Tx) error {
		for chunk := range slices.Chunk(deleted, page) {
			if err := tx.Exec(ctx, `DELETE FROM memories WHERE name = ? AND key IN (?)`, e.Name, bytesOfEach(chunk)); err != nil {
				return err
			}
		}
		return tx.Insert(ctx, `INSERT INTO memories (name, key, value) VALUES ? ON CONFLICT (name, key) DO UPDATE SET value = excluded.value`, rows)
	})
}

func (e editor) Forget(ctx context.Context, from, to string) error {
	for {
		// Searched outside the transaction, so that finding nothing costs no commit.
		var keys []string
		if err := e.DB.Select(ctx, &keys, `SELECT key FROM memories WHERE name = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?`,
			e.Name, bytesOf(from), bytesOf(to), 4*page); err != nil || len(keys) == 0 {
			return err
		}
		deletions := make(map[string][]byte, len(keys))
		for _, key := range keys {
			deletions[key] = nil
		}
		if err := e.Put(ctx, deletions); err != nil {
			return err
		}
	}
}
