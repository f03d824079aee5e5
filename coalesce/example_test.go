package coalesce_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ration/ration/coalesce"
)

func ExampleGroup() {
	var tokens coalesce.Group[string]
	token, merged, err := tokens.Do(context.Background(), "tenant-7", func(context.Context) (string, error) {
		return "a new token", nil // runs once for all who ask meanwhile
	})
	fmt.Println(token, merged, err)
	// Output: a new token false <nil>
}

func ExampleTransport() {
	var calls atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		time.Sleep(time.Second)
	}))
	defer api.Close()

	t, err := coalesce.New(coalesce.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	client := &http.Client{Transport: t}

	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			if resp, err := client.Get(api.URL); err == nil {
				resp.Body.Close()
			}
		})
	}
	wg.Wait()
	fmt.Println("50 requests,", calls.Load(), "call")
	// Output: 50 requests, 1 call
}
