// Package surge lets a prefetch tell the batching layer that more requests are
// on their way, so that batches fill up however slowly those arrive.
package surge

import (
	"context"
	"sync"
)

// width is how many requests may be under way outside a batch, and how many
// batches may be unfinished, before the next request is held back.
const width = 16

// A Surge is a known number of requests. It is safe for concurrent use.
type Surge struct {
	mu      sync.Mutex // guards what follows, and every Part
	room    sync.Cond
	coming  int // requests that have not arrived
	enRoute int // those of them that have set out
	opened  int // batches that its requests began
	live    int // those of them that are unfinished
}

// New returns a Surge of n requests.
func New(n int) *Surge {
	s := &Surge{coming: n}
	s.room.L = &s.mu
	return s
}

// Part is one request of a Surge. A nil Part belongs to none.
type Part struct {
	surge           *Surge
	arrived, opener bool
	opened          int // the Surge's, on arrival
}

type partKey struct{}

// Next waits until another request may set out, and returns its context. The
// caller calls End when that request has ended.
func (s *Surge) Next(ctx context.Context) (context.Context, *Part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.enRoute >= width || s.live >= width {
		s.room.Wait()
	}
	s.enRoute++
	p := &Part{surge: s}
	return context.WithValue(ctx, partKey{}, p), p
}

// Stop says that no more requests will set out.
func (s *Surge) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.coming = s.enRoute
}

// From returns the Part in ctx, or nil.
func From(ctx context.Context) *Part {
	p, _ := ctx.Value(partKey{}).(*Part)
	return p
}

// Arrive says that the request has joined shared work, and whether it began a
// batch. Only the first call counts.
func (p *Part) Arrive(opener bool) {
	if p == nil {
		return
	}
	s := p.surge
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.arrived {
		return
	}
	if opener {
		s.opened++
		s.live++
	}
	p.arrived, p.opener, p.opened = true, opener, s.opened
	s.coming--
	s.enRoute--
	s.room.Signal()
}

// End says that the request has ended.
func (p *Part) End() {
	p.Arrive(false)
	s := p.surge
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.opener {
		s.live--
		s.room.Signal()
	}
}

// Expect reports whether p's batch should wait for more of the Surge, and
// whether those are held back until an earlier batch has ended. Only the newest
// batches wait, so that there is always one that will end.
func (p *Part) Expect() (more, held bool) {
	if p == nil {
		return false, false
	}
	s := p.surge
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.coming > 0 && s.opened-p.opened < width/2, s.live >= width
}
