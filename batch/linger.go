package batch

import (
	"runtime/metrics"
	"time"
)

// Time is counted in ticks that were really slept, so that a process which was
// not scheduled for a while does not take that for a lull in the calls.
const (
	ticksPerWait = 4
	// The longest lulls that a batch sits out.
	lullSpread = 6 * ticksPerWait   // between calls that come at intervals
	lullBusy   = 12 * ticksPerWait  // while other goroutines run
	lullLone   = 2 * ticksPerWait   // the same, for a lone call
	lullSurge  = 250 * ticksPerWait // while a prefetch has more to come
	// maxTicks ends a batch to which calls keep trickling in.
	maxTicks = 25 * ticksPerWait
)

// linger returns when the batch is full or no more members seem to be coming.
func (g *group) linger() {
	tick := g.t.route.Wait / ticksPerWait
	timer := time.NewTimer(tick)
	defer timer.Stop()
	size, lull := 1, 0
	for ticks := 1; ; ticks++ {
		select {
		case <-g.sealed:
			return
		case <-timer.C:
		}
		now, prefetch, held := g.progress()
		if lull++; now > size || held {
			lull = 0
		}
		size = now
		if prefetch && lull < lullSurge || ticks < maxTicks && expectMore(size, lull, ticks-lull) {
			timer.Reset(tick)
			continue
		}
		return
	}
}

// expectMore judges a batch whose members came over spread ticks, the last of
// them lull ticks ago.
func expectMore(size, lull, spread int) bool {
	if size == 1 {
		return lull < ticksPerWait || lull < lullLone && othersRun()
	}
	return lull < min(ticksPerWait+2*(spread-1), lullSpread) || lull < lullBusy && othersRun()
}

// progress counts the members, and reports whether all are part of a prefetch
// that has more to come, and whether that is held back for now. A caller who has
// merged with a prefetch's request is not made to wait for the rest.
func (g *group) progress() (members int, prefetch, held bool) {
	g.t.mu.Lock()
	defer g.t.mu.Unlock()
	for _, m := range g.members {
		if m.done {
			continue
		}
		if prefetch, held = m.part.Expect(); !prefetch || m.call.Members() > 1 {
			return g.waiting, false, false
		}
	}
	return g.waiting, prefetch, held
}

// othersRun reports whether other goroutines are at work or wait for a
// processor. They may be callers on their way to the batch.
func othersRun() bool {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() > 1
}
