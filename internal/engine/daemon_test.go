package engine_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hookmedic/hookmedic/internal/loopback"
)

func TestDaemonServesHealthz(t *testing.T) {
	// Not in parallel, or another test could take the port in between.
	w := buildWorld(t, setup{})
	vacated := loopback.Serve(http.NotFoundHandler())
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, vacated.URL+"/healthz", nil)
	w.OK(err)
	answers := func(status int) func() bool {
		return func() bool {
			response, err := http.DefaultClient.Do(request)
			return err == nil && response.Body.Close() == nil && response.StatusCode == status
		}
	}
	// Once it has answered, closing it frees the port at once.
	w.Eventually("the port was in use", answers(http.StatusNotFound))
	vacated.Close()
	w.top = "listen: " + strings.TrimPrefix(vacated.URL, "http://")
	w.start()
	w.Daemon()
	w.Eventually("it answered", answers(http.StatusOK))
}
