package quota

import (
	"strings"
	"time"

	"github.com/ration/ration/internal/call"
)

// The queue has two levels. Calls that are charged to the same meters wait in
// one lane, and a lane is parked at the gate of the meter that holds its first
// call back. Only a gate's first call is ever put to the Ledger: when its wait
// is over, or the meter has news. So a lane that is stuck holds up no other,
// lanes that share a meter take turns in order of urgency, and each step costs
// O(log n). All of this file needs t.mu.

// A waiter is a call that wants admission.
type waiter struct {
	place
	*plan
	priority call.Priority
	number   uint64
	since    time.Time
	// class is the one that it was queued in, when classes.changes was changes.
	class   string
	changes uint64

	lane   *lane // nil unless it is queued
	told   call.Wait
	done   chan struct{} // closed when ticket or err is set
	ticket *ticket
	err    error
}

func (w *waiter) before(o *waiter) bool {
	return w.priority > o.priority || w.priority == o.priority && w.number < o.number
}

// A lane exists while it has waiters.
type lane struct {
	place
	key     string
	seats   []seat
	waiters ranking[*waiter]
	demand  [3]demand // by priority
	gate    *gate
	outlook outlook
}

func (l *lane) before(o *lane) bool { return l.waiters[0].before(o.waiters[0]) }

// demand is what some waiters will spend.
type demand struct{ calls, cost int64 }

func (d *demand) add(w *waiter, sign int64) {
	d.calls, d.cost = d.calls+sign*w.calls, d.cost+sign*w.cost
}

// A gate exists while lanes are parked at it.
type gate struct {
	key     string
	lanes   ranking[*lane]
	waiting int // calls in those lanes
	refusal refusal
	timer   *time.Timer
	patient time.Duration // how long to wait before asking a shared Ledger again
	// draining says that a goroutine is putting its calls to the Ledger, and
	// stirred that there has been news since it last asked.
	draining, stirred bool
}

func (g *gate) first() *waiter { return g.lanes[0].waiters[0] }

func laneKey(seats []seat) string {
	var key strings.Builder
	for _, s := range seats {
		for _, m := range s.meters {
			key.WriteString(m.Key)
		}
	}
	return key.String()
}

// behind returns the gate of a meter that a call before w waits for, if any.
func (t *Transport) behind(w *waiter, seats []seat) *gate {
	if len(t.gates) == 0 {
		return nil
	}
	for _, s := range seats {
		for _, m := range s.meters {
			if g := t.gates[m.Key]; g != nil && g.first().before(w) {
				return g
			}
		}
	}
	return nil
}

// enqueue adds w to its lane. A new lane is parked at the gate of meter.
func (t *Transport) enqueue(w *waiter, seats []seat, meter string) {
	key := laneKey(seats)
	l := t.lanes[key]
	if l == nil {
		l = &lane{key: key, seats: seats}
		t.lanes[key] = l
	}
	w.lane = l
	l.waiters.add(w)
	l.demand[w.priority-call.Bulk].add(w, 1)
	t.queued++
	w.call.Tally.Add(call.Queued, 1)
	if l.gate == nil {
		t.park(l, meter)
	} else {
		l.gate.waiting++
		l.gate.lanes.fix(l)
	}
	if l.gate.first() == w {
		t.stir(l.gate)
	}
}

func (t *Transport) dequeue(w *waiter) {
	l := w.lane
	g := l.gate
	if g.first() == w {
		defer t.stir(g)
	}
	if len(l.waiters) == 1 {
		t.unpark(l)
		delete(t.lanes, l.key)
	}
	l.waiters.remove(w)
	l.demand[w.priority-call.Bulk].add(w, -1)
	if len(l.waiters) > 0 {
		g.waiting--
		g.lanes.fix(l)
	}
	w.lane = nil
	t.queued--
	w.call.Tally.Add(call.Queued, -1)
}

// answer ends the wait of w, which is queued.
func (t *Transport) answer(w *waiter, k *ticket, err error) {
	t.dequeue(w)
	w.ticket, w.err = k, err
	close(w.done)
}

// reorder follows a change in the urgency of w's callers.
func (t *Transport) reorder(w *waiter) {
	l, priority := w.lane, w.call.Urgency()
	if l == nil || priority == w.priority {
		return
	}
	l.demand[w.priority-call.Bulk].add(w, -1)
	w.priority = priority
	l.demand[w.priority-call.Bulk].add(w, 1)
	l.waiters.fix(w)
	l.gate.lanes.fix(l)
	w.forecastAhead()
	t.stir(l.gate)
}

func (t *Transport) park(l *lane, meter string) {
	if l.gate != nil {
		if l.gate.key == meter {
			return
		}
		t.unpark(l)
	}
	g := t.gates[meter]
	if g == nil {
		g = &gate{key: meter}
		t.gates[meter] = g
	}
	l.gate = g
	g.lanes.add(l)
	g.waiting += len(l.waiters)
}

func (t *Transport) unpark(l *lane) {
	g := l.gate
	l.gate = nil
	g.lanes.remove(l)
	if g.waiting -= len(l.waiters); len(g.lanes) == 0 {
		delete(t.gates, g.key)
		if g.timer != nil {
			g.timer.Stop()
		}
	}
}
