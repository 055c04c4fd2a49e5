package patreon

import (
	"hash/maphash"
	"slices"
)

var idSeed = maphash.MakeSeed()

// idSet holds a million ids in 10 MiB, as sorted hashes. A map of the ids would take ten times that.
type idSet struct {
	buckets [1024][]uint64
	size    int64
}

func (s *idSet) find(id string) (bucket *[]uint64, hash uint64, at int, found bool) {
	hash = maphash.String(idSeed, id)
	bucket = &s.buckets[hash%uint64(len(s.buckets))]
	at, found = slices.BinarySearch(*bucket, hash)
	return bucket, hash, at, found
}

func (s *idSet) has(id string) bool {
	_, _, _, found := s.find(id)
	return found
}

func (s *idSet) add(id string) {
	if bucket, hash, at, found := s.find(id); !found {
		*bucket = slices.Insert(*bucket, at, hash)
		s.size++
	}
}
