// Package payload turns what GitLab's read API returns into the bodies of its webhooks. A key whose
// value that API does not tell is null.
package payload

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/watchers/gitlab/rest"
)

// Object is a JSON object.
type Object map[string]any

// Redacted stands for an email address that is not public.
const Redacted = "[REDACTED]"

// raw passes a value on as it is, so that no number loses digits.
func raw(value gjson.Result) any {
	if value.Type == gjson.Null {
		return nil
	}
	return json.RawMessage(strings.Clone(value.Raw))
}

// pick copies the fields named, each as "key" or as "key=path in item".
func pick(item gjson.Result, fields string) Object {
	return copyFields(item, fields, raw)
}

func copyFields(item gjson.Result, fields string, convert func(gjson.Result) any) Object {
	object := Object{}
	for field := range strings.FieldsSeq(fields) {
		key, path, _ := strings.Cut(field, "=")
		object[key] = convert(item.Get(cmp.Or(path, key)))
	}
	return object
}

func (o Object) with(others ...Object) Object {
	for _, other := range others {
		maps.Copy(o, other)
	}
	return o
}

// each never returns nil, which would be null rather than [].
func each[T any](items []gjson.Result, convert func(gjson.Result) T) []T {
	converted := make([]T, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Project builds the bodies of one project's events.
type Project struct {
	info gjson.Result
	iso  bool
}

// NewProject keeps only what bodies need of info. ISOTimes chooses the format of GitLab 19.0 and later.
func NewProject(info gjson.Result, isoTimes bool) Project {
	const needed = `{id,name,name_with_namespace,description,web_url,avatar_url,ssh_url_to_repo,http_url_to_repo,"namespace":namespace.name,` +
		`visibility,path_with_namespace,default_branch,ci_config_path}`
	return Project{info: info.Get(needed), iso: isoTimes}
}

func (p Project) stamp(t time.Time) any {
	switch {
	case t.IsZero():
		return nil
	case p.iso:
		return t.UTC().Format("2006-01-02T15:04:05.000Z")
	default:
		return t.UTC().Format("2006-01-02 15:04:05 UTC")
	}
}

// times is pick for timestamps.
func (p Project) times(item gjson.Result, fields string) Object {
	return copyFields(item, fields, func(value gjson.Result) any { return p.stamp(rest.Time(value)) })
}

func (p Project) webURL() string { return p.info.Get("web_url").Str }

func visibilityLevel(item gjson.Result) int {
	return map[string]int{"internal": 10, "public": 20}[item.Get("visibility").Str]
}

func (p Project) access() Object {
	return pick(p.info, "git_ssh_url=ssh_url_to_repo git_http_url=http_url_to_repo").with(Object{"visibility_level": visibilityLevel(p.info)})
}

func (p Project) repository() Object {
	return pick(p.info, "name url=ssh_url_to_repo description homepage=web_url")
}

func (p Project) block() Object {
	return pick(p.info, "id web_url avatar_url namespace path_with_namespace default_branch ci_config_path ssh_url=ssh_url_to_repo http_url=http_url_to_repo").
		with(p.repository(), p.access())
}

func person(user gjson.Result) Object {
	if !user.IsObject() {
		return nil
	}
	return pick(user, "id name username avatar_url").with(Object{"email": cmp.Or(user.Get("public_email").Str, Redacted)})
}

func commit(item gjson.Result) Object {
	if !item.IsObject() {
		return nil
	}
	object := pick(item, "id message title url=web_url").with(Object{"author": pick(item, "name=author_name email=author_email"), "timestamp": nil})
	if at, err := time.Parse(time.RFC3339, item.Get("committed_date").Str); err == nil {
		object["timestamp"] = at.Format("2006-01-02T15:04:05-07:00")
	}
	return object
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}
