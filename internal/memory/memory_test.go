package memory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hookmedic/hookmedic/internal/lease"
	"github.com/hookmedic/hookmedic/internal/provider"
	_ "github.com/hookmedic/hookmedic/internal/seeded"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
)

func TestMemoryIsAnOrderedMap(t *testing.T) {
	db := storetest.Open(t, storetest.Location(t))
	leases, err := lease.NewHolder(db)
	if err != nil {
		t.Fatal(err)
	}
	defer leases.Close()
	ctx, runs := t.Context(), 0
	// Letters that a locale sorts otherwise, and bytes that are no text.
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte("aB_ \x00\xff")), 0, 3), func(b []byte) string { return string(b) })
	rapid.Check(t, func(t *rapid.T) {
		runs++
		m, model := Memory{DB: db, Leases: leases, Name: fmt.Sprint(runs)}, map[string][]byte{}
		for _, key := range rapid.SliceOf(keys).Draw(t, "keys") {
			model[key] = []byte(key + "!")
		}
		for i := range rapid.SampledFrom([]int{0, 0, 0, 0, page, page + 1}).Draw(t, "bulk") {
			model[fmt.Sprint("a", i)] = []byte("x")
		}
		deleted, from, to := keys.Draw(t, "deleted"), keys.Draw(t, "from"), keys.Draw(t, "to")
		if err := m.Edit(ctx, "", func(ctx context.Context, editor provider.Editor) error {
			return errors.Join(editor.Put(ctx, model), editor.Put(ctx, map[string][]byte{deleted: nil}), editor.Forget(ctx, from, to))
		}); err != nil {
			t.Fatal(err)
		}
		asked := slices.Collect(maps.Keys(model))
		maps.DeleteFunc(model, func(key string, _ []byte) bool { return key == deleted || key >= from && key < to })
		var scanned []string
		for entry, err := range m.Scan(ctx, "", "\xff\xff\xff\xff") {
			if err != nil {
				t.Fatal(err)
			}
			scanned = append(scanned, entry.Key)
		}
		got, err := m.Get(ctx, asked...)
		if err != nil || !maps.EqualFunc(got, model, slices.Equal) || !slices.Equal(scanned, slices.Sorted(maps.Keys(model))) {
			t.Fatalf("got %q and %q, want %q: %v", got, scanned, model, err)
		}
	})
}
