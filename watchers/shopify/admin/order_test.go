package admin

import (
	"fmt"
	"strings"
	"testing"
)

const orderLine = `{"id":"gid://shopify/Order/1","createdAt":"2027-01-01T00:00:00Z","updatedAt":"2027-01-0%dT00:00:00Z","note":%s}` + "\n"

func TestOrderExportedTwiceIsReadOnceAtItsLatest(t *testing.T) {
	const line = `{"__typename":"LineItem","id":"gid://shopify/LineItem/5","quantity":%d}` + "\n"
	order, err := DecodeOrder(fmt.Appendf(nil, orderLine+line+orderLine+line, 1, `"old"`, 1, 2, `"__typename"`, 2))
	if err != nil || *order.Note != "__typename" || len(order.Lines) != 1 || order.Lines[0].Quantity != 2 {
		t.Fatalf("%+v, %v", order, err)
	}
}

func TestDamagedOrderIsAnErrorWithoutItsData(t *testing.T) {
	for _, lines := range []string{
		fmt.Sprintf(orderLine, 1, `["private"]`),
		fmt.Sprintf(orderLine, 1, `"private`),
		`{"id":"gid://shopify/Order/1","note":"private"}`,
		`{"__typename":"LineItem","title":"private"}`,
		fmt.Sprintf(orderLine, 1, "null") + `{"id":"gid://shopify/LineItem/5","title":"private","__parentId":"gid://shopify/Order/1"}`,
		fmt.Sprintf(orderLine, 1, "null") + `{"__typename":"Surprise","title":"private"}`,
	} {
		if _, err := DecodeOrder([]byte(lines)); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: error = %v", lines, err)
		}
	}
}

func FuzzDecodeOrder(f *testing.F) {
	f.Add(fmt.Appendf(nil, orderLine+`{"__typename":"DiscountCodeApplication","index":0,"value":{"percentage":1}}`, 1, `"\ud83d\ude00 \/"`))
	f.Fuzz(func(t *testing.T, lines []byte) {
		if order, err := DecodeOrder(lines); err == nil && (order.Id == "" || order.CreatedAt.IsZero()) {
			t.Fatal("accepted an order that cannot be placed in a window")
		}
	})
}
