package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
)

func TestFilesAreThereForTheOwnerAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	storetest.Open(t, filepath.Join(dir, "a.db"))
	for _, name := range []string{"a.db", "a.db-wal", "a.db-shm"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestProcessesMayStartTogether(t *testing.T) {
	location := storetest.Location(t)
	var opening sync.WaitGroup
	for range 4 {
		opening.Go(func() {
			db, err := store.Open(t.Context(), location)
			if err != nil {
				t.Error(err)
				return
			}
			db.Close()
		})
	}
	opening.Wait()
}

func TestNewerFormatIsRefused(t *testing.T) {
	ctx, location := t.Context(), storetest.Location(t)
	if err := storetest.Open(t, location).Tx(ctx, func(tx *store.Tx) error {
		return tx.Exec(ctx, `INSERT INTO hookmedic_version (version_id, is_applied) VALUES (999, TRUE)`)
	}); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(ctx, location); err == nil || !strings.Contains(err.Error(), "upgrade hookmedic") {
		t.Fatalf("error = %v", err)
	}
}

func TestBatchIsStoredWholeOrNotAtAll(t *testing.T) {
	ctx, db := t.Context(), storetest.Open(t, storetest.Location(t))
	at := time.UnixMilli(1_800_000_000_123)
	var rows [][]any
	for i := range 603 {
		rows = append(rows, []any{"'; -- ?" + strings.Repeat("é", i), store.At(at)})
	}
	for want, failure := range []error{errors.New("later step failed"), nil} {
		if err := db.Tx(ctx, func(tx *store.Tx) error {
			return errors.Join(tx.Insert(ctx, `INSERT INTO channels (name, added_at) VALUES ?`, rows), failure)
		}); !errors.Is(err, failure) {
			t.Fatal(err)
		}
		var times []store.Time
		if err := db.Select(ctx, &times, `SELECT added_at FROM channels`); err != nil || len(times) != want*len(rows) || want > 0 && !times[0].Equal(at) {
			t.Fatalf("%d rows, %v", len(times), err)
		}
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "notes.txt")
	if err := os.WriteFile(junk, []byte(strings.Repeat("not a database\n", 20)), 0o600); err != nil {
		t.Fatal(err)
	}
	for location, want := range map[string]string{
		junk:                             "not a database",
		filepath.Join(junk+".d", "a.db"): "no such file or directory",
		"postgres://user:hunter2%zz@127.0.0.1/db": "percent-encode",
	} {
		if _, err := store.Open(t.Context(), location); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}
