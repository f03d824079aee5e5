// Client reads one URL of a local API from 50 goroutines, twice over, and shows
// what that cost.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ration/ration"
)

func run(url string) error {
	t, err := ration.New(ration.Config{}) // learns each API's limits from its replies
	if err != nil {
		return err
	}
	defer t.Close()
	client := &http.Client{Transport: t} // use it anywhere, or hand it to an SDK

	err = job(client, url)
	s := t.Stats()
	fmt.Printf("%d requests, %d sent\n", s.Requests, s.Sent)
	return err
}

// job knows nothing of Ration.
func job(client *http.Client, url string) error {
	var g errgroup.Group
	g.SetLimit(50)
	for range 100 {
		g.Go(func() error {
			resp, err := client.Get(url)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		})
	}
	return g.Wait()
}

func main() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(50 * time.Millisecond)
		fmt.Fprintln(w, `{"EUR":0.92}`)
	}))
	err := run(api.URL + "/rates")
	api.Close()
	if err != nil {
		log.Fatal(err)
	}
}
