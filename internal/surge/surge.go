// Package surge lets a prefetch tell the batching layer that more requests are
// on their way, so that batches fill up however slowly those arrive.
package surge

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Surge is a known number of requests. It is safe for concurrent use.
type Surge struct {
	coming  atomic.Int64
	enRoute chan struct{}
}

// New returns a Surge of n requests, of which at most width are under way
// outside a batch at any time.
func New(n, width int) *Surge {
	s := &Surge{enRoute: make(chan struct{}, width)}
	s.coming.Store(int64(n))
	return s
}

// Part is one request of a Surge. A nil Part belongs to none.
type Part struct {
	surge *Surge
	once  sync.Once
}

type partKey struct{}

// Next waits until another request may set out, and returns its context. The
// caller calls Arrive when the request ends, in case no batch did.
func (s *Surge) Next(ctx context.Context) (context.Context, *Part) {
	s.enRoute <- struct{}{}
	p := &Part{surge: s}
	return context.WithValue(ctx, partKey{}, p), p
}

// From returns the Part in ctx, or nil.
func From(ctx context.Context) *Part {
	p, _ := ctx.Value(partKey{}).(*Part)
	return p
}

// Arrive says that the request has joined a batch or needs none. Only the
// first call counts.
func (p *Part) Arrive() {
	if p != nil {
		p.once.Do(func() {
			p.surge.coming.Add(-1)
			<-p.surge.enRoute
		})
	}
}

// More reports whether other requests of the Surge have yet to arrive.
func (p *Part) More() bool { return p != nil && p.surge.coming.Load() > 0 }
