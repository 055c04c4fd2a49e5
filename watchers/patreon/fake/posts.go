package fake

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

type post struct {
	id, title   string
	publishedAt time.Time
	// reads signs the address of the post's image anew each time, as a CDN's tokens do.
	reads atomic.Int64
}

// Publish adds a post, and returns its id.
func (c *Campaign) Publish(title string) string { return c.PublishDated(title, c.now()) }

// PublishDated adds a post that shows another date than that of its publication.
func (c *Campaign) PublishDated(title string, date time.Time) (id string) {
	c.happen(func() (resource, []string) {
		id = numbered(80_000_000, len(c.posts))
		c.posts = append(c.posts, &post{id: id, title: title, publishedAt: date})
		return c.posts[len(c.posts)-1].resource(), []string{"posts:publish"}
	})
	return id
}

func (c *Campaign) postAt(id string) int {
	return slices.IndexFunc(c.posts, func(p *post) bool { return p != nil && p.id == id })
}

// Retitle edits a post, which leaves no date.
func (c *Campaign) Retitle(id, title string) {
	c.happen(func() (resource, []string) {
		p := c.posts[c.postAt(id)]
		p.title = title
		return p.resource(), []string{"posts:update"}
	})
}

// DeletePost removes a post.
func (c *Campaign) DeletePost(id string) {
	c.happen(func() (resource, []string) {
		at := c.postAt(id)
		deleted := c.posts[at].resource()
		c.posts[at] = nil
		return deleted, []string{"posts:delete"}
	})
}

func (p *post) resource() resource {
	if p == nil {
		return resource{}
	}
	return resource{kind: "post", id: p.id, one: map[string]resource{"campaign": campaign(CampaignID), "user": user(-1)}, attributes: func() object {
		return object{
			"app_id": nil, "app_status": nil, "embed_data": nil, "embed_url": nil, "is_paid": false, "is_public": false,
			"content":      fmt.Sprintf(`<p>For members only</p><img src="https://cdn.example.com/1.png?token-time=%d&amp;token-hash=h%[1]d%%3D">`, p.reads.Add(1)),
			"published_at": stamp(p.publishedAt), "tiers": []string{tier(cohortCents).id}, "title": p.title, "url": "/posts/" + p.id,
		}
	}}
}

func (c *Campaign) listPosts(r *http.Request) (object, *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, failure := c.viewOf(r, "campaign", "user")
	if failure != nil {
		return nil, failure
	}
	total := len(slices.DeleteFunc(slices.Clone(c.posts), func(p *post) bool { return p == nil }))
	return c.page(r, v, collection{positions: len(c.posts), total: total, pageLimit: 500, at: func(n int) resource { return c.posts[n].resource() }})
}

func (c *Campaign) getPost(r *http.Request) (object, *problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, failure := c.viewOf(r, "campaign", "user")
	if failure != nil {
		return nil, failure
	}
	if at := c.postAt(r.PathValue("id")); at >= 0 {
		return v.single(c.posts[at].resource()), nil
	}
	return nil, notFound
}
