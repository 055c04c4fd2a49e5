package export

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
)

const (
	extentBytes = 24
	// runLength is how many extents are sorted in memory at a time.
	runLength = 1 << 16
)

// extent is a stretch of neighbouring lines that belong to one record.
type extent struct {
	id             uint64
	offset, length int64
}

func (a extent) compare(b extent) int {
	return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.offset, b.offset))
}

// index sorts extents on disk: it writes sorted runs, and merges them as they are read.
type index struct {
	file      *scratch
	runLength int
	pending   []extent
	// runEnds are the offsets in the file at which each run ends.
	runEnds []int64
	size    int64
}

func (x *index) add(next extent) error {
	if len(x.pending) > 0 {
		if last := &x.pending[len(x.pending)-1]; last.id == next.id && last.offset+last.length == next.offset {
			last.length += next.length
			return nil
		}
	}
	if x.pending = append(x.pending, next); len(x.pending) == x.runLength {
		return x.flush()
	}
	return nil
}

func (x *index) flush() error {
	slices.SortFunc(x.pending, extent.compare)
	encoded := make([]byte, 0, len(x.pending)*extentBytes)
	for _, e := range x.pending {
		for _, field := range [...]uint64{e.id, uint64(e.offset), uint64(e.length)} {
			encoded = binary.LittleEndian.AppendUint64(encoded, field)
		}
	}
	x.size += int64(len(encoded))
	x.pending, x.runEnds = x.pending[:0], append(x.runEnds, x.size)
	_, err := x.file.Write(encoded)
	return err
}

func (x *index) sorted() iter.Seq2[extent, error] {
	return func(yield func(extent, error) bool) {
		var heads runs
		advance := func(r *run) bool {
			var encoded [extentBytes]byte
			_, err := io.ReadFull(r.reader, encoded[:])
			if err == nil {
				read := binary.LittleEndian.Uint64
				r.head = extent{read(encoded[:]), int64(read(encoded[8:])), int64(read(encoded[16:]))}
				heap.Push(&heads, r)
			} else if !errors.Is(err, io.EOF) {
				yield(extent{}, fmt.Errorf("%w: %w", ErrDisk, err))
				return false
			}
			return true
		}
		var start int64
		for _, end := range x.runEnds {
			if !advance(&run{reader: bufio.NewReader(io.NewSectionReader(x.file.file, start, end-start))}) {
				return
			}
			start = end
		}
		for len(heads) > 0 {
			lowest := heap.Pop(&heads).(*run)
			if !yield(lowest.head, nil) || !advance(lowest) {
				return
			}
		}
	}
}

type run struct {
	reader *bufio.Reader
	head   extent
}

// runs is a heap by each run's next extent.
type runs []*run

func (r runs) Len() int           { return len(r) }
func (r runs) Less(i, j int) bool { return r[i].head.compare(r[j].head) < 0 }
func (r runs) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(x any)        { *r = append(*r, x.(*run)) }
func (r *runs) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}
