package coalesce_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/ration/ration/coalesce"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestGroupAnswersWaitersWhateverTheFunctionDoes(t *testing.T) {
	for want, end := range map[string]func(){
		"panicked: boom":       func() { panic("boom") },
		"exited its goroutine": runtime.Goexit,
	} {
		synctest.Test(t, func(t *testing.T) {
			var g coalesce.Group[int]
			var wg sync.WaitGroup
			for range 5 {
				wg.Go(func() {
					_, _, err := g.Do(t.Context(), "k", func(context.Context) (int, error) {
						time.Sleep(time.Second)
						end()
						return 0, nil
					})
					if err == nil || !strings.Contains(err.Error(), want) {
						t.Errorf("got %v, want an error with %q", err, want)
					}
				})
			}
			wg.Wait()
			if v, merged, err := g.Do(t.Context(), "k", func(context.Context) (int, error) { return 7, nil }); v != 7 || merged || err != nil {
				t.Errorf("the next caller got %d, %t, %v", v, merged, err)
			}
		})
	}
}

// A's only caller leaves, but A is slow to notice. B starts on its key, A ends,
// and C arrives.
func TestGroupKeepsANewerCallWhenARetiredOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g coalesce.Group[int32]
		var calls atomic.Int32
		fn := func(context.Context) (int32, error) {
			n := calls.Add(1)
			time.Sleep(10 * time.Second)
			return n, nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, _, err := g.Do(ctx, "k", fn); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		go g.Do(t.Context(), "k", fn)
		time.Sleep(7 * time.Second)
		if v, merged, err := g.Do(t.Context(), "k", fn); v != 2 || !merged || err != nil || calls.Load() != 2 {
			t.Errorf("C got %d, merged %t, %v, after %d calls; want B's answer", v, merged, err, calls.Load())
		}
	})
}

func TestGroupNeverGivesACallerAnothersCancellation(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		type caller struct{ key, start, patience int }
		callers := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) caller {
			return caller{rapid.IntRange(0, 2).Draw(rt, "key"), rapid.IntRange(0, 20).Draw(rt, "start"), rapid.IntRange(1, 12).Draw(rt, "patience")}
		}), 1, 30).Draw(rt, "callers")
		rapid.SyncTest(rt, func(rt *rapid.T) {
			var g coalesce.Group[int]
			faults := make([]error, len(callers))
			var wg sync.WaitGroup
			for i, c := range callers {
				wg.Go(func() {
					time.Sleep(time.Duration(c.start))
					ctx, cancel := context.WithTimeout(context.Background(), time.Duration(c.patience))
					defer cancel()
					v, _, err := g.Do(ctx, fmt.Sprint(c.key), func(ctx context.Context) (int, error) {
						select {
						case <-ctx.Done():
							return 0, ctx.Err()
						case <-time.After(6):
							return c.key, nil
						}
					})
					if err == nil && v != c.key || err != nil && !errors.Is(err, ctx.Err()) {
						faults[i] = fmt.Errorf("%+v got %d, %v", c, v, err)
					}
				})
			}
			wg.Wait()
			if err := errors.Join(faults...); err != nil {
				rt.Fatal(err)
			}
		})
	})
}
