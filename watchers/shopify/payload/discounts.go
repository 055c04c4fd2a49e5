package payload

import (
	"strconv"
	"strings"

	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
)

type allocation struct {
	Amount                   *string   `json:"amount"`
	AmountSet                *moneySet `json:"amount_set"`
	DiscountApplicationIndex int       `json:"discount_application_index"`
}

func newAllocation(a *admin.Allocation) allocation {
	return allocation{
		Amount:                   shopAmount(&a.AllocatedAmountSet),
		AmountSet:                set(&a.AllocatedAmountSet),
		DiscountApplicationIndex: a.DiscountApplication.Index,
	}
}

type discountApplication struct {
	TargetType       string  `json:"target_type"`
	Type             string  `json:"type"`
	Value            string  `json:"value"`
	ValueType        string  `json:"value_type"`
	AllocationMethod string  `json:"allocation_method"`
	TargetSelection  string  `json:"target_selection"`
	Code             *string `json:"code,omitempty"`
	Title            *string `json:"title,omitempty"`
	Description      *string `json:"description,omitempty"`
}

var discountTypes = map[string]string{
	"DiscountCodeApplication":      "discount_code",
	"ManualDiscountApplication":    "manual",
	"AutomaticDiscountApplication": "automatic",
	"ScriptDiscountApplication":    "script",
}

func valueType(d *admin.Discount) string {
	if d.Value.Percentage != nil {
		return "percentage"
	}
	return "fixed_amount"
}

func newDiscountApplication(d *admin.Discount) discountApplication {
	body := discountApplication{
		TargetType:       lower(d.TargetType),
		Type:             discountTypes[d.Typename],
		Value:            d.Value.Amount,
		ValueType:        valueType(d),
		AllocationMethod: lower(d.AllocationMethod),
		TargetSelection:  lower(d.TargetSelection),
		Code:             d.Code,
		Title:            d.Title,
		Description:      d.Description,
	}
	if d.Value.Percentage != nil {
		if body.Value = strconv.FormatFloat(*d.Value.Percentage, 'f', -1, 64); !strings.Contains(body.Value, ".") {
			body.Value += ".0"
		}
	}
	return body
}

type discountCode struct {
	Code   string  `json:"code"`
	Amount *string `json:"amount"`
	Type   string  `json:"type"`
}

// discountCodes adds up what each code took off, which GraphQL gives only line by line.
func (b *builder) discountCodes() []discountCode {
	if len(b.order.Discounts) == 0 {
		return nil
	}
	allocated := map[int][]admin.MoneyBag{}
	collect := func(allocations []admin.Allocation) {
		for _, a := range allocations {
			allocated[a.DiscountApplication.Index] = append(allocated[a.DiscountApplication.Index], a.AllocatedAmountSet)
		}
	}
	for i := range b.order.Lines {
		collect(b.order.Lines[i].DiscountAllocations)
	}
	for i := range b.order.ShippingLines {
		collect(b.order.ShippingLines[i].DiscountAllocations)
	}
	var codes []discountCode
	for _, d := range b.order.Discounts {
		if d.Code == nil {
			continue
		}
		code := discountCode{*d.Code, shopAmount(b.sum(allocated[d.Index])), valueType(&d)}
		if d.TargetType == "SHIPPING_LINE" {
			code.Type = "shipping"
		}
		codes = append(codes, code)
	}
	return codes
}
