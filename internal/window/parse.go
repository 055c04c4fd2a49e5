package window

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day     = 24 * time.Hour
	longest = 100 * 365 * day
)

var (
	units = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+) ?`)
	yearLast     = regexp.MustCompile(`^\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b`)

	dateLayouts  = []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
	clockLayouts = []string{"T15:04:05", "T15:04", " 15:04:05", " 15:04", " 3:04 PM", " 3:04PM", ""}
	// Zone abbreviations are left out: CST and IST each name several zones.
	zoneLayouts = []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC", " GMT"}
)

// ParseDuration reads a length of time such as "90s", "1d12h" or "3 days".
func ParseDuration(typed string) (time.Duration, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(typed), " "))
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || units[term[2]] == 0 {
			return 0, fmt.Errorf("%q is not a length of time: write it like 30s, 10m, 6h or 2d", typed)
		}
		amount, err := strconv.ParseFloat(term[1], 64)
		total += amount * float64(units[term[2]])
		if err != nil || total > float64(longest) {
			return 0, fmt.Errorf("%q is longer than 100 years", typed)
		}
		if rest = rest[len(term[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}

// ParseTime reads RFC 3339, a date, a date and time, "now", or an age before now. Without a zone it is UTC.
func ParseTime(typed string, now time.Time) (time.Time, error) {
	clean := strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(typed, ", ", " ")), " "))
	if clean == "NOW" {
		return now.UTC(), nil
	}
	if age, err := ParseDuration(strings.TrimSuffix(clean, " AGO")); err == nil {
		return now.Add(-age).Truncate(time.Second).UTC(), nil
	}
	if yearLast.MatchString(clean) {
		return time.Time{}, fmt.Errorf("%q could be day-first or month-first: write the date as YYYY-MM-DD", typed)
	}
	for _, date := range dateLayouts {
		for _, clock := range clockLayouts {
			for _, zone := range zoneLayouts {
				t, err := time.Parse(date+clock+zone, clean)
				if err == nil && t.Year() > 1970 {
					return t.UTC(), nil
				}
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write 2027-01-02, \"2027-01-02 15:04\", 2027-01-02T15:04:05+01:00, or an age such as 6h or 2d", typed)
}
