package window

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "github.com/hookmedic/hookmedic/internal/seeded"
	"github.com/hookmedic/hookmedic/internal/text"
)

var now = time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-02T00:00:00Z": {"2027-01-02", "2027/01/02", "2027-1-2", "2 Jan 2027", "2 january 2027", "Jan 2, 2027", " 2027-01-02 "},
		"2027-01-02T15:04:00Z": {
			"2027-01-02T15:04:00Z", "2027-01-02t15:04z", "2027-01-02 15:04", "2027-01-02 15:04:00 UTC", "2027-01-02T16:04:00+01:00",
			"2027-01-02 10:04:00 -0500", "2027-01-02 15:04:00+00", "Jan 2, 2027 3:04 pm", "2027-01-02T15:04:00.000Z",
		},
		"2027-01-08T12:00:00Z": {"2d", "48h", "1d24h", "2 days", "2 Days ago", "1d 23h 60m"},
		"2027-01-10T10:30:00Z": {"1.5h", "90m", "90 min"},
		"2027-01-10T12:00:00Z": {"now", "0"},
	} {
		for _, typed := range spellings {
			if got, err := ParseTime(typed, now); err != nil || text.Time(got) != want {
				t.Errorf("ParseTime(%q) = %v, %v; want %s", typed, got, err, want)
			}
		}
	}
}

func TestAmbiguousTimesAreRefusedWithTheReason(t *testing.T) {
	for typed, want := range map[string]string{
		"01/02/2027": "day-first or month-first", "1.2.27 10:00": "day-first or month-first",
		"2027-01-02 15:04 CST": "not a time", "2027-02-30": "not a time", "5": "not a time", "-3d": "not a time",
		"": "not a time", "1798848000": "not a time", "99999999999d": "not a time", "0001-01-01": "not a time",
	} {
		if _, err := ParseTime(typed, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseTime(%q) error = %v, want %q", typed, err, want)
		}
	}
}

func TestSplitWindowsHoldEachMomentOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := func(name string) time.Time {
			return now.Add(time.Duration(rapid.IntRange(0, 20).Draw(t, name)) * time.Second)
		}
		a, b, probe := moment("a"), moment("b"), moment("probe")
		whole := Window{Earlier(a, b), Later(a, b)}
		cut := Earlier(Later(moment("cut"), whole.Since), whole.Until)
		first, second := Window{whole.Since, cut}.Contains(probe), Window{cut, whole.Until}.Contains(probe)
		if first && second || whole.Contains(probe) != (first || second) {
			t.Fatalf("%v cut at %v: %v is in first %v, in second %v", whole, cut, probe, first, second)
		}
		if whole.Empty() == whole.Contains(whole.Since) || (Window{Since: a}).Contains(probe) == probe.Before(a) {
			t.Fatalf("%v is wrong about its start", whole)
		}
	})
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"6h", "1d12h ago", "2027-01-02 15:04:05 +0100", "Jan 2, 2027", "1/2/27"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		parsed, err := ParseTime(typed, now)
		if err != nil || parsed.Year() <= 1970 || parsed.Year() > 9999 {
			return
		}
		if echoed, err := ParseTime(text.Time(parsed), now); err != nil || !echoed.Equal(parsed.Truncate(time.Second)) {
			t.Fatalf("%q is echoed as %s, which reads back as %v, %v", typed, text.Time(parsed), echoed, err)
		}
	})
}
