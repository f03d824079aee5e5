package ration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/ration/ration/batch"
	"github.com/ration/ration/internal/surge"
)

// hopeless is how many failures end a prefetch that has had no success.
const hopeless = 16

var errNotTried = errors.New("not tried, as all before it had failed")

// Prefetch reads urls into the cache, in full bulk calls where a route has a
// Batch rule, so that a loop over them then finds each there. header must be
// what the loop's requests have when they reach t, credentials included, as it
// is part of the key; nil is none. Give the route a TTL that outlasts the loop.
//
// If ctx ends, Prefetch returns its error. Otherwise an error wraps a
// [batch.Errors] of each URL that failed or could not be cached; an item that
// does not exist is no failure. It gives up early if nothing succeeds.
func (t *Transport) Prefetch(ctx context.Context, header http.Header, urls []string) error {
	// In this order, URLs that can share a batch lie together.
	urls = slices.Compact(slices.Sorted(slices.Values(urls)))
	requests := surge.New(len(urls))
	result := prefetched{failed: batch.Errors[string]{}}
	var running sync.WaitGroup
	started := 0
	for ; started < len(urls) && ctx.Err() == nil && !result.hopeless(); started++ {
		url := urls[started]
		ctx, part := requests.Next(ctx)
		running.Go(func() {
			defer part.End()
			result.note(url, t.warm(ctx, url, header))
		})
	}
	requests.Stop()
	running.Wait()
	if ctx.Err() != nil || result.first == nil {
		return ctx.Err()
	}
	for _, url := range urls[started:] {
		result.failed[url] = errNotTried
	}
	return &prefetchError{result.failed, result.first, len(urls)}
}

// warm reads one URL into the cache. No error quotes it: it may hold a credential.
func (t *Transport) warm(ctx context.Context, url string, header http.Header) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || req.URL.Host == "" {
		return errors.New("not a URL such as https://api.example.com/users/1")
	}
	if header != nil {
		req.Header = header.Clone()
	}
	rule := &t.route(req).rule
	if t.cache.Cached(req, rule) != nil {
		return nil
	}
	resp, err := t.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch s := resp.StatusCode; {
	case s == http.StatusNotFound || s == http.StatusGone:
		return nil
	case s >= http.StatusMultipleChoices:
		return fmt.Errorf("the API answered with status %d", s)
	}
	// A body that never ends is not cached either.
	if _, err := io.CopyN(io.Discard, resp.Body, t.maxBody+1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if t.cache.Cached(req, rule) == nil {
		return fmt.Errorf("the reply does not stay fresh in the cache (Cache-Status: %.200s): give the route a ttl", resp.Header.Get("Cache-Status"))
	}
	return nil
}

// prefetched is how the requests of a prefetch have ended so far.
type prefetched struct {
	mu        sync.Mutex
	succeeded bool
	failed    batch.Errors[string]
	first     error
}

func (p *prefetched) note(url string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.succeeded = true
		return
	}
	if p.failed[url] = err; p.first == nil {
		p.first = err
	}
}

func (p *prefetched) hopeless() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.succeeded && len(p.failed) >= hopeless
}

type prefetchError struct {
	failed batch.Errors[string]
	first  error
	urls   int
}

func (e *prefetchError) Error() string {
	return fmt.Sprintf("ration: %d of %d URLs were not prefetched; the first: %v", len(e.failed), e.urls, e.first)
}

func (e *prefetchError) Unwrap() error { return e.failed }
