package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const pageSize = 30

// localAPI lists issues as GitHub does: in pages, under a fixed window of
// quota, with 304s that are free and have no Link.
type localAPI struct {
	issues, limit int
	window        time.Duration

	mu                     sync.Mutex // guards the fields below
	reset                  time.Time
	used                   int
	charged, free, refused int
}

func (a *localAPI) bill() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return fmt.Sprintf("%d calls charged, %d free, %d refused", a.charged, a.free, a.refused)
}

func (a *localAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") == "" {
		http.Error(w, `{"message":"Requires authentication"}`, http.StatusUnauthorized)
		return
	}
	page, _ := strconv.Atoi(r.FormValue("page"))
	page = max(page, 1)
	issues := []map[string]int{}
	for n := (page-1)*pageSize + 1; n <= min(page*pageSize, a.issues); n++ {
		issues = append(issues, map[string]int{"number": n})
	}
	body, _ := json.Marshal(issues)
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(body))

	h := w.Header()
	status := a.charge(h, r.Header.Get("If-None-Match") == tag)
	if status == http.StatusForbidden {
		http.Error(w, `{"message":"API rate limit exceeded"}`, status)
		return
	}
	h.Set("ETag", tag)
	h.Set("Cache-Control", "private, max-age=0")
	if status == http.StatusNotModified {
		w.WriteHeader(status)
		return
	}
	if page*pageSize < a.issues {
		h.Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, r.Host, r.URL.Path, page+1))
	}
	w.Write(body) //nolint:errcheck // the client may have left
}

// charge counts a call, writes the quota headers and returns the status.
func (a *localAPI) charge(h http.Header, unchanged bool) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := time.Now(); !now.Before(a.reset) {
		a.reset, a.used = now.Add(a.window).Truncate(time.Second), 0
	}
	status := http.StatusOK
	switch {
	case a.used == a.limit:
		status = http.StatusForbidden
		a.refused++
	case unchanged:
		status = http.StatusNotModified
		a.free++
	default:
		a.used++
		a.charged++
	}
	h.Set("X-RateLimit-Limit", strconv.Itoa(a.limit))
	h.Set("X-RateLimit-Remaining", strconv.Itoa(a.limit-a.used))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(a.reset.Unix(), 10))
	h.Set("X-RateLimit-Resource", "core")
	return status
}
