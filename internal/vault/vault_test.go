package vault

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/store"
	"github.com/hookmedic/hookmedic/internal/store/storetest"
)

const rightKey = "the key that was used first"

func wantLoad(t *testing.T, v *Vault, want string) {
	t.Helper()
	if got, err := v.Load(t.Context(), "name"); string(got) != want || err != nil {
		t.Fatalf("loaded %q, %v", got, err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), words) {
		t.Fatalf("error = %v, want %q", err, words)
	}
}

func filled(t *testing.T, key string) *store.DB {
	t.Helper()
	db := storetest.Open(t, storetest.Location(t))
	if err := (&Vault{DB: db, Key: secret.Text(key)}).Save(t.Context(), "name", []byte("hunter2")); err != nil {
		t.Fatal(err)
	}
	return db
}

func TestWrongKeyIsRefusedAndDestroysNothing(t *testing.T) {
	db := filled(t, rightKey)
	wrong := &Vault{DB: db, Key: secret.Text("another key, just as long")}
	wantError(t, wrong.Save(t.Context(), "name", []byte("other")), "HOOKMEDIC_KEY is not the key")
	wantError(t, (&Vault{DB: db}).Save(t.Context(), "new", []byte("other")), "HOOKMEDIC_KEY is not set")
	if _, err := os.Stat(db.Path() + ".key"); err == nil {
		t.Fatal("a key file was made for secrets that it cannot open")
	}
	wantLoad(t, &Vault{DB: db, Key: secret.Text(rightKey)}, "hunter2")

	if deleted, err := wrong.Reset(t.Context()); deleted != 1 || err != nil {
		t.Fatal(deleted, err)
	}
	if err := wrong.Save(t.Context(), "name", []byte("other")); err != nil {
		t.Fatal(err)
	}
	wantLoad(t, wrong, "other")
}

func TestSecretIsSealedUnderItsName(t *testing.T) {
	db := filled(t, rightKey)
	var sealed []byte
	if err := db.Tx(t.Context(), func(tx *store.Tx) error {
		return tx.Get(t.Context(), &sealed, `UPDATE secrets SET name = 'moved' RETURNING sealed`)
	}); err != nil || bytes.Contains(sealed, []byte("hunter2")) {
		t.Fatalf("stored %q, %v", sealed, err)
	}
	if got, err := (&Vault{DB: db, Key: secret.Text(rightKey)}).Load(t.Context(), "moved"); err == nil {
		t.Fatalf("opened %q under another name", got)
	}
}

func TestKeyFileIsMadeForSQLiteOnly(t *testing.T) {
	db := storetest.Open(t, storetest.Location(t))
	wantError(t, (&Vault{DB: db, Key: secret.Text("short")}).Unlock(t.Context()), "at least 16 characters")
	err := (&Vault{DB: db}).Save(t.Context(), "name", []byte("hunter2"))
	if db.Path() == "" {
		wantError(t, err, "on PostgreSQL needs a key in HOOKMEDIC_KEY")
		return
	}
	if info, statErr := os.Stat(db.Path() + ".key"); err != nil || statErr != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(err, statErr, info)
	}
	wantLoad(t, &Vault{DB: db}, "hunter2")
	// The file's content works as the variable, which is how a key moves to another machine.
	wantLoad(t, &Vault{DB: db, Key: secret.File(db.Path() + ".key")}, "hunter2")
}
