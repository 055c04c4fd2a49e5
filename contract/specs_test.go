//go:build contract

// Package contract holds our requests, our bodies and our fakes against what vendors publish, since
// a fake that shares our mistakes proves nothing. It needs SPECS_DIR and Node.js, and never skips.
package contract

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func spec(t *testing.T, name string) []byte {
	t.Helper()
	if os.Getenv("SPECS_DIR") == "" {
		t.Fatal("SPECS_DIR is not set")
	}
	file := must(os.Open(filepath.Join(os.Getenv("SPECS_DIR"), name)))(t)
	defer file.Close()
	if strings.HasSuffix(name, ".gz") {
		return must(io.ReadAll(must(gzip.NewReader(file))(t)))(t)
	}
	return must(io.ReadAll(file))(t)
}
