package vault

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hookmedic/hookmedic/internal/secret"
)

// KeyVariable is the environment variable that holds the key.
const KeyVariable = "HOOKMEDIC_KEY"

const (
	shortestKey   = 16
	newKeyAdvice  = "make one with: openssl rand -base64 32"
	lostKeyAdvice = "nothing was changed. Restore the key or, if it is lost, see hookmedic secret reset --help"
)

// findKey makes a key file only for a database that has no secrets yet.
func (v *Vault) findKey(inUse bool) (string, error) {
	source, path := v.Key, v.DB.Path()+".key"
	v.origin = KeyVariable
	if !source.IsSet() {
		_, err := os.Stat(path)
		absent := v.DB.Path() == "" || errors.Is(err, os.ErrNotExist)
		switch {
		case absent && inUse && v.DB.Path() == "":
			return "", fmt.Errorf("this database holds encrypted secrets, and %s is not set; %s", KeyVariable, lostKeyAdvice)
		case absent && inUse:
			return "", fmt.Errorf("this database holds encrypted secrets, but %s is not set and %s is gone; %s", KeyVariable, path, lostKeyAdvice)
		case v.DB.Path() == "":
			return "", fmt.Errorf("this config has secrets to store, which on PostgreSQL needs a key in %s; %s", KeyVariable, newKeyAdvice)
		case absent:
			if err := createKeyFile(path); err != nil {
				return "", fmt.Errorf("create the key file: %w", err)
			}
		}
		source, v.origin = secret.File(path), path
	}
	key, err := source.Reveal()
	if err == nil && len(key) < shortestKey && !inUse {
		return "", fmt.Errorf("%s must have at least %d characters; %s", v.origin, shortestKey, newKeyAdvice)
	}
	return key, err
}

// createKeyFile leaves either no file or a whole one that is on disk, and never replaces the key
// of a process that got there first.
func createKeyFile(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // Windows cannot sync a directory, and has no need to.
	return dir.Close()
}
