// Package call holds what travels with a request through Ration's layers, so
// that the layers need not import each other.
package call

import (
	"context"
	"net/http"
	"time"
)

// Priority orders calls that wait for quota. A greater one goes first.
type Priority int8

// The priorities. The zero value is Normal.
const (
	Bulk Priority = iota - 1
	Normal
	Interactive
)

func (p Priority) String() string {
	switch {
	case p < Normal:
		return "bulk"
	case p > Normal:
		return "interactive"
	}
	return "normal"
}

// Options is what a caller says about its request through the context.
type Options struct {
	Priority Priority
	Workflow string
	// Cost is the quota that the call is expected to spend; 0 is unstated.
	Cost int
	// MaxWait bounds the wait for quota; 0 is unstated.
	MaxWait time.Duration
	// Stranger is set by a server (the proxy, the middleware) whose callers
	// are different people: without a credential they have no identity.
	Stranger bool
	// Inline forbids work that outlives the request, as a handler's may not.
	Inline bool
	// Replay, unless nil, says that the request is a recorded one.
	Replay *Replay
	// Trace, unless nil, is told what happens to the request.
	Trace *Trace
}

// Replay has recorded traffic judged by the real routes and the real cache,
// faster than it happened and without sending anything.
type Replay struct {
	// Now stands in for the clock.
	Now time.Time
	// Position is where the cache's invalidations stood when the request was made.
	// A write moves it on.
	Position uint64
	// Answer stands in for all that lies below the cache. Its reply's body must
	// be in memory. bulk is how many such requests one call may carry, or 0.
	Answer func(req *http.Request, bulk int) *http.Response
}

type optionsKey struct{}

// WithOptions returns a context that carries o.
func WithOptions(ctx context.Context, o Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, &o)
}

// OptionsFrom returns the options in ctx. It does not allocate.
func OptionsFrom(ctx context.Context) Options {
	if o, ok := ctx.Value(optionsKey{}).(*Options); ok {
		return *o
	}
	return Options{}
}
