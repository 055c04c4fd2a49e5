package stage

import "testing"

func TestAnyDifferenceIsNoMatch(t *testing.T) {
	for name, c := range map[string]struct {
		received []string
		forged   int
		match    bool
	}{
		"same": {received: []string{"b", "a"}, match: true}, "missing": {received: []string{"a"}}, "twice": {received: []string{"a", "b", "b"}},
		"wrong id": {received: []string{"a", "c"}}, "bad signature": {received: []string{"a", "b"}, forged: 1},
	} {
		var arrivals []Arrival
		for _, id := range c.received {
			arrivals = append(arrivals, Arrival{ID: id})
		}
		if got := Compare([]string{"a", "b"}, arrivals, c.forged); got.Match != c.match {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
