package batch_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ration/ration/batch"
)

// A caller comes at some time, and leaves after its patience unless that is 0.
type caller struct {
	ID, Token    string
	At, Patience time.Duration
}

func milliseconds(most int) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.IntRange(0, most), func(n int) time.Duration { return time.Duration(n) * time.Millisecond })
}

var anyCallers = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) caller {
	return caller{
		ID:       rapid.SampledFrom(append(numbers(1, 12), "404", "4041", "4042", "bad", "bad1", "bad2", "1,2", "a&id=1")).Draw(t, "id"),
		Token:    rapid.SampledFrom([]string{"a", "a", "a", "b"}).Draw(t, "token"),
		At:       milliseconds(30).Draw(t, "at"),
		Patience: rapid.OneOf(milliseconds(0), milliseconds(400)).Draw(t, "patience"),
	}
}), 8, 60)

// each runs every caller on its own goroutine, at its time.
func each(callers []caller, run func(context.Context, caller)) {
	var all sync.WaitGroup
	for _, c := range callers {
		all.Go(func() {
			time.Sleep(c.At)
			ctx := context.Background()
			if c.Patience > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.Patience)
				defer cancel()
			}
			run(ctx, c)
		})
	}
	all.Wait()
}

// A failure prints the seed that repeats it with -rapid.seed.
func TestEveryCallerGetsItsOwnItemOrAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		callers := anyCallers.Draw(t, "callers")
		most := rapid.IntRange(1, 30).Draw(t, "max")
		queue := milliseconds(200).Draw(t, "wait for admission")
		faults := rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "", "", "500", "429", "404", "reset", "cut", "panic"}), 0, 8).Draw(t, "faults")
		healthy := !slices.ContainsFunc(faults, func(f string) bool { return f != "" })
		rapid.SyncTest(t, func(t *rapid.T) {
			var bulks, tickets atomic.Int64
			a := &api{handler: func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("X-For", r.Header.Get("Authorization"))
				users(w, r)
			}}
			base := roundTripper(func(req *http.Request) (*http.Response, error) {
				if ids := req.URL.Query()["id"]; len(ids) > most || len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids) {
					t.Errorf("sent %s", req.URL)
				}
				if req.URL.Path != "/users" {
					return a.RoundTrip(req)
				}
				if n := int(bulks.Add(1)) - 1; n < len(faults) && faults[n] != "" {
					return inject(faults[n], req)
				}
				return a.RoundTrip(req)
			})
			rt, err := batch.New(batch.Config{
				Base: base, Match: "GET /users/{id}", Rule: batch.Rule{Path: "/users", Param: "id", Max: most}, Logger: slog.New(slog.DiscardHandler),
				Admit: func(req *http.Request) (context.Context, func(), error) {
					time.Sleep(queue)
					tickets.Add(1)
					return req.Context(), func() { tickets.Add(-1) }, nil
				},
			})
			if err != nil {
				t.Fatal(err)
			}
			each(callers, func(ctx context.Context, c caller) {
				got, want := get(ctx, rt, host+"/users/"+c.ID, "Authorization", c.Token), alone(c.ID)
				switch {
				case got.is(want.status, want.body) && got.header.Get("X-For") == c.Token:
				case errors.Is(got.err, context.DeadlineExceeded) || errors.Is(got.err, context.Canceled):
					if ctx.Err() == nil {
						t.Errorf("%+v got another's cancellation: %v", c, got)
					}
				case !healthy && (got.err != nil || got.status == http.StatusInternalServerError || got.status == http.StatusTooManyRequests):
				default:
					t.Errorf("%+v got %v, want %v", c, got, want)
				}
			})
			if rt.Close(); tickets.Load() != 0 {
				t.Errorf("%d tickets were not released", tickets.Load())
			}
		})
	})
}

func inject(fault string, req *http.Request) (*http.Response, error) {
	switch fault {
	case "reset":
		return nil, io.ErrUnexpectedEOF
	case "panic":
		panic("boom")
	}
	status := map[string]int{"500": 500, "429": 429, "404": 404, "cut": 200}[fault]
	return (&api{handler: says(status, `[{"id":"1"`)}).RoundTrip(req)
}
