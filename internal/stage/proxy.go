package stage

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/hookmedic/hookmedic/internal/loopback"
)

// Interceptor answers a request itself, or hands it to api with any writer.
type Interceptor func(w http.ResponseWriter, r *http.Request, api http.Handler)

// Proxy stands in front of a fake, for the faults that any API can have.
type Proxy struct {
	*loopback.Server
	intercept atomic.Pointer[Interceptor]
	requests  atomic.Int64
}

// StartProxy serves a proxy for the fake at target, a loopback.Server's URL.
func StartProxy(target string) *Proxy {
	address, err := url.Parse(target)
	if err != nil {
		panic(err)
	}
	api := httputil.NewSingleHostReverseProxy(address)
	api.ErrorLog = log.New(io.Discard, "", 0)
	p := &Proxy{}
	p.Server = loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		if intercept := p.intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, r, api)
		} else {
			api.ServeHTTP(w, r)
		}
	}))
	return p
}

// Intercept replaces the interceptor. Nil removes it.
func (p *Proxy) Intercept(intercept Interceptor) { p.intercept.Store(&intercept) }

// Requests counts all requests so far.
func (p *Proxy) Requests() int { return int(p.requests.Load()) }
