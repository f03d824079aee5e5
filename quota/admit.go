package quota

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/ledger"
)

// Where a call of another process may end a wait, a shared Ledger is asked again
// after a time that doubles from the first of these to the second.
const (
	firstLook = 20 * time.Millisecond
	lastLook  = 500 * time.Millisecond
)

// A refusal is the Ledger's answer to a call that must wait.
type refusal struct {
	meter    string
	priority call.Priority
	paused   bool
	// The call can go at least at the earliest. Unless there is news, it is to ask
	// again at the time again.
	least, again time.Time
	outlook      outlook
}

// await returns when p's call is admitted or will not be. reserved may be nil.
func (t *Transport) await(req *http.Request, p *plan, reserved *ticket) (*ticket, error) {
	ctx, c := req.Context(), p.call
	if err := ctx.Err(); err != nil {
		reserved.refund()
		return nil, err
	}
	w := &waiter{plan: p, priority: c.Urgency(), since: time.Now()}
	t.mu.Lock()
	t.arrive(w, reserved)
	queued, long := w.lane != nil, w.beginsLongWait()
	t.mu.Unlock()
	if !queued {
		if w.ticket != reserved {
			reserved.refund()
		}
		return w.ticket, w.err
	}
	reserved.refund()
	t.logWait(req, p, long)

	reorder := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.reorder(w)
	}
	c.OnUrgency(reorder)
	defer c.OnUrgency(nil)
	defer c.Resume()
	reorder()
	select {
	case <-w.done:
	case <-ctx.Done():
	case <-c.GaveUp():
	}
	t.mu.Lock()
	if w.lane != nil {
		t.dequeue(w)
	}
	t.mu.Unlock()
	if err := cmp.Or(c.Err(), ctx.Err()); err != nil {
		w.ticket.refund()
		return nil, err
	}
	return w.ticket, w.err
}

// arrive gives w its ticket or its error, or queues it. It needs t.mu, and lets
// go of it meanwhile.
func (t *Transport) arrive(w *waiter, reserved *ticket) {
	t.arrived++
	w.number, w.class, w.changes = t.arrived, t.classes.of(w.plan), t.classes.changes
	seats := t.seats(w.plan, w.class)
	if reserved != nil {
		w.number = reserved.number
	}
	var r refusal
	switch g := t.behind(w, seats); {
	case t.closed:
	case reserved != nil && reserved.transfer(w.plan, seats):
		w.ticket = reserved
		return
	case g != nil:
		r.meter = g.key
	case reserved != nil:
		// It needs more than it has, and takes its turn before that is given back.
		r.meter = seats[0].meters[learnedMeter].Key
	default:
		if w.ticket, r, w.err = t.ask(w, seats); w.ticket != nil || w.err != nil {
			return
		}
	}
	switch {
	case t.closed:
		w.err = call.ErrClosed
	case t.queued >= t.cfg.MaxQueue:
		w.err = ErrQueueFull
	default:
		w.done = make(chan struct{})
		t.enqueue(w, seats, r.meter)
		if l := w.lane; !r.again.IsZero() && l.gate.first() == w && l.gate.key == r.meter {
			l.gate.refusal, l.outlook = r, r.outlook
		}
		w.forecast()
	}
}

// ask puts w's call to the Ledger, on each seat in turn until one admits it. It
// needs t.mu, and lets go of it meanwhile.
func (t *Transport) ask(w *waiter, seats []seat) (k *ticket, soonest refusal, err error) {
	order := make([]int, len(seats))
	if len(seats) > 1 {
		room := make([]float64, len(seats))
		for i := range seats {
			order[i], room[i] = i, seats[i].bucket.room(time.Now())
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(room[b], room[a]) })
	}
	for n, i := range order {
		var r refusal
		if k, r, err = t.askSeat(w, &seats[i]); k != nil {
			k.credential = i
		}
		if k != nil || err != nil {
			return k, r, err
		}
		if n > 0 {
			r.paused = r.paused && soonest.paused
			if soonest.paused = r.paused; soonest.least.Before(r.least) {
				r.least = soonest.least
			}
			soonest.least = r.least
		}
		if n == 0 || r.again.Before(soonest.again) {
			soonest = r
		}
	}
	if len(seats) > 1 {
		soonest.outlook = outlook{}
	}
	return nil, soonest, nil
}

func (t *Transport) askSeat(w *waiter, s *seat) (*ticket, refusal, error) {
	b, now := s.bucket, time.Now()
	r := refusal{meter: b.meter, priority: w.priority}
	if next := b.pace.next; next.After(now) {
		r.least, r.again = next, next
		return nil, r, nil
	}
	claim := ledger.Claim{
		Group: b.group, ID: rand.Uint64() >> 11, Hold: inMillis(holdTime), Meters: slices.Clone(s.meters),
		Access: [...]ledger.Access{ledger.Bulk, ledger.Normal, ledger.Interactive}[w.priority-call.Bulk],
	}
	for i := range claim.Meters {
		claim.Meters[i].Cost = s.cost(w.plan, i)
	}
	paced := b.pace.book(now)
	t.mu.Unlock()
	grant, err := t.cfg.Ledger.Take(context.Background(), claim)
	t.mu.Lock()
	if !grant.OK {
		b.pace.next = b.pace.next.Add(-paced)
	}
	if err != nil {
		return nil, r, fmt.Errorf("%w: %w", call.ErrUncounted, err)
	}
	asked := now
	now = time.Now()
	s.see(&grant, now)
	if grant.OK {
		return t.newTicket(w, s, &claim, grant.Quotas, asked), r, nil
	}
	r.meter, r.paused = claim.Meters[grant.Blocker].Key, grant.Paused
	r.least, r.again = now.Add(millis(grant.Least)), now.Add(millis(max(grant.Wait, 1)))
	r.outlook = outlook{at: now, meters: grant.Meters, quotas: grant.Quotas}
	return nil, r, nil
}

// stir has g's first call put to the Ledger. It needs t.mu.
func (t *Transport) stir(g *gate) {
	if g == nil || len(g.lanes) == 0 || t.closed {
		return
	}
	if g.stirred = true; !g.draining {
		g.draining = true
		t.drains.Go(func() { t.drain(g) })
	}
}

// drain admits g's calls until its meter refuses one.
func (t *Transport) drain(g *gate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for g.stirred && len(g.lanes) > 0 {
		g.stirred = false
		w := g.first()
		l := w.lane
		if t.reclassify(w) {
			continue
		}
		if other := t.behind(w, l.seats); other != nil {
			t.move(l, other.key)
			continue
		}
		k, r, err := t.ask(w, l.seats)
		switch {
		case w.lane != l: // it has left meanwhile
			t.mu.Unlock()
			k.refund()
			t.mu.Lock()
			g.stirred = true
		case k != nil || err != nil:
			g.patient, l.outlook = 0, outlook{}
			g.refusal.paused = false
			t.answer(w, k, err)
		case l.gate != g:
		case r.meter != g.key:
			t.move(l, r.meter)
		default:
			l.outlook = r.outlook
			t.shut(g, r)
		}
	}
	g.draining = false
}

// move parks l at another gate.
func (t *Transport) move(l *lane, meter string) {
	t.stir(l.gate)
	if t.park(l, meter); l.gate.lanes[0] == l {
		t.stir(l.gate)
	}
}

// reclassify moves w to another lane if replies have shown that it belongs there.
func (t *Transport) reclassify(w *waiter) bool {
	if w.changes == t.classes.changes {
		return false
	}
	w.changes, w.class = t.classes.changes, t.classes.of(w.plan)
	seats := t.seats(w.plan, w.class)
	if laneKey(seats) == w.lane.key {
		return false
	}
	t.dequeue(w)
	t.enqueue(w, seats, seats[0].meters[learnedMeter].Key)
	w.forecast()
	return true
}

// shut leaves g alone until the time that r names, or news.
func (t *Transport) shut(g *gate, r refusal) {
	g.refusal = r
	g.warn()
	wait := time.Until(r.again)
	if t.shared && r.least.Before(r.again) {
		g.patient = min(max(2*g.patient, firstLook), lastLook)
		wait = min(wait, max(time.Until(r.least), g.patient))
	}
	if g.timer != nil {
		g.timer.Reset(wait)
		return
	}
	g.timer = time.AfterFunc(wait, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stir(g)
	})
}
