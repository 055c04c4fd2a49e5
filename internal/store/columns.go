package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// Time is stored as Unix milliseconds, which both engines compare alike. The zero time is 0.
type Time struct{ time.Time }

// At wraps t for use as a column or an argument.
func At(t time.Time) Time { return Time{t} }

// Value implements driver.Valuer.
func (t Time) Value() (driver.Value, error) {
	if t.IsZero() {
		return int64(0), nil
	}
	return t.UnixMilli(), nil
}

// Scan implements sql.Scanner.
func (t *Time) Scan(column any) error {
	millis, ok := column.(int64)
	if !ok {
		return fmt.Errorf("a time column holds a %T", column)
	}
	*t = Time{}
	if millis != 0 {
		t.Time = time.UnixMilli(millis).UTC()
	}
	return nil
}

// MarshalJSON writes the zero time as null.
func (t Time) MarshalJSON() ([]byte, error) {
	if t.IsZero() {
		return []byte("null"), nil
	}
	return t.UTC().Truncate(time.Millisecond).MarshalJSON()
}

// JSON is a value stored as JSON text.
type JSON[T any] struct{ V T }

// Value implements driver.Valuer.
func (j JSON[T]) Value() (driver.Value, error) {
	encoded, err := json.Marshal(j.V)
	return string(encoded), err
}

// Scan implements sql.Scanner.
func (j *JSON[T]) Scan(column any) error {
	encoded, ok := column.(string)
	if !ok {
		return fmt.Errorf("a JSON column holds a %T", column)
	}
	return json.Unmarshal([]byte(encoded), &j.V)
}
