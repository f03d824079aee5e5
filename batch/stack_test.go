package batch_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ration/ration"
)

// stack returns the whole of Ration, by default for host and with usersRule.
func stack(t *testing.T, base http.RoundTripper, settings ration.API) *ration.Transport {
	t.Helper()
	if settings.URL == "" {
		settings.URL = host
	}
	if settings.Routes == nil {
		settings.Routes = []ration.Route{{Match: "GET /users/{id}", TTL: time.Hour, Batch: &usersRule}}
	}
	rt, err := ration.New(ration.Config{Base: base, APIs: []ration.API{settings}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rt.Close() })
	return rt
}

func TestAHundredReadsMakeOneCallAndAreCachedEachUnderItsOwnURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{handler: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Etag", `"of-the-list"`)
			users(w, r)
		}}
		rt, ids := stack(t, a, ration.API{}), numbers(1, 100)
		for i, got := range together(rt, ids...) {
			if wantUser(t, got, ids[i]); !strings.Contains(got.header.Get("Cache-Status"), "batched") {
				t.Errorf("Cache-Status is %q", got.header.Get("Cache-Status"))
			}
		}
		wantUsers(t, rt, ids...)
		if s := rt.Stats(); len(a.calls()) != 1 || s.Batched != 100 || s.Hits != 100 || s.Sent != 1 || s.Spent != 1 {
			t.Errorf("%d calls, and the accounts say %+v", len(a.calls()), s.Counts)
		}

		wantUsers(t, rt, "99", "101", "100", "102")
		if got := a.calls()[1].URL.RawQuery; got != "id=101&id=102" {
			t.Errorf("with 99 and 100 cached, the API was asked for %s", got)
		}
		time.Sleep(2 * time.Hour)
		wantUsers(t, rt, "1")
		if got := a.calls()[2].Header.Get("If-None-Match"); got != "" {
			t.Errorf("an item was revalidated with %s", got)
		}
	})
}

func TestACancellationIsNotCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{handler: users}
		rt := stack(t, a, ration.API{})
		ctx, cancel := context.WithTimeout(t.Context(), latency*9/10)
		defer cancel()
		opener := start(ctx, rt, "/users/1")
		wantUsers(t, rt, "2", "3")
		if got := <-opener; !errors.Is(got.err, context.DeadlineExceeded) {
			t.Errorf("the opener got %v", got)
		}
		wantUsers(t, rt, "1")
		a.wantCalls(t, "/users?id=1&id=2&id=3", "/users/1")
	})
}

func TestAReadAfterAWriteIsNotAnsweredByAnEarlierBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowOld := &api{handler: func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			says(http.StatusOK, `[{"id":1,"old":true},{"id":2}]`)(w, r)
		}}
		rt := stack(t, roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/users" {
				return slowOld.RoundTrip(req)
			}
			return (&api{handler: users}).RoundTrip(req)
		}), ration.API{})
		one, two := start(t.Context(), rt, "/users/1"), start(t.Context(), rt, "/users/2")
		time.Sleep(latency)
		send(t.Context(), rt, http.MethodPut, host+"/users/1", "{}")
		wantUsers(t, rt, "1")
		<-one
		<-two
		wantUsers(t, rt, "1")
	})
}
