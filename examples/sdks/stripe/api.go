package main

import (
	"fmt"
	"net/http"
	"path"
	"sync"
)

// localAPI creates one customer for each idempotency key, as Stripe does.
type localAPI struct {
	mu        sync.Mutex // guards the fields below
	calls     int
	customers map[string]string
}

func (a *localAPI) bill() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return fmt.Sprintf("%d calls, %d customer", a.calls, len(a.customers))
}

func (a *localAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls++
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, `{"id":%q}`, path.Base(r.URL.Path))
		return
	}
	if a.calls == 1 {
		w.Header().Set("Stripe-Rate-Limited-Reason", "global-rate")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	key := r.Header.Get("Idempotency-Key")
	if key == "" || r.FormValue("name") == "" {
		http.Error(w, `{"error":{"message":"no key or no name"}}`, http.StatusBadRequest)
		return
	}
	if a.customers[key] == "" {
		a.customers[key] = fmt.Sprint("cus_", len(a.customers)+1)
		panic(http.ErrAbortHandler) // the work is done, but the connection drops
	}
	fmt.Fprintf(w, `{"id":%q}`, a.customers[key])
}
