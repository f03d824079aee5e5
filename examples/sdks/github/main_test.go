package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"golang.org/x/oauth2"

	"github.com/ration/ration"
)

// Seven pages under a quota of five: the crawl goes on across a reset.
func Example() {
	main()
	// Output:
	// first crawl: 200 issues; so far 7 calls charged, 0 free, 0 refused
	// second crawl: 200 issues; so far 7 calls charged, 7 free, 0 refused
}

var tokens = oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "test"})

func TestK5ACachedReplyDoesNotStopTheClient(t *testing.T) {
	var calls atomic.Int32
	reset := time.Now().Add(2 * time.Second).Truncate(time.Second)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("X-RateLimit-Limit", "1")
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
		}
		w.Header().Set("Cache-Control", "private, max-age=60")
		w.Write([]byte(`{}`))
	}))
	defer server.Close()
	transport, err := ration.New(ration.Config{APIs: []ration.API{{URL: server.URL, Preset: "github"}}})
	if err != nil {
		t.Fatal(err)
	}
	defer transport.Close()
	// With go-github's own check left on.
	client, err := github.NewClient(github.WithTransport(transport), github.WithURLs(new(server.URL+"/"), nil))
	if err != nil {
		t.Fatal(err)
	}
	for i, user := range []string{"a", "a", "b"} {
		_, resp, err := client.Users.Get(t.Context(), user)
		if err != nil || i == 1 && resp.Rate.Limit != 0 {
			t.Fatalf("read %d: %v, %+v", i, err, resp)
		}
		time.Sleep(time.Until(reset))
	}
	if calls.Load() != 2 {
		t.Errorf("%d calls", calls.Load())
	}
}

func TestK6OAuth2AboveAndBelow(t *testing.T) {
	for name, c := range map[string]struct {
		below     bool
		partition func(*http.Request) string
		calls     int32
	}{
		"above":                {false, nil, 1},
		"below":                {true, nil, 3},
		"below with Partition": {true, func(*http.Request) string { return "me" }, 1},
	} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer test" {
				calls.Add(1)
			}
		}))
		defer server.Close()
		cfg := ration.Config{APIs: []ration.API{{URL: server.URL, Partition: c.partition}}}
		if c.below {
			cfg.Base = &oauth2.Transport{Source: tokens}
		}
		transport, err := ration.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer transport.Close()
		client := &http.Client{Transport: transport}
		if !c.below {
			client.Transport = &oauth2.Transport{Source: tokens, Base: transport}
		}
		for range 3 {
			resp, err := client.Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
		}
		if calls.Load() != c.calls {
			t.Errorf("%s: %d calls, want %d", name, calls.Load(), c.calls)
		}
	}
}
