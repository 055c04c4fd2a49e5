package fake

import (
	"fmt"
	"net/http"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

const (
	memberPrefix = "5eed0000-0000-4000-8000-"
	cohortCents  = 500
)

type member struct {
	n                int
	note             string
	status           any
	started          time.Time
	charged          time.Time
	willPay, paid    int
	entitled         int
	shipping, erased bool
	gifted           bool
	history          []pledgeEvent
}

type pledgeEvent struct {
	kind  string
	at    time.Time
	cents int
}

// cohort is members who are alike, and so take no memory until one of them changes.
type cohort struct {
	end       int
	pledgedAt time.Time
}

// MemberID returns the id of the nth member, counted from 0.
func MemberID(n int) string { return fmt.Sprintf("%s%012d", memberPrefix, n) }

// Enrol adds many paying members who pledged at one time. No webhook fires.
func (c *Campaign) Enrol(members int, pledgedAt time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enrolled += members
	c.cohorts = append(c.cohorts, cohort{end: c.enrolled, pledgedAt: pledgedAt.Truncate(time.Millisecond)})
}

func (c *Campaign) member(n int) *member {
	if m, ok := c.touched[n]; ok {
		return m
	}
	m := &member{n: n}
	m.pledge(cohortCents, c.cohorts[sort.Search(len(c.cohorts), func(i int) bool { return c.cohorts[i].end > n })].pledgedAt)
	return m
}

// find returns nil for an id that no member has had.
func (c *Campaign) find(id string) *member {
	n, err := strconv.Atoi(strings.TrimPrefix(id, memberPrefix))
	if err != nil || n < 0 || n >= c.enrolled {
		return nil
	}
	return c.member(n)
}

func (m *member) pledge(cents int, at time.Time) {
	m.status, m.started, m.charged, m.willPay, m.entitled = "active_patron", at, at, cents, cents
	m.paid += cents
	m.history = append(m.history, pledgeEvent{"pledge_start", at, cents})
}

// Join adds a member who pledges so many cents, or with 0 a free one, and returns the id.
func (c *Campaign) Join(cents int) (id string) {
	c.happen(func() (resource, []string) {
		m, fired := &member{n: c.enrolled}, []string{"members:create"}
		c.touched[m.n], id = m, MemberID(m.n)
		c.enrolled++
		if cents > 0 {
			m.pledge(cents, c.now())
			fired = append(fired, "members:pledge:create")
		}
		return m.resource(nil), fired
	})
	return id
}

func (c *Campaign) change(id string, apply func(*member), fired ...string) {
	c.happen(func() (resource, []string) {
		m := c.find(id)
		c.touched[m.n] = m
		apply(m)
		return m.resource(nil), fired
	})
}

// Pledge starts a pledge of a free or former member.
func (c *Campaign) Pledge(id string, cents int) {
	c.change(id, func(m *member) { m.pledge(cents, c.now()) }, "members:pledge:create", "members:update")
}

// Gift has a free member redeem a gift, which is no pledge to Patreon's webhooks. How the API shows
// one is not documented; here it looks as much like a pledge as it could.
func (c *Campaign) Gift(id string) {
	c.change(id, func(m *member) { m.pledge(0, c.now()); m.gifted, m.entitled = true, cohortCents }, "members:update")
}

// Repledge changes the amount of a pledge.
func (c *Campaign) Repledge(id string, cents int) {
	c.change(id, func(m *member) {
		kind := "pledge_upgrade"
		if cents < m.willPay {
			kind = "pledge_downgrade"
		}
		m.willPay, m.entitled = cents, max(cents, m.entitled)
		m.history = append(m.history, pledgeEvent{kind, c.now(), cents})
	}, "members:pledge:update", "members:update")
}

// Cancel ends a pledge. The member stays active and entitled until Lapse.
func (c *Campaign) Cancel(id string) {
	c.change(id, func(m *member) {
		m.history = append(m.history, pledgeEvent{"pledge_delete", c.now(), m.willPay})
		m.willPay = 0
	}, "members:pledge:delete", "members:update")
}

// Lapse ends the period that a member who cancelled had paid for.
func (c *Campaign) Lapse(id string) {
	c.change(id, func(m *member) { m.status, m.entitled, m.gifted = "former_patron", 0, false }, "members:update")
}

// Charge takes a month's payment.
func (c *Campaign) Charge(id string) {
	c.change(id, func(m *member) {
		m.charged, m.paid = c.now(), m.paid+m.willPay
		m.history = append(m.history, pledgeEvent{"subscription", m.charged, m.willPay})
	}, "members:update")
}

// Annotate sets the creator's note on a member, which leaves no date.
func (c *Campaign) Annotate(id, note string) {
	c.change(id, func(m *member) { m.note = note }, "members:update")
}

// AddAddress gives a member a shipping address.
func (c *Campaign) AddAddress(id string) {
	c.change(id, func(m *member) { m.shipping = true }, "members:update")
}

// Leave removes a member.
func (c *Campaign) Leave(id string) {
	c.change(id, func(m *member) { m.erased, c.removed = true, c.removed+1 }, "members:delete")
}

// Rejoin brings back a member who left, under the same id.
func (c *Campaign) Rejoin(id string) {
	c.change(id, func(m *member) { m.erased, c.removed = false, c.removed-1 }, "members:create")
}

func (m *member) resource(hiddenHistory []string) resource {
	r := resource{
		kind: "member", id: MemberID(m.n), attributes: m.attributes,
		one:  map[string]resource{"address": {}, "campaign": campaign(CampaignID), "user": user(m.n)},
		many: map[string][]resource{"currently_entitled_tiers": nil, "pledge_history": nil},
	}
	if m.shipping {
		r.one["address"] = address(m.n)
	}
	if m.entitled > 0 {
		r.many["currently_entitled_tiers"] = []resource{tier(m.entitled)}
	}
	// Newest first: no order is documented.
	for i, event := range slices.Backward(m.history) {
		if !slices.Contains(hiddenHistory, event.kind) {
			r.many["pledge_history"] = append(r.many["pledge_history"], event.resource(m.n, i))
		}
	}
	return r
}

func (m *member) attributes() object {
	attributes := object{
		"campaign_lifetime_support_cents": m.paid, "currently_entitled_amount_cents": m.entitled, "email": fmt.Sprintf("member%d@example.com", m.n),
		"full_name": fmt.Sprintf("Member %d", m.n), "is_follower": false, "is_free_trial": false, "is_gifted": m.gifted,
		"last_charge_date": stamp(m.charged), "last_charge_status": nil, "lifetime_support_cents": m.paid, "next_charge_date": nil, "note": m.note,
		"patron_status": m.status, "pledge_cadence": nil, "pledge_relationship_start": stamp(m.started), "will_pay_amount_cents": m.willPay,
	}
	if m.paid > 0 {
		attributes["last_charge_status"], attributes["next_charge_date"], attributes["pledge_cadence"] = "Paid", stamp(m.charged.AddDate(0, 1, 0)), 1
	}
	return attributes
}

func (e pledgeEvent) resource(member, position int) resource {
	return resource{kind: "pledge-event", id: fmt.Sprintf("%s:%d%03d", e.kind, member+1, position), attributes: func() object {
		return object{
			"amount_cents": e.cents, "currency_code": "USD", "date": stamp(e.at), "payment_status": "Paid", "pledge_payment_status": "valid",
			"tier_id": tier(e.cents).id, "tier_title": fmt.Sprintf("Tier %d", e.cents), "type": e.kind,
		}
	}}
}

var memberIncludes = []string{"address", "campaign", "currently_entitled_tiers", "pledge_history", "user"}

func (c *Campaign) listMembers(r *http.Request) (object, *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, failure := c.viewOf(r, memberIncludes...)
	if failure != nil {
		return nil, failure
	}
	all := collection{positions: c.enrolled, total: c.enrolled - c.removed, pageLimit: 1000, at: func(n int) resource {
		if m := c.member(n); !m.erased {
			return m.resource(c.quirks.HiddenHistory)
		}
		return resource{}
	}}
	if slices.Contains(v.include, "pledge_history") {
		all.pageLimit = 500
	}
	return c.page(r, v, all)
}

func (c *Campaign) getMember(r *http.Request) (object, *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, failure := c.viewOf(r, memberIncludes...)
	if failure != nil {
		return nil, failure
	}
	if m := c.find(r.PathValue("id")); m != nil && !m.erased {
		return v.single(m.resource(c.quirks.HiddenHistory)), nil
	}
	return nil, notFound
}
