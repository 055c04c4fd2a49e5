package gitlab

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// family is every project of a group. Its hooks are declared as those of a project.
type family struct {
	*source
	group *source
	// deep is set if the projects of subgroups belong to it too.
	deep bool
}

func (s *source) parseFamily(pattern string) (provider.Source, error) {
	group, deep := strings.CutSuffix(pattern, "/**")
	if !deep {
		group = strings.TrimSuffix(pattern, "/*")
	}
	if group == pattern || strings.Contains(group, "*") {
		return nil, provider.BadKey("projects", "must be group/** for every project below a group, or group/* for those directly in it")
	}
	id, err := s.parsePath("projects", group)
	s.level, s.id = projectLevel, id+pattern[len(group):]
	return &family{source: s, group: &source{instance: s.instance, level: groupLevel, id: id}, deep: deep}, err
}

func (f *family) Members(ctx context.Context) (members []provider.Member, err error) {
	err = f.group.eachProject(ctx, f.deep, func(project gjson.Result) error {
		doomed := project.Get("marked_for_deletion_on").Str != "" || project.Get("marked_for_deletion_at").Str != ""
		if !doomed && !project.Get("archived").Bool() {
			path := strings.Clone(project.Get("path_with_namespace").Str)
			direct := source{instance: f.instance, level: projectLevel, id: strings.ToLower(path)}
			members = append(members, provider.Member{ID: strconv.FormatInt(project.Get("id").Int(), 10), Name: path, Alias: direct.Account()})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return members, nil
}

func (f *family) Member(member provider.Member) provider.Source {
	return &source{instance: f.instance, level: projectLevel, id: member.ID}
}

// eachProject visits a group's own projects, without those that are only shared with it.
func (s *source) eachProject(ctx context.Context, deep bool, visit func(gjson.Result) error) error {
	// The config may have the group's id, or a path that it had before a move.
	group, err := s.api.Get(ctx, s.path(), url.Values{"with_projects": {"false"}}, "full_path")
	if err != nil {
		return fmt.Errorf("read group %s: %w", s.id, err)
	}
	prefix, seen := group.Get("full_path").Str+"/", map[int64]bool{}
	query := url.Values{"include_subgroups": {strconv.FormatBool(deep)}, "with_shared": {"false"}, "order_by": {"id"}, "sort": {"asc"}}
	for project, err := range s.api.Each(ctx, s.path()+"/projects", query) {
		if err != nil {
			return fmt.Errorf("list the projects of %s: %w", s.id, err)
		}
		id := project.Get("id").Int()
		if id == 0 {
			return provider.Errorf(provider.Transient, "list the projects of %s: one has no id", s.id)
		}
		if below, own := strings.CutPrefix(project.Get("path_with_namespace").Str, prefix); own && !seen[id] && (deep || !strings.Contains(below, "/")) {
			seen[id] = true
			if err := visit(project); err != nil {
				return err
			}
		}
	}
	return nil
}
