package filter

import (
	"strings"
	"testing"
)

var body = []byte(`{"id":820000000000000001,"total_price":"12.50","test":false,"note":null,"name":"Big Sale","zip":"01101",
	"tags":"vip, new","created_at":"2027-01-02T10:00:00-05:00","customer":null,"token":null,"refunds":[],
	"line_items":[{"sku":"A-1","quantity":1},{"sku":"B:2","quantity":5}]}`)

func TestMatch(t *testing.T) {
	for want, filters := range map[Result][]string{
		Yes: {
			"", "id:*", "id:820000000000000001", "total_price:12.5", "total_price:>9", "total_price:<=12.50", "test:false", `name:"Big Sale"`, "name:'Big Sale'",
			"name:Big*", `line_items.sku:B\:2`, "line_items.quantity:>4", "-note:*", "NOT(test:true)", "test:true OR id:*", "test:false id:*",
			"(test:true OR zip:01101) AND -line_items.sku:C", "created_at:>'2027-01-02T14:59:00Z'", "tags:vip*", "token:x OR id:*",
		},
		No: {
			"id:820000000000000002", "total_price:>100", "name:Big", `name:"big sale"`, "note:*", "zip:1101", "customer.id:*", "refunds.id:*",
			"-line_items.sku:A-1", "test:false AND note:x", "tags:old", "token:x AND test:true",
		},
		Unsure: {"token:x", "-token:x", "no_such_field:1", "tags:new", "note:null", "id:* OR test:true AND test:true"},
	} {
		for _, source := range filters {
			filter, err := Parse(source)
			if err != nil {
				t.Errorf("%q: %v", source, err)
			} else if got := filter.Match(body, []string{"token"}); got != want {
				t.Errorf("%q = %v, want %v", source, got, want)
			}
		}
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, source := range []string{"word", "(a:1", "a:1)", "a:1 AND", "a:", `a:"open`, "()", "a:1 or b:2", strings.Repeat("(", 40) + "a:1" + strings.Repeat(")", 40)} {
		if _, err := Parse(source); err == nil {
			t.Errorf("%q was accepted", source)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(`(line_items.sku:A* OR total_price:>=1e9) AND NOT name:"a \" b"`)
	f.Fuzz(func(t *testing.T, source string) {
		filter, err := Parse(source)
		if err != nil {
			return
		}
		if negated, err := Parse("NOT (" + source + " )"); err == nil && negated.Match(body, nil) != Yes-filter.Match(body, nil) {
			t.Fatalf("NOT does not invert %q", source)
		}
	})
}
