package file_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/ration/ration"
	"github.com/ration/ration/store/file"
)

func job(dir, url string) {
	store, err := file.Open(dir, file.Config{}) // or redis.Open(url, redis.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	t, err := ration.New(ration.Config{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	resp, err := (&http.Client{Transport: t}).Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Printf("%s, %d sent\n", body, t.Stats().Sent)
}

// A job's second run finds what its first one fetched.
func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "rates") }))
	defer api.Close()
	dir, err := os.MkdirTemp("", "ration")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	job(dir, api.URL)
	job(dir, api.URL)
	// Output:
	// rates, 1 sent
	// rates, 0 sent
}
