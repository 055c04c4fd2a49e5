package patreon

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// entry is one member or post as the API has just shown it.
type entry struct {
	id   string
	kind *kind
	// gone entries have nothing but their id.
	gone bool

	attributes, relationships gjson.Result
	// values are the attributes in the order of kind.attributes.
	values []gjson.Result
	// included is shared by the whole page.
	included map[reference]gjson.Result
}

type reference struct{ resourceType, id string }

func referenceOf(resource gjson.Result) reference {
	return reference{resource.Get("type").Str, resource.Get("id").String()}
}

// entriesOf reads a page or a single resource, and returns the campaign that it includes, if any.
func entriesOf(k *kind, document gjson.Result) (entries []*entry, campaign string, err error) {
	included := map[reference]gjson.Result{}
	for _, resource := range document.Get("included").Array() {
		key := referenceOf(resource)
		if included[key] = resource; key.resourceType == "campaign" {
			campaign = strings.Clone(resource.Raw)
		}
	}
	for _, resource := range document.Get("data").Array() {
		key := referenceOf(resource)
		e := &entry{
			// A copy, or each id that is kept would keep its whole page.
			id: strings.Clone(key.id), kind: k, included: included, values: make([]gjson.Result, len(k.attributes)),
			attributes: resource.Get("attributes"), relationships: resource.Get("relationships"),
		}
		found := false
		for name, value := range e.attributes.ForEach {
			if at := slices.Index(k.attributes, name.Str); at >= 0 {
				e.values[at], found = value, true
			}
		}
		if !found || key.resourceType != k.resourceType || !validID.MatchString(e.id) {
			return nil, "", provider.Errorf(provider.Transient, "the answer has a %s without its id or its attributes", k.resourceType)
		}
		entries = append(entries, e)
	}
	return entries, campaign, nil
}

func (e *entry) attribute(name string) gjson.Result {
	return e.values[slices.Index(e.kind.attributes, name)]
}

func (e *entry) linkage(relation string) gjson.Result { return e.relationships.Get(relation + ".data") }

// related picks the entry's own resources out of the page's.
func (e *entry) related(relation string) (resources []gjson.Result) {
	for _, identifier := range e.linkage(relation).Array() {
		if resource, ok := e.included[referenceOf(identifier)]; ok {
			resources = append(resources, resource)
		}
	}
	return resources
}

// markedRelations come before the attributes in marks. What they point at is left out, since
// counts and image addresses change all the time.
var markedRelations = []string{tiersRelation, addressRelation}

// signedAddress is the part of an image's address that changes while the image does not.
var signedAddress = regexp.MustCompile(`token-(?:time|hash)=[\w%=-]*`)

// marks are short hashes of an entry's values, one each. Zero is a value that was not shown, so
// that a scope which comes or goes does not look like a change to every member.
type marks []byte

const markSize = 4

func (e *entry) marks() marks {
	all := make(marks, 0, markSize*(len(markedRelations)+len(e.values)))
	add := func(shown bool, value string) {
		var mark uint32
		if shown {
			sum := sha256.Sum256([]byte(e.id + value))
			mark = max(binary.BigEndian.Uint32(sum[:]), 1)
		}
		all = binary.BigEndian.AppendUint32(all, mark)
	}
	for _, relation := range markedRelations {
		var ids []string
		linkage := e.linkage(relation)
		for _, identifier := range linkage.Array() {
			ids = append(ids, referenceOf(identifier).id)
		}
		slices.Sort(ids)
		add(linkage.Exists(), strings.Join(ids, ","))
	}
	for _, value := range e.values {
		text := value.Raw
		if strings.Contains(text, "token-") {
			text = signedAddress.ReplaceAllString(text, "")
		}
		add(value.Exists(), text)
	}
	return all
}

func (m marks) at(position int) uint32 {
	if len(m) < markSize*(position+1) {
		return 0
	}
	return binary.BigEndian.Uint32(m[markSize*position:])
}

func (m marks) differAt(other marks, position int) bool {
	return m.at(position) != other.at(position) && m.at(position) != 0 && other.at(position) != 0
}

func (m marks) differ(other marks) bool {
	for position := range len(m) / markSize {
		if m.differAt(other, position) {
			return true
		}
	}
	return false
}

// over keeps the earlier marks of what is no longer shown.
func (m marks) over(earlier marks) marks {
	merged := make(marks, 0, len(m))
	for position := range len(m) / markSize {
		merged = binary.BigEndian.AppendUint32(merged, cmp.Or(m.at(position), earlier.at(position)))
	}
	return merged
}
