package patreon

import (
	"slices"
	"strings"
)

var posts = &kind{
	name: "posts", resourceType: "post", scope: "campaigns.posts",
	// Few enough for a page of long posts to stay small.
	pageSize:   100,
	attributes: strings.Fields(`app_id app_status content embed_data embed_url is_paid is_public published_at tiers title url`),
	private:    []string{"content", "embed_data", "embed_url"},
	includes:   []include{campaignInclude, userInclude},
	optional: []part{
		{name: "deprecated", drops: []string{"user.vanity"}},
		{name: "tiers", drops: []string{"post.tiers"}, lost: "the tiers"},
		campaignPart, profilePart,
	},
	update: postUpdate, remove: postDelete,
	undated: map[string]string{postUpdate: "edits of posts", postDelete: "deleted posts"},
	dated:   publication, infer: inferForPost,
}

func publication(e *entry) []change {
	if date := instantOf(timeOf(e.attribute("published_at"))); date != 0 {
		return []change{datedChange(postPublish, date)}
	}
	return nil
}

func inferForPost(s *sighting) {
	// Without a date it is a draft, or is scheduled.
	if len(s.history) == 0 {
		return
	}
	if published := s.history[0]; (s.first || len(s.fresh) > 0) && published.Date < s.earliest {
		// Backdated, or back after it was taken down, in which case it is published anew.
		if appeared := s.journal(postPublish); !s.returned {
			appeared.Key = published.Key
		}
	}
	if !s.first && slices.ContainsFunc(s.kind.attributes, func(name string) bool { return s.changed(name) && (name != "published_at" || len(s.fresh) == 0) }) {
		s.journal(postUpdate)
	}
}
