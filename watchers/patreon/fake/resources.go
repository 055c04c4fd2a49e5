package fake

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

var founded = time.Date(2021, time.March, 1, 9, 0, 0, 0, time.UTC)

var pathOf = map[string]string{
	"member": "members", "post": "posts", "campaign": "campaigns", "user": "user", "address": "address", "client": "clients", "webhook": "webhooks",
}

// fieldsOf has the attributes that can be asked for, by type.
var fieldsOf = func() map[string][]string {
	fields := map[string][]string{}
	for _, r := range []resource{
		campaign(CampaignID), tier(1), user(0), address(0), (&member{}).resource(nil), pledgeEvent{}.resource(0, 0), (&post{}).resource(), (&hook{}).resource(),
	} {
		fields[r.kind] = slices.Collect(maps.Keys(r.attributes()))
	}
	return fields
}()

func campaign(id string) resource {
	return resource{kind: "campaign", id: id, attributes: func() object {
		return object{
			"created_at": stamp(founded), "creation_name": "maps & <atlases>", "discord_server_id": nil, "google_analytics_id": nil,
			"has_rss": false, "has_sent_rss_notify": false, "image_small_url": "https://cdn.example.com/campaign-small.png",
			"image_url": "https://cdn.example.com/campaign.png", "is_charged_immediately": true, "is_monthly": true, "is_nsfw": false,
			"main_video_embed": nil, "main_video_url": nil, "one_liner": nil, "patron_count": 12, "pay_per_name": "month",
			"pledge_url": "/join/atlases", "published_at": stamp(founded), "rss_artwork_url": nil, "rss_feed_title": nil, "summary": nil,
			"thanks_embed": nil, "thanks_msg": nil, "thanks_video_url": nil, "url": "https://www.patreon.com/atlases", "vanity": "atlases",
		}
	}}
}

// tier is the one that costs so many cents.
func tier(cents int) resource {
	id := numbered(7_000_000, cents)
	return resource{kind: "tier", id: id, attributes: func() object {
		return object{
			"amount_cents": cents, "created_at": stamp(founded), "description": "", "discord_role_ids": nil, "edited_at": stamp(founded),
			"image_url": nil, "patron_count": 3, "post_count": 0, "published": true, "published_at": stamp(founded), "remaining": nil,
			"requires_shipping": false, "title": fmt.Sprintf("Tier %d", cents), "unpublished_at": nil,
			"url": "/join/atlases/checkout?rid=" + id, "user_limit": nil,
		}
	}}
}

func user(n int) resource {
	id := numbered(40_000_000, n)
	return resource{kind: "user", id: id, attributes: func() object {
		connections := object{}
		for _, service := range []string{"deviantart", "discord", "facebook", "google", "instagram", "reddit", "spotify", "twitch", "twitter", "vimeo", "youtube"} {
			connections[service] = nil
		}
		return object{
			"about": nil, "created": stamp(founded), "first_name": "Member", "full_name": fmt.Sprintf("Member %d", n), "hide_pledges": true,
			"image_url": "https://cdn.example.com/" + id + ".png", "is_creator": false, "last_name": fmt.Sprint(n), "like_count": 0,
			"social_connections": connections, "thumb_url": "https://cdn.example.com/" + id + "-thumb.png",
			"url": "https://www.patreon.com/user?u=" + id, "vanity": nil,
		}
	}}
}

func address(n int) resource {
	return resource{kind: "address", id: numbered(900_000, n), attributes: func() object {
		return object{
			"addressee": fmt.Sprintf("Member %d", n), "city": "Example City", "country": "GB", "created_at": stamp(founded),
			"line_1": "1 Example Street", "line_2": nil, "phone_number": nil, "postal_code": "EX1 1EX", "state": nil,
		}
	}}
}
