package apiclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
)

const downloadStall = time.Minute

var errStalled = errors.New("the download stalled for a minute")

// Download streams a file from an address that the provider supplied. It sends no credential, and
// keeps the address out of errors, as such addresses are signed.
func (c *Client) Download(ctx context.Context, address string, read func(io.Reader) error) error {
	parsed, err := ParseURL(address)
	if err != nil {
		return provider.Errorf(provider.Permanent, "the download address %v", err)
	}
	if IsLoopback(parsed.Hostname()) && !IsLoopback(c.Base.Hostname()) {
		return provider.Errorf(provider.Permanent, "the download address points at this machine")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(downloadStall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return secret.WithoutURL(err)
	}
	request.Header.Set("User-Agent", UserAgent)
	response, err := shared.Do(request)
	if err != nil {
		return fmt.Errorf("download from %s: %w", parsed.Host, secret.WithoutURL(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return StatusError(response.StatusCode, response.Header, fmt.Sprintf("download from %s: HTTP %d", parsed.Host, response.StatusCode))
	}
	return read(watchedReader{response.Body, watchdog})
}

type watchedReader struct {
	io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(buffer []byte) (int, error) {
	r.watchdog.Reset(downloadStall)
	return r.Reader.Read(buffer)
}
