package demo

import (
	"fmt"

	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

// Result sets the shop's orders beside what the receiver verified.
type Result struct {
	Orders    int `json:"orders"`
	Live      int `json:"live"`
	Recovered int `json:"recovered"`
	Missing   int `json:"missing"`
	// Surplus counts repeats, and receipts of orders that the shop does not have.
	Surplus int `json:"surplus"`
	Forged  int `json:"bad_signatures"`
	// Match is set if the receiver has each order exactly once.
	Match bool `json:"match"`
}

func tally(orders []fake.Order, receipts []fake.Receipt, forged int) Result {
	result := Result{Orders: len(orders), Forged: forged}
	awaited := map[uint64]bool{}
	for _, order := range orders {
		awaited[order.ID] = true
	}
	for _, receipt := range receipts {
		switch {
		case !awaited[receipt.OrderID]:
			result.Surplus++
		case receipt.Recovered:
			result.Recovered++
		default:
			result.Live++
		}
		delete(awaited, receipt.OrderID)
	}
	result.Missing = len(awaited)
	result.Match = result.Missing+result.Surplus+result.Forged == 0
	return result
}

func (p *play) compare() Result {
	result := tally(p.shop.Orders(), p.receiver.Receipts(), p.receiver.Forged())
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, `
Orders in the shop        %3d
Verified by the receiver  %3d  (%d live, %d recovered)
Missing                   %3d
Twice                     %3d
Bad signatures            %3d
`, result.Orders, result.Live+result.Recovered, result.Live, result.Recovered, result.Missing, result.Surplus, result.Forged)
	if result.Match {
		fmt.Fprintln(p.out, "\nThe receiver has every order exactly once. The held events are orders from around the outage that\nit already had; hookmedic could not know that, so it asked instead of sending them twice.")
	}
	return result
}
