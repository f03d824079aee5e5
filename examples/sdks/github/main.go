// Github pages through a repository's issues with go-github and oauth2, against
// a local API whose quota runs out on the way.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/google/go-github/v93/github"
	"golang.org/x/oauth2"

	"github.com/ration/ration"
)

// newClient returns a client and its transport, which the caller closes.
// apiURL is https://api.github.com/ outside this example.
func newClient(apiURL string, tokens oauth2.TokenSource) (*github.Client, *ration.Transport, error) {
	transport, err := ration.New(ration.Config{
		APIs: []ration.API{{URL: apiURL, Preset: "github"}},
	})
	if err != nil {
		return nil, nil, err
	}
	client, err := github.NewClient(
		// The token goes on above Ration, so that each token has its own cache.
		github.WithTransport(&oauth2.Transport{Source: tokens, Base: transport}),
		// Otherwise go-github fails a call that Ration would hold until the reset.
		github.WithDisableRateLimitCheck(),
		github.WithURLs(&apiURL, nil),
	)
	return client, transport, err
}

func countIssues(ctx context.Context, client *github.Client) (int, error) {
	n := 0
	for _, err := range client.Issues.ListByRepoIter(ctx, "octo", "hello", nil) {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func main() {
	api := &localAPI{issues: 200, limit: 5, window: 2 * time.Second}
	server := httptest.NewServer(api)
	defer server.Close()

	client, transport, err := newClient(server.URL+"/", oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "example"}))
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()

	for _, crawl := range []string{"first", "second"} {
		n, err := countIssues(context.Background(), client)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s crawl: %d issues; so far %s\n", crawl, n, api.bill())
	}
}
