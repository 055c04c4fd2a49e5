package export

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/hookmedic/hookmedic/internal/seeded"
)

func root(id int) string {
	return fmt.Sprintf(`{"note":"\"__parentId\":\"gid://shopify/Order/999\" __parentId","id":"gid:\/\/shopify\/Order\/%d"}`+"\n", id)
}

func child(parent, n int) string {
	return fmt.Sprintf(`{"id":"gid://shopify/LineItem/%d", "__parentId" : "gid:\/\/shopify\/Order\/%d"}`+"\n", n, parent)
}

func read(dir, content string, want Counts) (*File, error) {
	return Read(dir, strings.NewReader(content), want, func(int64) {})
}

func TestLinesInAnyOrderAreJoined(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfNDistinct(rapid.IntRange(1, 200), 1, 20, rapid.ID).Draw(t, "ids")
		var lines []string
		owner := map[string]int{}
		for _, id := range ids {
			lines, owner[root(id)] = append(lines, root(id)), id
			for n := range rapid.IntRange(0, 4).Draw(t, "children") {
				lines, owner[child(id, n)] = append(lines, child(id, n)), id
			}
		}
		lines = rapid.Permutation(lines).Draw(t, "order")
		after := rapid.IntRange(0, 100).Draw(t, "after")
		var want, got []string
		for _, id := range slices.Sorted(slices.Values(ids)) {
			if id > after {
				want = append(want, strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return owner[line] != id }), ""))
			}
		}

		file, err := newFile(dir, rapid.IntRange(1, 10).Draw(t, "run length"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if err := file.read(strings.NewReader(strings.Join(lines, "")), Counts{Lines: int64(len(lines)), Records: int64(len(ids))}, func(int64) {}); err != nil {
			t.Fatal(err)
		}
		for record, err := range file.All(uint64(after)) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, string(record.Lines))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestFileCutAnywhereIsRefusedAndLeavesNothingBehind(t *testing.T) {
	dir, content := t.TempDir(), root(1)+child(1, 1)+root(2)
	for length := range len(content) + 1 {
		file, err := read(dir, content[:length], Counts{Bytes: int64(len(content)), Lines: 3, Records: 2})
		if (err == nil) != (length == len(content)) {
			t.Fatalf("%d of %d bytes: %v", length, len(content), err)
		}
		if err == nil {
			file.Close()
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Fatalf("left %v", left)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(root(1)+child(1, 1), int64(2), int64(1))
	f.Fuzz(func(t *testing.T, content string, lines, records int64) {
		file, err := read(t.TempDir(), content, Counts{Lines: lines, Records: records})
		if err != nil {
			return
		}
		defer file.Close()
		var yielded int64
		for record, err := range file.All(0) {
			if err != nil {
				t.Fatal(err)
			}
			for range strings.Lines(string(record.Lines)) {
				yielded++
			}
		}
		if yielded != lines {
			t.Fatalf("%d lines were counted and %d yielded", lines, yielded)
		}
	})
}
