// Stripe creates a customer with stripe-go, against a local API that refuses
// the first attempt and loses its reply to the second.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stripe/stripe-go/v85"

	"github.com/ration/ration"
)

// newClient returns a client and its transport, which the caller closes.
// apiURL is https://api.stripe.com outside this example.
func newClient(apiURL, key string) (*stripe.Client, *ration.Transport, error) {
	transport, err := ration.New(ration.Config{
		APIs: []ration.API{{URL: apiURL, Preset: "stripe"}},
	})
	if err != nil {
		return nil, nil, err
	}
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient:        &http.Client{Transport: transport},
		MaxNetworkRetries: stripe.Int64(0), // or its retries multiply Ration's
		URL:               &apiURL,
	})
	return stripe.NewClient(key, stripe.WithBackends(backends)), transport, nil
}

func main() {
	api := &localAPI{customers: map[string]string{}}
	server := httptest.NewServer(api)
	defer server.Close()

	client, transport, err := newClient(server.URL, "sk_test_example")
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()

	ctx := context.Background()
	customer, err := client.V1Customers.Create(ctx, &stripe.CustomerCreateParams{Name: stripe.String("Example Ltd")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("created", customer.ID+":", api.bill())

	// Stripe's preset has no floor: each read sees the account as it is now.
	for range 2 {
		if _, err := client.V1Customers.Retrieve(ctx, customer.ID, nil); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("read twice:", api.bill())
}
