package patreon

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tidwall/gjson"
)

func TestCompactWritesWhatJSONStringifyWould(t *testing.T) {
	t.Parallel()
	const given, want = `{ "a b": [1.50, "\u003c\/\u00e9\ud83d\ude00 \\u0041 \n \u0001 \ud800 \""] }`, `{"a b":[1.50,"</é😀 \\u0041 \n \u0001 \ud800 \""]}`
	if got, err := compact([]byte(given)); got != want {
		t.Fatalf("got %s, %v", got, err)
	}
}

func FuzzCompactKeepsTheValue(f *testing.F) {
	f.Add([]byte(`{"a": ["\u003c\\u0022\u0022\u005c\ud83d\ude00\ud83d", 1e3]}`))
	f.Fuzz(func(t *testing.T, given []byte) {
		got, err := compact(given)
		if (err == nil) != json.Valid(given) {
			t.Fatalf("error = %v", err)
		}
		var before, after any
		if json.Unmarshal(given, &before) == nil && (json.Unmarshal([]byte(got), &after) != nil || !reflect.DeepEqual(before, after)) {
			t.Fatalf("%s became %s", given, got)
		}
	})
}

func FuzzAnyPageGivesValidBodies(f *testing.F) {
	f.Add([]byte(`{"data":[{"id":"a","type":"member","attributes":{"note":"x","patron_status":"former_patron"},"relationships":{
		"user":{"data":{"id":"1","type":"user"}},"address":{"data":null},"pledge_history":{"data":[{"id":"e","type":"pledge-event"}]}}}],
		"included":[{"id":"1","type":"user"},{"id":"2","type":"campaign"},{"id":"e","type":"pledge-event","attributes":{"type":"pledge_start","date":"2020-01-01T00:00:00+00:00"}}]}`))
	f.Fuzz(func(t *testing.T, page []byte) {
		text, _ := compact(page)
		entries, campaign, _ := entriesOf(members, gjson.Parse(text))
		l := &look{source: &source{campaign: "56"}, kind: members, campaignResource: campaign}
		for _, e := range entries {
			known := &record{}
			sight(e, known, &state{Since: 1, BeganAt: 1}, 2e12).advance(true)
			for _, body := range [][]byte{l.body(e, known), l.body(l.goneEntry(e.id), known)} {
				if !json.Valid(body) || !bytes.Contains(body, []byte(e.id)) {
					t.Fatalf("body = %s", body)
				}
			}
		}
	})
}
