package quota_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ration/ration/quota"
)

// Under a limit of two calls in 100 ms, the fifth call waits for two periods.
func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()

	transport, err := quota.New(quota.Config{
		Rule: quota.Rule{Limits: []quota.Limit{{Calls: 2, Per: 100 * time.Millisecond}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	start := time.Now()
	for range 5 {
		resp, err := client.Get(api.URL)
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
	}
	fmt.Println("took 200 ms or more:", time.Since(start) >= 200*time.Millisecond)
	// Output: took 200 ms or more: true
}

// A job that cannot wait for the quota goes back to its queue, with the time at
// which to run again.
func ExampleWaitError() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", "limit=1, remaining=0, reset=900")
	}))
	defer api.Close()
	transport, err := quota.New(quota.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	run := func(job string) error {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, api.URL+"/"+job, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	requeue := func(job string, at time.Time) {
		fmt.Println(job, "runs again in", time.Until(at).Round(time.Minute))
	}

	for _, job := range []string{"invoices", "receipts"} {
		var wait *quota.WaitError
		switch err := run(job); {
		case errors.As(err, &wait):
			requeue(job, wait.RetryAt)
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(job, "done")
		}
	}
	// Output:
	// invoices done
	// receipts runs again in 15m0s
}
