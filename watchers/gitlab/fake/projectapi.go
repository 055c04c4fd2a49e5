package fake

import (
	"net/http"
	"slices"
	"sort"
	"strings"
	"time"
)

func (g *Instance) routeProjects(locked route) {
	get := func(tail string, handle func(*Project, call) answer) {
		locked("GET /projects/{id}"+tail, func(c call) answer {
			p := g.byName[strings.ToLower(c.PathValue("id"))]
			switch {
			case p == nil:
				return refusal(http.StatusNotFound, "404 Project Not Found")
			case slices.ContainsFunc(p.Forbidden, func(part string) bool { return strings.HasPrefix(tail, "/"+part) }):
				return refusal(http.StatusForbidden, "403 Forbidden")
			}
			return handle(p, c)
		})
	}
	get("", func(p *Project, _ call) answer { return ok(p.view()) })
	get("/events", (*Project).listEvents)
	get("/snippets/{snippet}", func(p *Project, c call) answer {
		at := apiTime(g.now())
		return ok(object{
			"id": c.number("snippet", 1), "title": "A snippet", "file_name": "example.sh", "project_id": p.ID, "visibility": "private",
			"author": user(), "created_at": at, "updated_at": at, "web_url": p.url("/-/snippets/" + c.PathValue("snippet")),
		})
	})
	routeRepository(get)
	routeIssuables(get)
	routeRuns(get)
}

type projectRoute func(tail string, handle func(*Project, call) answer)

// listEvents has bounds that are dates, and leave out the day that they name.
func (p *Project) listEvents(c call) answer {
	events := p.events[c.FormValue("action")]
	from := func(t time.Time) int {
		return sort.Search(len(events), func(i int) bool { return !events[i].at.Before(t) })
	}
	if before, err := time.Parse(time.DateOnly, c.FormValue("before")); err == nil {
		events = events[:from(before)]
	}
	if after, err := time.Parse(time.DateOnly, c.FormValue("after")); err == nil {
		events = events[from(after.AddDate(0, 0, 1)):]
	}
	return page(c, events, p.eventView)
}

func routeRepository(get projectRoute) {
	onCommit := func(name string, handle func(*Project, call, int) answer) func(*Project, call) answer {
		return func(p *Project, c call) answer {
			if commit, found := p.commitOf(c.PathValue(name) + c.FormValue(name)); found {
				return handle(p, c, commit)
			}
			return refusal(http.StatusNotFound, "404 Commit Not Found")
		}
	}
	get("/repository/commits/{sha}", onCommit("sha", func(p *Project, _ call, commit int) answer { return ok(p.commitView(commit)) }))
	get("/repository/commits/{sha}/diff", onCommit("sha", func(_ *Project, _ call, commit int) answer { return ok(diffs(commit)) }))
	get("/repository/commits", func(p *Project, c call) answer {
		revisions := strings.Split(sha(0)+".."+c.FormValue("ref_name"), "..")
		from, _ := p.commitOf(revisions[len(revisions)-2])
		var commits []int
		if head, found := p.commitOf(revisions[len(revisions)-1]); found {
			commits = p.ancestry(head, from, 1000)
		}
		return pageOf(c, len(commits), func(i int) object { return p.commitView(commits[i]) })
	})
	get("/repository/compare", onCommit("to", func(p *Project, c call, to int) answer {
		from, _ := p.commitOf(c.FormValue("from"))
		commits := p.ancestry(to, from, 10_000)
		slices.Reverse(commits)
		return ok(object{"commits": mapped(commits, p.commitView), "diffs": slices.Concat(mapped(commits, diffs)...), "compare_timeout": false})
	}))
	get("/repository/tags/{name}", func(p *Project, c call) answer {
		commit := p.refs["refs/tags/"+c.PathValue("name")]
		if commit == 0 {
			return refusal(http.StatusNotFound, "404 Tag Not Found")
		}
		return ok(object{"name": c.PathValue("name"), "message": "", "target": sha(commit), "commit": p.commitView(commit)})
	})
}

func routeIssuables(get projectRoute) {
	for _, list := range lists {
		onOne := func(respond func(call, *issuable) answer) func(*Project, call) answer {
			return func(p *Project, c call) answer {
				if iid := c.number("iid", 0); iid > 0 && iid <= len(p.issuables[list]) {
					return respond(c, p.issuables[list][iid-1])
				}
				return notFound
			}
		}
		get("/"+list, func(p *Project, c call) answer {
			since := c.updatedAfter()
			return page(c, where(p.issuables[list], func(i *issuable) bool { return !i.updated.Before(since) }), func(i *issuable) object {
				return i.view(c.FormValue("with_labels_details") == "true")
			})
		})
		get("/"+list+"/{iid}", onOne(func(_ call, i *issuable) answer { return ok(i.view(false)) }))
		if list == lists[MergeRequest] {
			get("/"+list+"/{iid}/versions", onOne(func(c call, i *issuable) answer {
				return page(c, i.versions, func(version object) object { return version })
			}))
		}
	}
}

func routeRuns(get projectRoute) {
	get("/pipelines", func(p *Project, c call) answer {
		since, status := c.updatedAfter(), c.FormValue("status")
		return page(c, where(p.pipelines, func(r *pipeline) bool {
			return !r.updated().Before(since) && r.child == (c.FormValue("source") == "parent_pipeline") && (status == "" || status == r.status)
		}), (*pipeline).summary)
	})
	for tail, view := range map[string]func(*pipeline) any{
		"":           func(r *pipeline) any { return r.view() },
		"/jobs":      func(r *pipeline) any { return []object{r.job()} },
		"/variables": func(*pipeline) any { return []object{{"key": "REGION", "value": "north", "variable_type": "env_var"}} },
	} {
		get("/pipelines/{run}"+tail, func(p *Project, c call) answer {
			return one(p.pipelines, func(r *pipeline) bool { return r.id == c.number("run", 0) }, func(r *pipeline) answer { return ok(view(r)) })
		})
	}
	get("/jobs/{job}", func(p *Project, c call) answer {
		return one(p.pipelines, func(r *pipeline) bool { return r.id+1 == c.number("job", 0) }, func(r *pipeline) answer { return ok(r.job()) })
	})
	get("/releases", func(p *Project, c call) answer {
		return page(c, where(p.releases, func(r *release) bool { return !r.updated.Before(c.updatedAfter()) }), func(r *release) object { return r.view })
	})
	get("/releases/{tag}", func(p *Project, c call) answer {
		return one(p.releases, func(r *release) bool { return r.tag == c.PathValue("tag") }, func(r *release) answer { return ok(r.view) })
	})
	get("/deployments", func(p *Project, c call) answer {
		since := c.updatedAfter()
		if !since.IsZero() && c.FormValue("order_by") != "updated_at" {
			return refusal(http.StatusBadRequest, "400 Bad request - `updated_at` filter requires `updated_at` sort")
		}
		return page(c, where(p.deployments, func(d *deployment) bool { return !d.updated.Before(since) }), func(d *deployment) object { return d.view })
	})
	get("/deployments/{deployment}", func(p *Project, c call) answer {
		return one(p.deployments, func(d *deployment) bool { return d.id == c.number("deployment", 0) }, func(d *deployment) answer { return ok(d.view) })
	})
}
