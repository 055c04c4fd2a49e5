package patreon

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Bodies are joined from the API's own JSON, which is compact already, so that no number, date or
// key is changed on the way. Every id in a format string has passed validID.

// parts is what one body is made of.
type parts struct {
	attributes, user string
	// address and tiers are resource identifiers, for members only.
	address, tiers string
	included       []string
}

func (l *look) body(e *entry, known *record) []byte {
	var p parts
	if e.gone {
		p = l.kind.partsOfCopy(gjson.ParseBytes(known.Copy))
	} else {
		p = e.parts()
	}
	if l.campaignResource != "" {
		p.included = slices.Insert(p.included, 0, l.campaignResource)
	}
	relationships := `"campaign":` + relationship("campaign", "campaigns", l.campaign)
	if l.kind == members {
		relationships = fmt.Sprintf(`"address":%s,%s,"currently_entitled_tiers":{"data":%s}`, cmp.Or(p.address, `{"data":null}`), relationships, cmp.Or(p.tiers, "[]"))
	}
	return fmt.Appendf(nil, `{"data":{"attributes":%s,"id":"%s","relationships":{%s,"user":%s},"type":"%s"},"included":[%s],"links":{"self":"%s/%s/%[2]s"}}`,
		p.attributes, e.id, relationships, relationship("user", "user", p.user), l.kind.resourceType, strings.Join(p.included, ","), publicAPI, l.kind.name)
}

func relationship(resourceType, path, id string) string {
	if !validID.MatchString(id) {
		return `{"data":null}`
	}
	return fmt.Sprintf(`{"data":{"id":"%s","type":"%s"},"links":{"related":"%s/%s/%[1]s"}}`, id, resourceType, publicAPI, path)
}

func (e *entry) userID() string {
	if id := referenceOf(e.linkage("user")).id; validID.MatchString(id) {
		return id
	}
	return ""
}

func (e *entry) parts() parts {
	p := parts{attributes: e.attributes.Raw, user: e.userID(), address: e.relationships.Get(addressRelation).Raw, tiers: e.linkage(tiersRelation).Raw}
	for _, relation := range []string{"user", tiersRelation, addressRelation} {
		for _, resource := range e.related(relation) {
			p.included = append(p.included, resource.Raw)
		}
	}
	return p
}

// copy is the least that the body of a deletion needs: a list of the user's id, and then the values
// of the attributes that are not private. One that was not shown is {}.
func (e *entry) copy() []byte {
	values := fmt.Appendf(nil, `["%s"`, e.userID())
	for at, value := range e.values {
		if value.Exists() && slices.Contains(e.kind.private, e.kind.attributes[at]) {
			if value.Raw = "null"; value.Type == gjson.String {
				value.Raw = `""`
			}
		}
		values = append(append(values, ','), cmp.Or(value.Raw, "{}")...)
	}
	return append(values, ']')
}

func (k *kind) partsOfCopy(copied gjson.Result) parts {
	value := func(name string) string {
		if at := slices.Index(k.attributes, name); at >= 0 {
			return cmp.Or(copied.Get(strconv.Itoa(1+at)).Raw, "null")
		}
		return "null"
	}
	p := parts{attributes: objectOf(k.attributes, value), user: copied.Get("0").Str}
	if validID.MatchString(p.user) {
		profile := objectOf(userInclude.fields, func(name string) string {
			if name == "full_name" {
				return value(name)
			}
			return "null"
		})
		p.included = []string{fmt.Sprintf(`{"attributes":%s,"id":"%s","type":"user"}`, profile, p.user)}
	}
	return p
}

func objectOf(names []string, value func(name string) string) string {
	var pairs []string
	for _, name := range names {
		if raw := value(name); raw != "{}" {
			pairs = append(pairs, `"`+name+`":`+raw)
		}
	}
	return "{" + strings.Join(pairs, ",") + "}"
}
