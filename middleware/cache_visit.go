package middleware

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/reply"
)

// maxWriting is how long after its status a reply is waited for by others.
const maxWriting = 5 * time.Second

// These tell those who wait for a handler that they get no reply from it. They
// match ErrClosed because neither is a failure for a stale reply to cover.
var (
	errLeft  = fmt.Errorf("the handler's caller has left: %w", call.ErrClosed)
	errAlone = fmt.Errorf("the handler's reply is for its own caller: %w", call.ErrClosed)
)

// A visit is one request to a [Cache].
//
// Package cache fetches replies on goroutines that may outlive a request, and a
// handler may not. So the request's goroutine asks the cache from a second one,
// and stands by to run the handler when the cache's Base asks it to.
type visit struct {
	// Context is that of req. It carries the visit to the Base. The handler does
	// not get it: the options in it would reach a Ration client there.
	context.Context
	cache     *Cache
	w         http.ResponseWriter
	r         *http.Request
	next      http.Handler
	partition string
	url       url.URL
	req       *http.Request // r as package cache sees it

	// fetch is what the Base does for this visit. It is set before the cache is
	// asked.
	fetch func(*http.Request) (*http.Response, error)
}

type visitKey struct{}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func visitOf(req *http.Request) *visit { return req.Context().Value(visitKey{}).(*visit) }

// toVisit is the Base of the cache.
type toVisit struct{}

func (toVisit) RoundTrip(req *http.Request) (*http.Response, error) { return visitOf(req).fetch(req) }

func (c *Cache) newVisit(w http.ResponseWriter, r *http.Request, next http.Handler, partition string) *visit {
	v := &visit{
		Context: call.WithOptions(r.Context(), call.Options{Stranger: true, Inline: true}),
		cache:   c, w: w, r: r, next: next, partition: partition,
		url: url.URL{Scheme: "http", Host: ownHost, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery},
	}
	if r.TLS != nil {
		v.url.Scheme = "https"
	}
	// Below http.StripPrefix, /v1/users and /v2/users look alike. Both paths go
	// into the key, and the one that the caller sent is the one to invalidate.
	if sent, _, _ := strings.Cut(r.RequestURI, "?"); sent != r.URL.Path {
		if u, err := url.ParseRequestURI(sent); err == nil && u.Path != r.URL.Path {
			v.url.Opaque, v.url.Path, v.url.RawPath = r.URL.EscapedPath(), u.Path, u.RawPath
		}
	}
	v.req = (&http.Request{Method: r.Method, URL: &v.url, Host: r.Host, Header: r.Header}).WithContext(v)
	return v
}

// A result is what a RoundTrip returns.
type result struct {
	resp *http.Response
	err  error
}

// An errand is the Base's request that the handler be run.
type errand struct {
	header http.Header
	done   chan result // has room for one
}

// end answers the errand. The Base takes only the first answer.
func (e *errand) end(resp *http.Response, err error) {
	select {
	case e.done <- result{resp, err}:
	default:
	}
}

// read serves a GET or a HEAD.
func (v *visit) read() {
	if resp := v.cache.transport.Cached(v.req, &v.cache.rule); resp != nil {
		send(v.w, resp)
		return
	}
	errands, over := make(chan *errand), make(chan struct{})
	defer close(over)
	v.fetch = func(req *http.Request) (*http.Response, error) {
		e := &errand{req.Header, make(chan result, 1)}
		select {
		case errands <- e:
		case <-over:
			return nil, errLeft
		}
		select {
		case r := <-e.done:
			return r.resp, r.err
		case <-v.Done():
			return nil, errLeft
		}
	}
	answer := make(chan result, 1)
	v.req.Header = v.r.Header.Clone() // after a panic it is read beyond the request's end
	go v.ask(answer)

	select {
	case e := <-errands:
		v.lead(e, answer)
	case r := <-answer:
		switch {
		case r.err == nil:
			send(v.w, r.resp)
		case v.Err() != nil:
			v.tooLate()
		default:
			addStatus(v.w.Header(), "fwd=miss; detail=unshared")
			v.next.ServeHTTP(v.w, v.r)
		}
	}
}

// ask gets the cache's answer. When the request that ran the handler has left,
// all who waited ask again, and one of them runs it.
func (v *visit) ask(answer chan<- result) {
	for {
		resp, err := v.do()
		if !errors.Is(err, errLeft) || v.Err() != nil {
			answer <- result{resp, err}
			return
		}
	}
}

// do puts the request to the cache with a Call of its own: its context may carry
// that of a Ration client in this process.
func (v *visit) do() (*http.Response, error) {
	return v.cache.transport.Do(v.req.WithContext(call.With(v, call.New(v, 0))), &v.cache.rule)
}

// lead runs the handler for all who wait, and answers its own caller.
func (v *visit) lead(e *errand, answer <-chan result) {
	outer := maps.Clone(v.w.Header())
	dismiss := func() {
		if v.Err() != nil {
			e.end(nil, errLeft)
		}
		e.end(nil, errAlone)
	}
	defer dismiss() // after a panic
	var slow *time.Timer
	rec := v.recorder()
	rec.onPass = func() {
		dismiss()
		addStatus(v.w.Header(), "fwd=miss; detail=stream")
	}
	rec.onHeader = func() { slow = time.AfterFunc(maxWriting, dismiss) }
	defer func() {
		if rec.release(); slow != nil {
			slow.Stop()
		}
	}()

	r := v.r.WithContext(v.r.Context())
	r.Header = e.header // with the cache's validators in place of the caller's
	v.next.ServeHTTP(rec, r)

	restore := func() {
		clear(v.w.Header())
		maps.Copy(v.w.Header(), outer)
	}
	// A handler whose context has ended may have stopped half way.
	if v.Err() == nil && rec.finish(r.Method) {
		e.end(recorded(v.req, rec, outer), nil)
		if r := <-answer; r.err == nil {
			restore()
			send(v.w, r.resp)
			return
		}
	}
	if rec.unchanged() {
		restore() // that answers the cache's question, which the caller has not asked
		v.tooLate()
		return
	}
	rec.pass()
}

// tooLate answers a request whose context has ended. If that was by a deadline,
// the caller is still there.
func (v *visit) tooLate() {
	writeProblem(v.w, problem{Status: http.StatusServiceUnavailable, Detail: "the reply was not ready in time"})
}

// write serves a request that may change data. Its reply is held back until
// what it changed is invalidated, so that the caller's next read sees it.
func (v *visit) write() {
	// invalidate shows the cache the write's reply. Status 0 is an unknown outcome.
	invalidate := func(status int) {
		v.fetch = func(req *http.Request) (*http.Response, error) {
			if status == 0 {
				return nil, errAlone
			}
			return reply.New(req, status, v.w.Header().Clone(), nil), nil
		}
		_, _ = v.do()
	}
	rec := v.recorder()
	defer rec.release()
	rec.onPass = func() {
		invalidate(rec.status)
		addStatus(v.w.Header(), "fwd=method")
	}
	settled := false
	defer func() {
		if !settled {
			invalidate(0) // it has panicked, or went on working after its reply began
		}
	}()
	v.next.ServeHTTP(rec, v.r)
	settled = !rec.passing
	rec.pass()
}

func (v *visit) recorder() *recorder {
	return &recorder{w: v.w, maxBody: v.cache.maxBody, budget: v.cache.budget}
}
