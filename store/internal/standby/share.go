package standby

import (
	"slices"

	"github.com/ration/ration/internal/ledger"
)

// A process keeps to its share by supposing that each of the others does just
// what it does: it runs the fleet's meters, and charges every call once for
// each process.

// alone is the fleet's meter as this process supposes it to be.
type alone struct {
	state ledger.State
	// caps hold a Learned meter to its share of each quota, by name. Replies
	// tell what is left for all, which every process would take for its own.
	caps map[string]*ledger.State
}

// part is one of the counts that stand in for a meter.
type part struct {
	ledger.Meter
	state *ledger.State
	// price is what the part is charged for a call that spends n.
	price func(n int64) int64
}

// resume starts from the last that was seen of m.
func (m *meter) resume(now int64) *alone {
	a := &alone{caps: map[string]*ledger.State{}}
	if until := m.seen + m.sight.Until - m.stamp; counted(m.Kind) && until > now {
		at := m.seen
		if m.Kind == ledger.Sliding {
			at = until - m.Period
		}
		charge(&a.state, at, m.Meter, m.sight.Used)
	}
	for _, q := range m.quotas {
		q.At, q.Reset, q.Began, q.Cut = m.seen, m.seen+q.Reset, 0, 0
		a.state.Quotas, a.state.Opens = append(a.state.Quotas, q), 1
	}
	a.state.Paused = m.paused
	return a
}

// charge debits n, which may be negative, whether there is room for it or not.
func charge(s *ledger.State, at int64, m ledger.Meter, n int64) {
	m.Cost = 0
	ledger.Settle(at, &ledger.Settlement{Entries: []ledger.Entry{{Meter: m, Spent: n}}}, []*ledger.State{s})
}

// parts returns the counts for a call on rule in a fleet of size, the meter's
// own first.
func (a *alone) parts(rule ledger.Meter, size int64) []part {
	own := part{rule, &a.state, func(n int64) int64 { return n }}
	switch {
	case rule.Kind == ledger.Concurrent:
		own.Limit = max(1, rule.Limit/size)
	case counted(rule.Kind):
		own.price = func(n int64) int64 { return n * size }
	}
	own.Cost = own.price(rule.Cost)
	parts := []part{own}
	if size == 1 {
		return parts
	}
	for name := range a.caps {
		if !slices.ContainsFunc(a.state.Quotas, func(q ledger.Quota) bool { return q.Name == name }) {
			delete(a.caps, name)
		}
	}
	for _, q := range a.state.Quotas {
		p := part{ledger.Meter{Kind: ledger.Sliding, Limit: q.Limit, Period: q.Window}, a.caps[q.Name], func(n int64) int64 {
			if n > 0 && (q.PerCall || n < q.Each) {
				n = q.Each
			}
			return n * size
		}}
		if p.Cost = p.price(rule.Cost); p.state == nil {
			p.state = new(ledger.State)
			a.caps[q.Name] = p.state
			charge(p.state, q.Reset-q.Window, p.Meter, max(0, q.Limit-int64(q.Left)))
		}
		parts = append(parts, p)
	}
	return parts
}

// turn is how long a process waits for its turn on a count that is too small
// for every process to make a call. Turns are spaced so that no period touches
// more of them than the count has calls.
func (p *part) turn(now, rank, size int64) int64 {
	if !counted(p.Kind) || size == 1 || p.Cost <= p.Capacity() {
		return 0
	}
	calls := max(1, p.Limit/(p.Cost/size))
	open := p.Period/(4*calls-1) + 1
	cycle := 4 * open * size
	if since := (now + cycle - 4*open*rank) % cycle; since >= open {
		return cycle - since
	}
	return 0
}

// takeShare answers a claim from this process's share.
func (l *Ledger) takeShare(now int64, c *ledger.Claim) ledger.Grant {
	rank, size := l.Shared.Fleet()
	share := ledger.Claim{ID: c.ID, Access: c.Access, Hold: c.Hold}
	var states []*ledger.State
	var origin []int // the claim's meter that each of the share's stands for
	for i := range c.Meters {
		m := l.meter(now, c.Group, &c.Meters[i])
		if m.alone == nil {
			m.alone = m.resume(now)
		}
		for _, p := range m.alone.parts(m.Meter, size) {
			share.Meters, states, origin = append(share.Meters, p.Meter), append(states, p.state), append(origin, i)
			// A claim without a hold is a server's, whose clients cannot queue.
			if wait := p.turn(now, rank, size); wait > 0 && c.Hold > 0 {
				share.Meters = append(share.Meters, ledger.Meter{Kind: ledger.Gate})
				states, origin = append(states, &ledger.State{Paused: now + wait}), append(origin, i)
			}
		}
	}
	g := ledger.Take(now, &share, states)

	statuses := g.Meters
	g.Meters, g.Paused = make([]ledger.Status, len(c.Meters)), false
	for i := range c.Meters {
		own := slices.Index(origin, i)
		if g.Meters[i] = statuses[own]; counted(c.Meters[i].Kind) {
			g.Meters[i].Left /= size
		}
		g.Paused = g.Paused || !g.OK && states[own].Paused > now
	}
	if !g.OK {
		g.Blocker = origin[g.Blocker]
		if c.Hold > 0 && !g.Paused && size > 1 {
			g.Wait, g.Least = min(g.Wait, recheck), min(g.Least, recheck)
		}
	}
	return g
}

// returnShare undoes takeShare.
func (l *Ledger) returnShare(now int64, c *ledger.Claim) {
	_, size := l.Shared.Fleet()
	for _, rule := range c.Meters {
		if m := l.meters[rule.Key]; m != nil && m.alone != nil {
			m.alone.settle(now, &ledger.Settlement{ID: c.ID}, &ledger.Entry{Meter: rule}, size)
		}
	}
}

// settleShare applies e, if its call was admitted on the share.
func (m *meter) settleShare(now int64, t *ledger.Settlement, e *ledger.Entry, size int64) {
	if m.alone != nil {
		if _, held := m.alone.state.Holds[t.ID]; held {
			m.alone.settle(now, t, e, size)
		}
	}
}

func (a *alone) settle(now int64, t *ledger.Settlement, e *ledger.Entry, size int64) {
	share := *t
	share.Entries = nil
	var states []*ledger.State
	for _, p := range a.parts(e.Meter, size) {
		share.Entries = append(share.Entries, ledger.Entry{Meter: p.Meter, Spent: p.price(e.Spent), Keep: e.Keep})
		states = append(states, p.state)
	}
	share.Entries[0].Pause = e.Pause
	ledger.Settle(now, &share, states)
}
