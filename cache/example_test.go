package cache_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/ration/ration/cache"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()

	t, err := cache.New(cache.Config{Rule: cache.Rule{TTL: time.Hour}})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	client := &http.Client{Transport: t}

	for _, method := range []string{"GET", "GET", "PUT", "GET"} {
		req, _ := http.NewRequest(method, api.URL+"/users/7", nil)
		resp, err := client.Do(req)
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
		fmt.Println(method, strings.Split(resp.Header.Get("Cache-Status"), "; ")[1])
	}
	// Output:
	// GET fwd=miss
	// GET hit
	// PUT fwd=method
	// GET fwd=stale
}
