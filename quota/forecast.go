package quota

import (
	"slices"
	"time"

	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/ledger"
)

// A forecast is the earliest time at which a waiter can go, if those before it
// stay. Callers who will not wait that long give up at once, so it must never be
// too late. All of this file needs t.mu.

// An outlook is how a lane's meters stood when its first call was refused.
type outlook struct {
	at     time.Time
	meters []ledger.Status
	quotas []ledger.Quota
}

// forecast tells w, the last of its priority, how long it will wait.
func (w *waiter) forecast() { w.tell(w.lane.demandFrom(w.priority)) }

// forecastAhead is forecast for a waiter that may be the first of its priority.
func (w *waiter) forecastAhead() {
	need := w.lane.demandFrom(w.priority + 1)
	need.add(w, 1)
	w.tell(need)
}

// demandFrom is that of the waiters with at least a priority.
func (l *lane) demandFrom(p call.Priority) (need demand) {
	for _, d := range l.demand[p-call.Bulk:] {
		need.calls, need.cost = need.calls+d.calls, need.cost+d.cost
	}
	return need
}

// tell is forecast for a waiter that needs so much with all before it.
func (w *waiter) tell(need demand) {
	l, r := w.lane, &w.lane.gate.refusal
	until := time.Now()
	// A more urgent call may have the reserve, and a smaller one may fit.
	if (r.paused || w.priority <= r.priority && need.cost >= l.gate.first().cost) && r.least.After(until) {
		until = r.least
	}
	if len(l.seats) == 1 && !w.free304 {
		until = l.turn(need, until, w)
	}
	w.told = call.Wait{Until: until, Paused: r.paused, Err: &WaitError{RetryAt: until}}
	w.call.Wait(w.told)
}

// turn is when need can have been met, if nothing goes before start.
func (l *lane) turn(need demand, start time.Time, w *waiter) time.Time {
	s, o, turn := &l.seats[0], &l.outlook, start
	notBefore := func(from time.Time, ms float64) {
		if t := from.Add(millis(ms)); t.After(turn) {
			turn = t
		}
	}
	// windows is how many pass before the last of n can be spent.
	windows := func(n, limit int64) float64 { return float64((n - 1) / limit) }
	// A call that is larger than a quota goes when that is whole, and costs that
	// replies correct may turn out smaller.
	spend := func(byCost bool, capacity int64) int64 {
		if byCost && w.costField == "" && w.costHeader == "" && need.cost <= capacity*int64(len(l.waiters)) {
			return need.cost - w.cost + min(w.cost, capacity)
		}
		return min(need.calls, int64(len(l.waiters)))
	}
	for i, c := range s.counts {
		m := &s.meters[firstCount+i]
		n, period := spend(s.charged(i), m.Capacity()), float64(m.Period)
		status, at := ledger.Status{Left: m.Capacity()}, time.Now()
		if firstCount+i < len(o.meters) {
			status, at = o.meters[firstCount+i], o.at
		}
		switch {
		case c.inFlight || n <= status.Left:
		case m.Kind == ledger.Sliding:
			notBefore(start, windows(n, m.Limit)*period)
		case m.Kind == ledger.Fixed:
			notBefore(at, float64(status.Reset)+windows(n-status.Left, m.Limit)*period)
		default:
			notBefore(at, float64(n-status.Left-1)*period/float64(m.Limit))
		}
	}
	for _, q := range o.quotas {
		// What is in flight may turn out cheaper, so Low counts and not Left.
		n := spend(!q.PerCall && q.Refill == 0, q.Limit) - int64(max(q.Left, q.Low, 0))
		switch {
		case n <= 0 || q.Spread > 0 || q.Probing || q.Reset <= 0:
		case q.Refill > 0:
			notBefore(o.at, float64(n-1)/q.Refill)
		default:
			// Both times may have been rounded up by a second.
			notBefore(o.at, float64(q.Reset-1000)+windows(n, q.Limit)*float64(max(q.Window-1000, 0)))
		}
	}
	return turn
}

// warn renews the forecasts after a refusal. That takes time in proportion to the
// queue, so it is done only when the first call is late by as much.
func (g *gate) warn() {
	w, r := g.first(), &g.refusal
	if r.paused == w.told.Paused && r.least.Sub(w.told.Until) < time.Duration(g.waiting)*time.Millisecond {
		if r.least.After(w.told.Until) && !w.call.Patient(call.Wait{Until: r.least, Paused: r.paused}) {
			w.tell(demand{w.calls, w.cost})
		}
		return
	}
	if len(g.lanes[0].waiters) > 1 && w.priority > call.Bulk && g.lanes[0].demand[w.priority-call.Bulk].calls == w.calls && r.paused == w.told.Paused {
		// It has overtaken all others, and is no news to them.
		w.tell(demand{w.calls, w.cost})
		return
	}
	for _, l := range g.lanes {
		inOrder := slices.Clone(l.waiters)
		slices.SortFunc(inOrder, func(a, b *waiter) int {
			if a.before(b) {
				return -1
			}
			return 1
		})
		var need demand
		for _, w := range inOrder {
			need.add(w, 1)
			if w.tell(need); !w.call.Patient(w.told) {
				need.add(w, -1)
			}
		}
	}
}
