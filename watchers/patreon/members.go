package patreon

import (
	"cmp"
	"slices"
	"strings"
)

const (
	tiersRelation   = "currently_entitled_tiers"
	addressRelation = "address"
	historyRelation = "pledge_history"
)

var members = &kind{
	name: "members", resourceType: "member", scope: "campaigns.members",
	// The most that Patreon gives with the pledge history.
	pageSize: 500,
	attributes: strings.Fields(`
		campaign_lifetime_support_cents currently_entitled_amount_cents email full_name is_follower is_free_trial is_gifted
		last_charge_date last_charge_status lifetime_support_cents next_charge_date note patron_status pledge_cadence
		pledge_relationship_start will_pay_amount_cents`),
	private: []string{"note"},
	includes: []include{
		campaignInclude, userInclude,
		{name: tiersRelation, resourceType: "tier", bodyOnly: true, fields: strings.Fields(`
			amount_cents created_at description discord_role_ids edited_at image_url patron_count post_count published published_at
			remaining requires_shipping title unpublished_at url user_limit`)},
		{name: addressRelation, resourceType: "address", bodyOnly: true, fields: strings.Fields(`
			addressee city country created_at line_1 line_2 phone_number postal_code state`)},
		{name: historyRelation, resourceType: "pledge-event", fields: []string{"date", "type"}},
	},
	optional: []part{
		{name: "address", drops: []string{"include." + addressRelation}, lost: "addresses", scope: "campaigns.members.address"},
		{name: "email", drops: []string{"member.email"}, lost: "email addresses", scope: "campaigns.members[email]"},
		{name: historyRelation, drops: []string{"include." + historyRelation}},
		{name: "deprecated", drops: []string{"member.is_follower", "member.lifetime_support_cents", "user.vanity"}},
		{name: "tier", drops: []string{"tier."}, lost: "the included tiers' attributes"},
		campaignPart, profilePart,
	},
	update: memberUpdate, remove: memberDelete,
	undated: map[string]string{
		memberCreate: "members who joined for free",
		memberUpdate: "changes to members other than pledges and charges",
		memberDelete: "removed members",
	},
	dated: pledgeHistory, infer: inferForMember,
}

var triggerOfPledgeEvent = map[string]string{
	"pledge_start": pledgeCreate, "pledge_upgrade": pledgeUpdate, "pledge_downgrade": pledgeUpdate, "pledge_delete": pledgeDelete,
	"subscription": memberUpdate,
}

func pledgeHistory(e *entry) []change {
	var history []change
	for _, event := range e.related(historyRelation) {
		attributes := event.Get("attributes")
		trigger, date := triggerOfPledgeEvent[attributes.Get("type").Str], instantOf(timeOf(attributes.Get("date")))
		if trigger != "" && date != 0 {
			history = append(history, datedChange(trigger, date))
		}
	}
	slices.SortFunc(history, func(a, b change) int { return cmp.Or(cmp.Compare(a.Date, b.Date), byTrigger(a, b)) })
	for i := len(history) - 1; i >= 0; i-- {
		if history[i].oneTime() {
			history[i].Doubt = e.giftDoubt()
		}
		if history[i].Trigger == pledgeCreate {
			break
		}
	}
	var changes []change
	for i, event := range history {
		// All but the first pledge change a member who was there already.
		if changes = append(changes, event); event.Trigger != memberUpdate && (i > 0 || event.Trigger != pledgeCreate) {
			changes = append(changes, datedChange(memberUpdate, event.Date))
		}
	}
	return changes
}

// giftDoubt is about the member's current pledge.
func (e *entry) giftDoubt() string {
	if e.attribute("is_gifted").Bool() {
		return "the membership is a gift, for which Patreon sends no pledge event"
	}
	return ""
}

// hasPaid is false for a post.
func (e *entry) hasPaid() bool { return e.attributes.Get("campaign_lifetime_support_cents").Int() > 0 }

// inferForMember covers what the pledge history does not: it has nothing on free members, and has
// been reported to leave out upgrades and downgrades.
func inferForMember(s *sighting) {
	status, started := s.attribute("patron_status").Str, instantOf(timeOf(s.attribute("pledge_relationship_start")))
	if s.first {
		inferArrival(s, started)
	} else if s.differs() {
		s.journal(memberUpdate)
	}
	explains := func(history []change, trigger string) bool {
		return slices.ContainsFunc(history, func(c change) bool { return c.Trigger == trigger })
	}
	switch {
	case s.first && explains(s.history, pledgeCreate), explains(s.fresh, pledgeCreate):
	case started != 0 && status != "" && (s.first || s.changed("pledge_relationship_start")):
		pledged := s.journal(pledgeCreate)
		pledged.Date, pledged.Doubt = started, s.giftDoubt()
	case s.first:
	// A cancellation or a pause may bring the amount to 0, and is no change of pledge.
	case s.changed("will_pay_amount_cents") && s.attribute("will_pay_amount_cents").Int() > 0 && status != "former_patron" && !explains(s.fresh, pledgeUpdate):
		s.journal(pledgeUpdate)
	}
	// The status follows a cancellation only when the paid period ends, which may be a year later.
	if !s.first && s.changed("patron_status") && status == "former_patron" && !cancelled(s.history) {
		switch lapsed := s.journal(pledgeDelete); {
		case !s.linkage(historyRelation).Exists():
			lapsed.Doubt = "only the member's status shows it, which may have followed the cancellation by up to a year"
		case !s.hasPaid():
			lapsed.Doubt = "the member never paid, and Patreon sends no pledge event when a gift ends"
		}
	}
}

// inferArrival dates a member by the first pledge, since nothing else does. One who joined for
// free before that did so after the last snapshot.
func inferArrival(s *sighting, started instant) {
	oldest := started
	if len(s.history) > 0 {
		oldest = min(cmp.Or(started, s.history[0].Date), s.history[0].Date)
	}
	switch {
	case s.returned:
		s.journal(memberCreate)
	case len(s.history) > 0 && s.history[0].Trigger == pledgeCreate:
		s.record.Born = s.history[0].Date
		if s.earliest != 0 && s.earliest < s.record.Born {
			joined := s.journal(memberCreate)
			joined.Key, joined.At, joined.Inferred = s.record.Born, s.record.Born, false
		}
	case oldest != 0 && oldest < s.earliest:
		// The last snapshot should have had it.
		s.record.Born = oldest
	case s.earliest != 0:
		s.journal(memberCreate)
	}
}

func cancelled(history []change) bool {
	for _, event := range slices.Backward(history) {
		if event.Trigger == pledgeDelete || event.Trigger == pledgeCreate {
			return event.Trigger == pledgeDelete
		}
	}
	return false
}
