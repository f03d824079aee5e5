package batch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/ration/ration/batch"
)

func ExampleTransport() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("the API is asked for", len(r.URL.Query()["id"]), "users at", r.URL.Path)
		fmt.Fprint(w, `[{"id":2,"name":"Grace"},{"id":1,"name":"Ada"}]`)
	}))
	defer api.Close()

	t, err := batch.New(batch.Config{
		Match: "GET /users/{id}",
		Rule:  batch.Rule{Path: "/users", Param: "id", Max: 3, Wait: time.Second},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	client := &http.Client{Transport: t}

	var answers [3]string
	var callers sync.WaitGroup
	for i := range answers {
		callers.Go(func() {
			resp, err := client.Get(fmt.Sprintf("%s/users/%d", api.URL, i+1))
			if err != nil {
				log.Fatal(err)
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			answers[i] = fmt.Sprintf("%d %s", resp.StatusCode, body)
		})
	}
	callers.Wait()
	for _, answer := range answers {
		fmt.Println(answer)
	}
	// Output:
	// the API is asked for 3 users at /users
	// 200 {"id":1,"name":"Ada"}
	// 200 {"id":2,"name":"Grace"}
	// 404 {}
}

func ExampleLoader() {
	names, err := batch.NewLoader(batch.LoaderConfig[int, string]{
		Fetch: func(ctx context.Context, ids []int) (map[int]string, error) {
			fmt.Println("one query for", len(ids), "users")
			return map[int]string{1: "Ada", 2: "Grace"}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Concurrent calls of Load would share the query too.
	found, err := names.LoadMany(context.Background(), []int{2, 1, 2, 3})
	fmt.Printf("%q %v\n", found, errors.Is(err, batch.ErrNotFound))
	// Output:
	// one query for 3 users
	// ["Grace" "Ada" "Grace" ""] true
}

func ExampleWriter() {
	events, err := batch.NewWriter(batch.WriterConfig[string, int]{
		Max:  2,
		Wait: time.Second,
		Write: func(ctx context.Context, items []string) ([]int, error) {
			fmt.Println("one call for", items)
			return nil, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for _, event := range []string{"signup", "login", "logout"} {
		if _, err := events.Add(ctx, event); err != nil {
			log.Fatal(err)
		}
	}
	// Close flushes, and reports any item that failed unnoticed.
	if err := events.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// one call for [signup login]
	// one call for [logout]
}
