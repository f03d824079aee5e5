// Package coalesce keeps one call in flight per key: callers that ask for the
// same thing at the same time share one answer.
//
// [Group] does so for any function, and [Transport] for HTTP reads. In both, a
// caller's cancellation ends only its own wait, the call ends when the last
// caller has left, and a panic reaches the callers as an error.
package coalesce

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/ration/ration/internal/call"
)

// maxRunning is how long a flight on the wire takes new waiters, so that one
// hung connection cannot capture a key for good.
const maxRunning = 30 * time.Second

var errGoexit = errors.New("coalesce: the shared call exited its goroutine without returning")

// Group merges concurrent calls with the same key. The zero value is ready,
// and safe for concurrent use.
type Group[V any] struct {
	mu   sync.Mutex // guards runs and their waiters, and keeps sf in step with runs
	runs map[string]*run
	sf   singleflight.Group
}

// run is one execution of a key's function.
type run struct {
	key     string
	waiters int
	cancel  context.CancelCauseFunc
	work    *call.Call // nil outside a Transport

	dismissed chan struct{} // closed when the waiters are sent away without a result
	why       error
}

// seat is one caller's place in a run.
type seat struct {
	*run
	first  bool
	result <-chan singleflight.Result
	leave  func() // must be called; may be called again
}

// Do returns the result of fn, or of the fn that is already running for key.
// merged says that it was another caller's. All callers get the same value, so
// they must not change it.
//
// fn runs in a goroutine of its own. Its context has the values of the first
// caller's, has no deadline, and is cancelled when no caller is left.
func (g *Group[V]) Do(ctx context.Context, key string, fn func(context.Context) (V, error)) (v V, merged bool, err error) {
	if ctx.Err() != nil {
		return v, false, ctx.Err()
	}
	s := g.join(ctx, key, nil, func(ctx context.Context, _ *run) (V, error) { return fn(ctx) })
	defer s.leave()
	select {
	case r := <-s.result:
		v, _ = r.Val.(V)
		return v, !s.first, r.Err
	case <-s.dismissed:
		return v, !s.first, s.why
	case <-ctx.Done():
		return v, !s.first, ctx.Err()
	}
}

// join takes a seat in the run of key, which it starts if there is none.
func (g *Group[V]) join(ctx context.Context, key string, member *call.Call, fn func(context.Context, *run) (V, error)) seat {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.runs[key]
	if r != nil && r.work != nil && r.work.Running() >= maxRunning {
		g.retire(r)
		r = nil
	}
	first := r == nil
	if first {
		r = &run{key: key, dismissed: make(chan struct{})}
		ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		if member != nil {
			r.work = member.Shared()
			ctx = call.With(ctx, r.work)
		}
		if g.runs == nil {
			g.runs = map[string]*run{}
		}
		g.runs[key] = r
	}
	r.waiters++
	if member != nil {
		r.work.Join(member)
	}
	left := false
	return seat{
		run: r, first: first,
		result: g.sf.DoChan(key, func() (any, error) { return g.protect(ctx, r, fn) }),
		leave: func() {
			if member != nil {
				r.work.Leave(member)
			}
			g.mu.Lock()
			defer g.mu.Unlock()
			if left {
				return
			}
			left = true
			if r.waiters--; r.waiters == 0 {
				g.retire(r)
				r.cancel(nil)
			}
		},
	}
}

// protect runs fn. Under DoChan a panic would end the process, and after
// runtime.Goexit the waiters would never be answered.
func (g *Group[V]) protect(ctx context.Context, r *run, fn func(context.Context, *run) (V, error)) (v V, err error) {
	returned := false
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("coalesce: the shared call panicked: %v\n\n%s", p, debug.Stack())
		} else if !returned {
			g.dismiss(r, errGoexit)
		}
		g.close(r)
	}()
	growStack(0)
	v, err = fn(ctx, r)
	returned = true
	return v, err
}

// growStack makes a new goroutine's stack as large as the layers below will need,
// while there is next to nothing on it to copy.
//
//go:noinline
func growStack(i int) byte {
	var room [10 << 10]byte
	return room[i]
}

// retire stops r taking waiters. Forget removes whichever call holds the key,
// so it must not be called for a run that a newer one has replaced.
func (g *Group[V]) retire(r *run) {
	if g.runs[r.key] == r {
		delete(g.runs, r.key)
		g.sf.Forget(r.key)
	}
}

// close is retire for a caller that does not hold the lock.
func (g *Group[V]) close(r *run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retire(r)
}

// dismiss sends r's waiters away while its function may still be running.
func (g *Group[V]) dismiss(r *run, why error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retire(r)
	if r.why == nil {
		r.why = why
		close(r.dismissed)
	}
}

// cancel cancels every run that still takes waiters.
func (g *Group[V]) cancel(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.runs {
		r.cancel(cause)
	}
}
