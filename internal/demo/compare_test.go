package demo

import (
	"testing"

	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

func TestAnyDifferenceFailsTheDemo(t *testing.T) {
	orders := []fake.Order{{ID: 1}, {ID: 2}}
	for name, c := range map[string]struct {
		received []uint64
		forged   int
		match    bool
	}{
		"same": {received: []uint64{2, 1}, match: true}, "missing": {received: []uint64{1}}, "twice": {received: []uint64{1, 2, 2}},
		"wrong id": {received: []uint64{1, 3}}, "bad signature": {received: []uint64{1, 2}, forged: 1},
	} {
		var receipts []fake.Receipt
		for _, id := range c.received {
			receipts = append(receipts, fake.Receipt{OrderID: id})
		}
		if got := tally(orders, receipts, c.forged); got.Match != c.match {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
