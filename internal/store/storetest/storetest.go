// Package storetest gives each test a database of its own: on SQLite, or on the PostgreSQL server
// that HOOKMEDIC_TEST_POSTGRES names. That is how one suite runs on both engines.
package storetest

import (
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/store"
)

// Location returns the location of a new, empty database.
func Location(t testing.TB) string {
	t.Helper()
	server := os.Getenv("HOOKMEDIC_TEST_POSTGRES")
	if server == "" {
		return filepath.Join(t.TempDir(), "hookmedic.db")
	}
	admin, err := sql.Open("postgres", server)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	schema := "test_" + strings.ToLower(rand.Text())
	if _, err := admin.ExecContext(t.Context(), "CREATE SCHEMA "+schema); err != nil {
		t.Fatal(err)
	}
	return server + "&search_path=" + schema
}

// Open opens the database at location until the test ends.
func Open(t testing.TB, location string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Clock runs like the real one, and can jump ahead.
type Clock struct{ offset atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.offset.Add(int64(d)) }
