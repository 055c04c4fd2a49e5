package payload

import (
	"strings"
	"sync"
	"time"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"
	"github.com/tidwall/gjson"
	"golang.org/x/text/currency"

	"github.com/hookmedic/hookmedic/watchers/shopify/admin"
)

// null is a key that Shopify's bodies have and its GraphQL API has no source for.
type null *struct{}

// scalar is a json.Number, a string or nil.
type scalar = any

// number turns digits into a JSON number without passing through a float, which would round ids
// above 2^53. Other text stays a string, and none is null.
func number(digits string) scalar {
	if digits == "" {
		return nil
	}
	if parsed := gjson.Parse(digits); parsed.Type == gjson.Number && parsed.Raw == digits && gjson.Valid(digits) {
		return json.Number(digits)
	}
	return digits
}

func id(gid string) scalar { return number(admin.Tail(gid)) }

func idOf(reference *admin.Reference) scalar { return id(value(reference).ID) }

// value returns what p points to, or the zero value.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// optional turns "" into null.
func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func lower[T ~string](enum T) string { return strings.ToLower(string(enum)) }

// list keeps an empty list from being written as null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func each[From, To any](from []From, convert func(*From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = convert(&from[i])
	}
	return to
}

// time writes t with the shop's offset, "+00:00" rather than "Z".
func (b *builder) time(t *time.Time) *string {
	if t == nil {
		return nil
	}
	return new(t.In(b.shop.Zone).Format("2006-01-02T15:04:05-07:00"))
}

type money struct {
	Amount       string `json:"amount"`
	CurrencyCode string `json:"currency_code"`
}

type moneySet struct {
	ShopMoney        money `json:"shop_money"`
	PresentmentMoney money `json:"presentment_money"`
}

var decimalsByCurrency sync.Map

func decimals(code string) int {
	if known, ok := decimalsByCurrency.Load(code); ok {
		return known.(int)
	}
	scale := 2
	if unit, err := currency.ParseISO(code); err == nil {
		scale, _ = currency.Standard.Rounding(unit)
	}
	decimalsByCurrency.Store(code, scale)
	return scale
}

// amount pads "12.5" to the currency's decimals. It never drops a digit that counts.
func amount(m admin.Money) string {
	whole, fraction, _ := strings.Cut(m.Amount, ".")
	scale := decimals(m.CurrencyCode)
	if len(fraction) == scale && whole != "" {
		return m.Amount
	}
	if whole == "" {
		whole = "0"
	}
	fraction = strings.TrimRight(fraction, "0")
	if fraction += strings.Repeat("0", max(scale-len(fraction), 0)); fraction == "" {
		return whole
	}
	return whole + "." + fraction
}

func shopAmount(bag *admin.MoneyBag) *string {
	if bag == nil {
		return nil
	}
	return new(amount(bag.ShopMoney))
}

func set(bag *admin.MoneyBag) *moneySet {
	if bag == nil {
		return nil
	}
	shop := money{amount(bag.ShopMoney), bag.ShopMoney.CurrencyCode}
	if bag.PresentmentMoney == bag.ShopMoney {
		return &moneySet{shop, shop}
	}
	return &moneySet{shop, money{amount(bag.PresentmentMoney), bag.PresentmentMoney.CurrencyCode}}
}

// sum adds amounts in the order's two currencies.
func (b *builder) sum(bags []admin.MoneyBag) *admin.MoneyBag {
	total := func(code string, side func(admin.MoneyBag) admin.Money) admin.Money {
		var total decimal.Decimal
		for _, bag := range bags {
			term, err := decimal.NewFromString(side(bag).Amount)
			if err != nil {
				b.doubt = "Shopify gave an amount that is not a number"
			}
			total = total.Add(term)
		}
		return admin.Money{Amount: total.String(), CurrencyCode: code}
	}
	return &admin.MoneyBag{
		ShopMoney:        total(b.order.CurrencyCode, func(bag admin.MoneyBag) admin.Money { return bag.ShopMoney }),
		PresentmentMoney: total(b.order.PresentmentCurrencyCode, func(bag admin.MoneyBag) admin.Money { return bag.PresentmentMoney }),
	}
}
