package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/watchers/gitlab/payload"
	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

// The statuses that fire a hook.
var (
	jobStatuses        = []string{"created", "pending", "running", "success", "failed", "canceled"}
	deploymentStatuses = []string{"running", "success", "failed", "canceled", "blocked"}
)

func (p *project) findPipelines(ctx context.Context) error {
	queries := []url.Values{p.changed("id")}
	if p.wants("job") {
		// A job's change leaves its pipeline untouched for as long as that keeps running.
		queries = append(queries, url.Values{"status": {"running"}, "order_by": {"id"}, "sort": {"asc"}})
	}
	seen := map[string]bool{}
	visit := func(listed gjson.Result) error {
		id := text(listed, "id")
		if seen[id] || !p.span.EndsAfter(rest.Time(listed.Get("created_at"))) {
			return nil
		}
		seen[id] = true
		if p.wants("job") {
			if err := p.findJobs(ctx, id); err != nil {
				return err
			}
		}
		if !p.wants("pipeline") {
			return nil
		}
		return p.addPipeline(ctx, id)
	}
	for _, query := range queries {
		if err := p.each(ctx, "pipelines", query, "id", visit); err != nil {
			return err
		}
		// Child pipelines are listed only when they are asked for.
		query.Set("source", "parent_pipeline")
		if err := p.each(ctx, "pipelines", query, "id", visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *project) addPipeline(ctx context.Context, id string) error {
	pipeline, err := p.get(ctx, "pipelines/"+id, "id")
	status := pipeline.Get("status").Str
	if err != nil || status == "created" {
		return err
	}
	h := Happening{
		Mark: latestMark(p.id, "pipeline", id, status), Event: "pipeline", At: rest.Time(pipeline.Get("updated_at")),
		Hides: "the earlier statuses of pipelines", Build: func(ctx context.Context) (Built, error) { return p.buildPipeline(ctx, id) },
	}
	// Housekeeping touches a pipeline long after its end.
	if end := rest.Time(pipeline.Get("finished_at")); finished(status) && !end.IsZero() {
		h.At, h.Occurrence = end, end.Format(time.RFC3339Nano)
	}
	p.addRun(h, status, statusMark(p.id, "pipeline", id, "running"), pipeline.Get("started_at"))
	return nil
}

// addRun adds a run's latest status. Its start cannot be rebuilt once it is over, but is added too,
// so that a gap which holds only the start does not pass for whole.
func (p *project) addRun(latest Happening, status string, start Mark, startedAt gjson.Result) {
	if finished(status) {
		p.add(Happening{Mark: start, Event: latest.Event, At: rest.Time(startedAt), Hides: latest.Hides})
	}
	p.add(latest)
}

var mergeRequestRef = regexp.MustCompile(`^refs/merge-requests/(\d+)/`)

func (p *project) buildPipeline(ctx context.Context, id string) (Built, error) {
	var run payload.Pipeline
	var err error
	if run.Item, err = p.get(ctx, "pipelines/"+id, "id"); err != nil {
		return Built{}, err
	}
	if run.Jobs, err = p.API.All(ctx, p.path("pipelines/"+id+"/jobs"), nil); err != nil {
		return Built{}, err
	}
	if run.Variables, _, err = p.API.List(ctx, p.path("pipelines/"+id+"/variables"), nil); err != nil && !rest.Absent(err) {
		return Built{}, err
	}
	if run.MergeRequest, err = p.requestOf(ctx, run.Item); err != nil {
		return Built{}, err
	}
	run.Commit, err = p.commit(ctx, run.Item.Get("sha").Str)
	return Built{Body: p.Pipeline(run)}, err
}

func (p *project) requestOf(ctx context.Context, pipeline gjson.Result) (gjson.Result, error) {
	match := mergeRequestRef.FindStringSubmatch(pipeline.Get("ref").Str)
	if match == nil {
		return gjson.Result{}, nil
	}
	return p.optional(ctx, "merge_requests/"+match[1], "iid")
}

func (p *project) findJobs(ctx context.Context, pipelineID string) error {
	jobs, err := p.API.All(ctx, p.path("pipelines/"+pipelineID+"/jobs"), url.Values{"include_retried": {"true"}})
	if err != nil {
		return err
	}
	slices.SortFunc(jobs, func(a, b gjson.Result) int { return cmp.Compare(a.Get("id").Int(), b.Get("id").Int()) })
	runs := map[string]int{}
	for _, job := range slices.CompactFunc(jobs, func(a, b gjson.Result) bool { return a.Get("id").Raw == b.Get("id").Raw }) {
		id, status, retries := text(job, "id"), job.Get("status").Str, runs[job.Get("name").Str]
		runs[job.Get("name").Str]++
		at := cmp.Or(rest.Time(job.Get("finished_at")), rest.Time(job.Get("started_at")), rest.Time(job.Get("created_at")))
		if !slices.Contains(jobStatuses, status) || at.Before(p.span.Since) {
			continue
		}
		p.keep("jobs/"+id, job)
		p.addRun(Happening{
			Mark: latestMark(p.id, "job", id, status), Event: "job", At: at, Hides: "the earlier statuses of jobs",
			Build: func(ctx context.Context) (Built, error) {
				job, err := p.get(ctx, "jobs/"+id, "id")
				if err != nil {
					return Built{}, err
				}
				pipeline, err := p.get(ctx, "pipelines/"+pipelineID, "id")
				return Built{Body: p.Job(job, pipeline, retries)}, err
			},
		}, status, statusMark(p.id, "job", id, "running"), job.Get("started_at"))
	}
	return nil
}

func (p *project) findReleases(ctx context.Context) error {
	// A release has no update time, so the query alone says that it has changed.
	query := p.changed("created_at")
	query.Set("updated_after", p.Window.Since.UTC().Format(time.RFC3339))
	return p.each(ctx, "releases", query, "tag_name", func(release gjson.Result) error {
		tag, created, action := text(release, "tag_name"), rest.Time(release.Get("created_at")), "create"
		h := Happening{Event: "releases", At: created, Occurrence: created.Format(time.RFC3339Nano)}
		if created.Before(p.Window.Since) {
			content := sha256.Sum256([]byte(release.Get("[name,description,released_at,assets.links]").Raw))
			action, h.At, h.Created, h.Occurrence = "update", p.Window.Until, created, fmt.Sprintf("%x", content[:8])
			h.Doubt = "GitLab does not say when the release was edited"
		}
		tail := "releases/" + url.PathEscape(tag)
		p.keep(tail, release)
		h.Mark, h.Build = releaseMark(p.id, tag, action), func(ctx context.Context) (Built, error) {
			release, err := p.get(ctx, tail, "tag_name")
			return Built{Body: p.Release(release, action)}, err
		}
		p.add(h)
		return nil
	})
}

func (p *project) findDeployments(ctx context.Context) error {
	// GitLab allows only this order. Newest first, one that changes during paging displaces no other.
	query := p.changed("updated_at")
	query.Set("sort", "desc")
	return p.each(ctx, "deployments", query, "id", func(deployment gjson.Result) error {
		id, status, at := text(deployment, "id"), deployment.Get("status").Str, rest.Time(deployment.Get("updated_at"))
		if !slices.Contains(deploymentStatuses, status) {
			return nil
		}
		if finished(status) {
			at = cmp.Or(rest.Time(deployment.Get("deployable.finished_at")), at)
		}
		p.keep("deployments/"+id, deployment)
		environment := deployment.Get("environment.name").Str
		p.addRun(Happening{
			Mark: deploymentMark(p.id, environment, id, status), Event: "deployment", At: at,
			Hides: "the earlier statuses of deployments",
			Build: func(ctx context.Context) (Built, error) {
				deployment, err := p.get(ctx, "deployments/"+id, "id")
				if err != nil {
					return Built{}, err
				}
				commit := deployment.Get("deployable.commit")
				if !commit.IsObject() {
					commit, err = p.commit(ctx, deployment.Get("sha").Str)
				}
				return Built{Body: p.Deployment(deployment, commit, at)}, err
			},
		}, status, deploymentMark(p.id, environment, id, "running"), deployment.Get("deployable.started_at"))
		return nil
	})
}
