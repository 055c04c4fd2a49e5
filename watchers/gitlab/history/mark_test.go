package history

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmedic/hookmedic/internal/provider"
)

// A mark with a part missing would pair events that have nothing to do with each other.
func FuzzMarkIsWholeOrEmpty(f *testing.F) {
	for _, body := range []string{
		`{"object_kind":"push","project_id":1,"ref":"refs/heads/main","before":"00","after":"ab"}`, `{"object_kind":"push","project_id":1}`,
		`{"object_kind":"merge_request","project":{"id":1},"object_attributes":{"iid":2,"oldrev":"ab"}}`, `{"object_kind":"build","build_id":3}`,
		`{"object_kind":"note","project_id":1,"object_attributes":{"id":4,"action":"update"}}`, `{"oversize":true}`, `[]`, ``,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		m := Identify(gjson.Parse(body))
		if m.Kind == "" || strings.HasPrefix(m.Record, "0/") || m.Record == "" && m != (Mark{Kind: provider.OneTime}) ||
			m.Subject != "" && !strings.HasPrefix(m.Subject, m.Record) {
			t.Fatalf("mark of %q = %+v", body, m)
		}
	})
}
