//go:build contract

package contract

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/hookmedic/hookmedic/internal/stage"
)

// inspector stands in front of a fake, and holds each request against an OpenAPI document.
type inspector struct {
	*stage.Proxy
	t        *testing.T
	document *openapi3.T
	// prefix is the part of a request's path that the document's paths leave out.
	prefix string
	// unlisted has the calls, as ServeMux patterns, that the provider's docs have and the document lacks.
	unlisted *http.ServeMux
	// answers is set if the fake's answers are held against the document too.
	answers bool

	mu   sync.Mutex
	seen map[string]bool
}

func inspect(t *testing.T, api string, document *openapi3.T, prefix string, answers bool, unlisted ...string) *inspector {
	t.Helper()
	i := &inspector{Proxy: stage.StartProxy(api), t: t, document: document, prefix: prefix, unlisted: http.NewServeMux(), answers: answers, seen: map[string]bool{}}
	t.Cleanup(i.Close)
	for _, pattern := range unlisted {
		i.unlisted.Handle(pattern, http.NotFoundHandler())
	}
	i.Intercept(i.serve)
	return i
}

// wantSeen keeps a test from passing because it made no requests. Operations are "GET /path/{id}".
func (i *inspector) wantSeen(operations ...string) {
	i.t.Helper()
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, operation := range operations {
		if !i.seen[operation] {
			i.t.Errorf("%s was never called; these were: %v", operation, slices.Sorted(maps.Keys(i.seen)))
		}
	}
}

func (i *inspector) route(r *http.Request) (*routers.Route, map[string]string) {
	segments := strings.Split(strings.TrimPrefix(r.URL.EscapedPath(), i.prefix), "/")
	for _, path := range i.document.Paths.InMatchingOrder() {
		item, params := i.document.Paths.Value(path), map[string]string{}
		if item.GetOperation(r.Method) != nil && slices.EqualFunc(strings.Split(path, "/"), segments, func(pattern, segment string) bool {
			if strings.HasPrefix(pattern, "{") {
				params[strings.Trim(pattern, "{}")] = segment
				return true
			}
			return pattern == segment
		}) {
			return &routers.Route{Spec: i.document, Path: path, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)}, params
		}
	}
	return nil, nil
}

func (i *inspector) serve(w http.ResponseWriter, r *http.Request, api http.Handler) {
	route, params := i.route(r)
	if route == nil {
		if _, pattern := i.unlisted.Handler(r); pattern == "" {
			i.t.Errorf("%s %s is not in the document", r.Method, r.URL.EscapedPath())
		}
		api.ServeHTTP(w, r)
		return
	}
	operation := r.Method + " " + route.Path
	i.mu.Lock()
	i.seen[operation] = true
	i.mu.Unlock()
	// The validator lets parameters that it does not know pass, as a server would.
	for name := range r.URL.Query() {
		base, _, _ := strings.Cut(name, "[")
		if !slices.ContainsFunc(slices.Concat(route.Operation.Parameters, route.PathItem.Parameters), func(p *openapi3.ParameterRef) bool {
			return p.Value.In == openapi3.ParameterInQuery && (p.Value.Name == name || p.Value.Name == base)
		}) {
			i.t.Errorf("%s has no parameter %s", operation, name)
		}
	}
	input := &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route, Options: &openapi3filter.Options{
		AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true,
	}}
	if err := openapi3filter.ValidateRequest(r.Context(), input); err != nil {
		i.t.Errorf("%s: %v", operation, err)
	}
	answer := httptest.NewRecorder()
	api.ServeHTTP(answer, r)
	if i.answers {
		if err := openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: answer.Code, Header: answer.Header(), Body: io.NopCloser(bytes.NewReader(answer.Body.Bytes())),
		}); err != nil {
			i.t.Errorf("the fake's answer to %s: %v", operation, err)
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}
