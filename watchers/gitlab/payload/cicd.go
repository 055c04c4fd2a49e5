package payload

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// Pipeline is one with the parts that take further requests.
type Pipeline struct {
	Item, Commit, MergeRequest gjson.Result
	Jobs, Variables            []gjson.Result
}

func runner(job gjson.Result) Object {
	if !job.Get("runner").IsObject() {
		return nil
	}
	return pick(job.Get("runner"), "id description runner_type active is_shared tags")
}

// Pipeline is the body of a pipeline's latest status.
func (p Project) Pipeline(run Pipeline) Object {
	// Jobs are created stage by stage, though a retry gets a new id.
	slices.SortFunc(run.Jobs, func(a, b gjson.Result) int { return cmp.Compare(a.Get("id").Int(), b.Get("id").Int()) })
	stages := []string{}
	builds := each(run.Jobs, func(job gjson.Result) Object {
		if stage := job.Get("stage").Str; !slices.Contains(stages, stage) {
			stages = append(stages, stage)
		}
		manual, when := job.Get("status").Str == "manual", "on_success"
		if manual {
			when = "manual"
		}
		return pick(job, "id stage name status duration queued_duration allow_failure failure_reason environment").with(p.times(job, "created_at started_at finished_at"), Object{
			"when": when, "manual": manual, "user": person(job.Get("user")), "runner": runner(job), "artifacts_file": pick(job.Get("artifacts_file"), "filename size"),
		})
	})
	attributes := pick(run.Item, "id iid name ref tag sha before_sha source status detailed_status=detailed_status.label duration queued_duration url=web_url").
		with(p.times(run.Item, "created_at finished_at"), Object{
			"stages": stages, "variables": each(run.Variables, func(variable gjson.Result) Object { return pick(variable, "key value") }),
		})
	body := Object{
		"object_kind": "pipeline", "object_attributes": attributes, "merge_request": nil, "user": person(run.Item.Get("user")),
		"project": p.block(), "commit": commit(run.Commit), "builds": builds,
	}
	if run.MergeRequest.Exists() {
		// The read API has refs/merge-requests/1/head where the body has the branch.
		attributes["ref"] = raw(run.MergeRequest.Get("source_branch"))
		body["merge_request"] = pick(run.MergeRequest,
			"id iid title source_branch source_project_id target_branch target_project_id state merge_status detailed_merge_status url=web_url")
	}
	return body
}

// Job is the body of a job's latest status. Its "commit" is really the pipeline.
func (p Project) Job(job, pipeline gjson.Result, retries int) Object {
	run := pick(pipeline, "id name sha status duration").with(p.times(pipeline, "started_at finished_at"), pick(job.Get("commit"), "message author_name author_email author_url"))
	return pick(job, `ref tag build_id=id build_name=name build_stage=stage build_status=status build_duration=duration
		build_queued_duration=queued_duration build_allow_failure=allow_failure environment`).with(
		p.times(job, "build_created_at=created_at build_started_at=started_at build_finished_at=finished_at"),
		pick(pipeline, "sha before_sha pipeline_id=id"), pick(p.info, "project_id=id project_name=name_with_namespace"), Object{
			"object_kind": "build", "build_failure_reason": cmp.Or(job.Get("failure_reason").Str, "unknown_failure"), "retries_count": retries,
			"runner": runner(job), "user": person(job.Get("user")), "commit": run, "project": p.block(), "repository": p.repository().with(p.access()),
		})
}

// Release is the body of an event about a release. The read API does not tell its id.
func (p Project) Release(release gjson.Result, action string) Object {
	assets := release.Get("assets")
	return pick(release, "id name description tag=tag_name url=_links.self").with(p.times(release, "created_at released_at"), Object{
		"object_kind": "release", "action": action, "project": p.block(), "commit": commit(release.Get("commit")),
		"assets": pick(assets, "count").with(Object{
			"links":   each(assets.Get("links").Array(), func(link gjson.Result) Object { return pick(link, "id external link_type name url") }),
			"sources": each(assets.Get("sources").Array(), func(source gjson.Result) Object { return pick(source, "format url") }),
		}),
	})
}

// Deployment is the body of a deployment's latest status.
func (p Project) Deployment(deployment, commit gjson.Result, changedAt time.Time) Object {
	sha, changed := deployment.Get("sha").Str, p.stamp(changedAt)
	if !p.iso {
		changed = changedAt.UTC().Format("2006-01-02 15:04:05 -0700")
	}
	return pick(deployment, `status ref deployment_id=id deployable_id=deployable.id deployable_url=deployable.web_url user_url=user.web_url
		environment=environment.name environment_slug=environment.slug environment_external_url=environment.external_url`).with(Object{
		"object_kind": "deployment", "status_changed_at": changed, "project": p.block(), "user": person(deployment.Get("user")),
		"short_sha": sha[:min(len(sha), 8)], "commit_url": p.webURL() + "/-/commit/" + sha, "commit_title": raw(commit.Get("title")),
	})
}
