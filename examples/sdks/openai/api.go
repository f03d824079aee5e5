package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
)

// localAPI refuses in OpenAI's two ways: for a rate limit, and for billing.
type localAPI struct{ calls atomic.Int32 }

func (a *localAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Model string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	switch n := a.calls.Add(1); {
	case n == 1:
		w.Header().Set("Retry-After-Ms", "200")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"error":{"type":"requests","code":"rate_limit_exceeded"}}`)
	case request.Model == "costly":
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"error":{"type":"insufficient_quota","code":"credit_balance_exhausted"}}`)
	default:
		fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"Hello"}}],"usage":{"total_tokens":12}}`)
	}
}
