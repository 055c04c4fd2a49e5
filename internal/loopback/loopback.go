// Package loopback serves the fakes, which the demo ships and so cannot take from a test package.
package loopback

import (
	"context"
	"net"
	"net/http"
	"time"
)

// Server is an HTTP server on a free port of this machine.
type Server struct {
	URL    string
	server *http.Server
}

// Serve starts a server. Like httptest, it panics if the machine has no port to give.
func Serve(handler http.Handler) *Server {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	s := &Server{URL: "http://" + listener.Addr().String(), server: &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}}
	go func() { _ = s.server.Serve(listener) }()
	return s
}

// Close stops the server and drops its connections.
func (s *Server) Close() { _ = s.server.Close() }
