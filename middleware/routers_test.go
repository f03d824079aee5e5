package middleware_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"

	"github.com/ration/ration/middleware"
)

// site is a real server with its handlers behind Limit and Cache.
type site struct {
	*httptest.Server
	t     *testing.T
	major int
}

// onEverySite runs a test under ServeMux and chi, over HTTP/1.1 and HTTP/2.
func onEverySite(t *testing.T, test func(t *testing.T, serve func(pattern string, h http.HandlerFunc) site)) {
	for _, router := range []string{"ServeMux", "chi"} {
		for major := 1; major <= 2; major++ {
			t.Run(fmt.Sprint(router, " HTTP", major), func(t *testing.T) {
				test(t, func(pattern string, h http.HandlerFunc) site {
					limit, cache := newLimit(t, tiered()), newCache(t, middleware.CacheConfig{Public: true, MaxBody: 64 << 10})
					s := httptest.NewUnstartedServer(nil)
					if router == "chi" {
						r := chi.NewRouter()
						r.Use(chimiddleware.Compress(1), limit.Handler, cache.Handler)
						r.Handle(pattern, h)
						s.Config.Handler = r
					} else {
						mux := http.NewServeMux()
						mux.Handle(pattern, limit.Handler(cache.Handler(h)))
						s.Config.Handler = mux
					}
					s.Config.ErrorLog, s.EnableHTTP2 = log.New(io.Discard, "", 0), major == 2
					s.StartTLS()
					t.Cleanup(s.Close)
					return site{s, t, major}
				})
			})
		}
	}
}

func (s site) request(path string) *http.Request {
	req, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL+path, nil)
	req.Header.Set("X-API-Key", "paid-a")
	return req
}

func (s site) do(req *http.Request) *http.Response {
	resp, err := s.Client().Do(req)
	if err != nil {
		s.t.Error(err)
		return &http.Response{Body: http.NoBody}
	}
	s.t.Cleanup(func() { resp.Body.Close() })
	want(s.t, "protocol", resp.ProtoMajor, s.major)
	return resp
}

func (s site) get(path string) *http.Response { return s.do(s.request(path)) }

func text(resp *http.Response) string {
	b, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(b)
}

func TestRoutersLimitAndCache(t *testing.T) {
	onEverySite(t, func(t *testing.T, serve func(string, http.HandlerFunc) site) {
		var runs atomic.Int64
		s := serve("/users/{id}", func(w http.ResponseWriter, r *http.Request) {
			runs.Add(1)
			io.WriteString(w, "user "+r.PathValue("id"))
		})
		req := s.request("/users/0")
		req.Header.Set("If-None-Match", s.get("/users/0").Header.Get("Etag"))
		want(t, "with its ETag", s.do(req).StatusCode, http.StatusNotModified)

		left := map[string]bool{}
		for i, resp := range together(24, func(i int) *http.Response { return s.get(fmt.Sprint("/users/", i%2)) }) {
			if resp.StatusCode != http.StatusTooManyRequests {
				want(t, "reply", text(resp), fmt.Sprint("user ", i%2))
				want(t, "Remaining seen before", left[resp.Header.Get("X-RateLimit-Remaining")], false)
				left[resp.Header.Get("X-RateLimit-Remaining")] = true
			}
		}
		want(t, "passed", len(left), 18)
		want(t, "runs", runs.Load(), 2)
	})
}

func TestRoutersFlushAndDeadlines(t *testing.T) {
	onEverySite(t, func(t *testing.T, serve func(string, http.HandlerFunc) site) {
		ended := make(chan struct{})
		s := serve("/", func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			want(t, "deadline", control.SetWriteDeadline(time.Now().Add(time.Minute)), nil)
			w.WriteHeader(http.StatusCreated)
			io.WriteString(w, "first\n")
			want(t, "flush", control.Flush(), nil)
			<-r.Context().Done()
			close(ended)
		})
		resp := s.get("/")
		line, _ := bufio.NewReader(resp.Body).ReadString('\n')
		want(t, "while the handler runs", fmt.Sprint(resp.StatusCode, line), "201first\n")
		wantHeaders(t, resp.Header, "X-RateLimit-Remaining: 19", "Cache-Status: Ration; fwd=miss; detail=stream")
		resp.Body.Close()
		<-ended
	})
}

func TestRoutersLargeBodiesHintsAndTrailers(t *testing.T) {
	large := strings.Repeat("0123456789", 20_000)
	onEverySite(t, func(t *testing.T, serve func(string, http.HandlerFunc) site) {
		s := serve("/{kind}", func(w http.ResponseWriter, r *http.Request) {
			h := w.Header()
			switch r.PathValue("kind") {
			case "large":
				io.Copy(w, struct{ io.Reader }{strings.NewReader(large)})
			case "hints":
				w.WriteHeader(http.StatusEarlyHints)
				io.WriteString(w, "page")
			case "declared":
				h.Set("Trailer", "X-Sum")
				io.WriteString(w, "page")
				h.Set("X-Sum", "7")
			case "undeclared":
				io.WriteString(w, large[:10_000]) // net/http sends none after a short body
				h.Set(http.TrailerPrefix+"X-Sum", "7")
			}
		})
		for range 2 {
			want(t, "a large body is whole", text(s.get("/large")) == large, true)
			for _, path := range []string{"/declared", "/undeclared"} {
				resp := s.get(path)
				text(resp)
				want(t, path, resp.Trailer.Get("X-Sum"), "7")
			}
		}
		req, hint := s.request("/hints"), 0
		trace := &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error { hint = code; return nil }}
		want(t, "after the hint", text(s.do(req.WithContext(httptrace.WithClientTrace(t.Context(), trace)))), "page")
		want(t, "hint", hint, http.StatusEarlyHints)
	})
}

func TestRoutersHijack(t *testing.T) {
	onEverySite(t, func(t *testing.T, serve func(string, http.HandlerFunc) site) {
		s := serve("/", func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				io.WriteString(w, "not hijacked")
				return
			}
			defer conn.Close()
			io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhijacked")
		})
		for range 2 {
			want(t, "reply", text(s.get("/")), map[int]string{1: "hijacked", 2: "not hijacked"}[s.major])
		}
	})
}

func TestRoutersAbortedReplyNeverLooksWhole(t *testing.T) {
	onEverySite(t, func(t *testing.T, serve func(string, http.HandlerFunc) site) {
		var mended atomic.Bool
		s := serve("/", func(w http.ResponseWriter, _ *http.Request) {
			if io.WriteString(w, "half"); !mended.Load() {
				panic(http.ErrAbortHandler)
			}
			io.WriteString(w, " and half")
		})
		if resp, err := s.Client().Do(s.request("/")); err == nil {
			t.Errorf("got %q", text(resp))
		}
		mended.Store(true)
		want(t, "the next reply", text(s.get("/")), "half and half")
	})
}
