package hooklog

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzEntryKeepsOnlyHarmlessHeaders(f *testing.F) {
	f.Add(`{"id":1,"response_status":"200","request_headers":{"X-Gitlab-Token":"t","idempotency-key":"a\r\nb: c"},"request_data":{"oversize":true}}`)
	f.Add(`{"response_status":500,"created_at":"2027-01-01T00:00:10Z","execution_duration":-1e300,"request_headers":[],"request_data":null}`)
	f.Fuzz(func(t *testing.T, item string) {
		entry := entryOf(gjson.Parse(item))
		for name, value := range entry.request.Header {
			if !slices.Contains(keptHeaders, name) || strings.ContainsAny(value, "\r\n\x00") {
				t.Fatalf("kept %s: %q", name, value)
			}
		}
		if entry.Started.After(entry.Logged) {
			t.Fatalf("started at %v, logged at %v", entry.Started, entry.Logged)
		}
	})
}

func TestMaskedURLIsStillOurs(t *testing.T) {
	t.Parallel()
	ours := digestURL("https://ci:hunter2@ci.example.com/{path}")
	if digestURL("https://*****:*****@ci.example.com/%7Bpath%7D") != ours || digestURL("https://ci.example.com/other") == ours {
		t.Fatal("digests do not tell the same URL from another")
	}
}
