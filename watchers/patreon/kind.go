package patreon

import (
	"net/url"
	"slices"
	"strings"
)

// kind is members or posts: how they are asked for, and what their changes mean.
type kind struct {
	// name is the plural, as paths and triggers have it.
	name, resourceType, scope string
	pageSize                  int
	// attributes is also the order of a record's marks and of its copy, so it may only grow at its end.
	attributes []string
	// private attributes are never copied.
	private  []string
	includes []include
	optional []part

	update, remove string
	// undated are the triggers that only a snapshot can show, with what a gap loses without one.
	undated map[string]string
	// dated returns the events that Patreon itself dates, oldest first.
	dated func(*entry) []change
	// infer journals the other events that a sighting implies.
	infer func(*sighting)
}

var kinds = []*kind{members, posts}

type include struct {
	name, resourceType string
	fields             []string
	// bodyOnly fields are not worth their size in a snapshot.
	bodyOnly bool
}

// part is what a request can do without, if the token lacks its scope or Patreon has retired it.
type part struct {
	name string
	// drops are the starts of "include.NAME" and "TYPE.FIELD".
	drops []string
	// lost is empty if Patreon's own deliveries would lack it too, or if no body has it.
	lost, scope string
}

var (
	campaignInclude = include{name: "campaign", resourceType: "campaign", fields: strings.Fields(`
		created_at creation_name discord_server_id google_analytics_id has_rss has_sent_rss_notify image_small_url image_url
		is_charged_immediately is_monthly is_nsfw main_video_embed main_video_url one_liner patron_count pay_per_name pledge_url
		published_at rss_artwork_url rss_feed_title summary thanks_embed thanks_msg thanks_video_url url vanity`)}
	userInclude = include{name: "user", resourceType: "user", bodyOnly: true, fields: strings.Fields(`
		about created first_name full_name hide_pledges image_url is_creator last_name like_count social_connections thumb_url url vanity`)}

	campaignPart = part{name: "campaign", drops: []string{"include.campaign"}, lost: "the included campaign", scope: "campaigns"}
	profilePart  = part{name: "profile", drops: []string{"user."}, lost: "the included user's attributes"}
)

func (k *kind) owns(trigger string) bool { return strings.HasPrefix(trigger, k.name+":") }

// query asks for everything but the named parts. Patreon sends nothing that is not asked for, and
// refuses an empty list of fields.
func (k *kind) query(without []string, bodies bool) url.Values {
	dropped := func(name string) bool {
		return slices.ContainsFunc(k.optional, func(p part) bool {
			return slices.Contains(without, p.name) && slices.ContainsFunc(p.drops, func(start string) bool { return strings.HasPrefix(name, start) })
		})
	}
	query := url.Values{}
	ask := func(resourceType string, fields []string) {
		if fields = slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return dropped(resourceType + "." + field) }); len(fields) > 0 {
			query.Set("fields["+resourceType+"]", strings.Join(fields, ","))
		}
	}
	ask(k.resourceType, k.attributes)
	var names []string
	for _, related := range k.includes {
		if dropped("include." + related.name) {
			continue
		}
		if names = append(names, related.name); bodies || !related.bodyOnly {
			ask(related.resourceType, related.fields)
		}
	}
	query.Set("include", strings.Join(names, ","))
	return query
}
