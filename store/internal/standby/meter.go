package standby

import (
	"math"
	"slices"

	"github.com/ration/ration/internal/ledger"
)

// maxMeters bounds the meters that a process remembers.
const maxMeters = 100_000

// meter is what this process knows of one meter of the shared ledger.
type meter struct {
	ledger.Meter
	group string

	// The latest answer came at seen on our clock, and at stamp on the ledger's.
	seen, stamp int64
	sight       Sight
	quotas      []ledger.Quota
	paused      int64

	alone *alone // from the start of an outage to the end of its grace
	debt  *debt
}

func counted(k ledger.Kind) bool {
	return k == ledger.Sliding || k == ledger.Fixed || k == ledger.Token
}

// meter returns the record of rule, which it makes if need be.
func (l *Ledger) meter(now int64, group string, rule *ledger.Meter) *meter {
	m := l.meters[rule.Key]
	if m == nil {
		l.makeRoom(now)
		m = &meter{group: group, seen: now}
		l.meters[rule.Key] = m
	}
	m.Meter = *rule
	return m
}

// makeRoom looks at a few meters picked at random. It drops those that hold
// nothing any more and, if the table is full, the one that holds least.
func (l *Ledger) makeRoom(now int64) {
	if l.meters == nil {
		l.meters = map[string]*meter{}
	}
	look := 2
	if len(l.meters) >= maxMeters {
		look = 16
	}
	victim, least := "", math.Inf(1)
	for key, m := range l.meters {
		if m.expires() < now {
			delete(l.meters, key)
		} else if w := m.worth(now); w < least {
			victim, least = key, w
		}
		if look--; look == 0 {
			break
		}
	}
	if len(l.meters) >= maxMeters {
		delete(l.meters, victim)
	}
}

func (m *meter) expires() int64 {
	const linger = 10 * 60 * 1000
	at := max(m.seen+linger, m.paused, m.seen+m.sight.Until-m.stamp)
	for _, q := range m.quotas {
		at = max(at, m.seen+q.Reset)
	}
	if m.alone != nil {
		at = max(at, m.alone.state.Expires)
	}
	return at
}

// worth is roughly how many calls forgetting m would let through.
func (m *meter) worth(now int64) float64 {
	w := float64(m.sight.Used)
	if m.alone != nil {
		w += m.alone.state.Used
	}
	if m.paused > now {
		w += 1e15
	}
	if m.Guest {
		return -1 / (1 + w) // less than any other
	}
	return w
}

// see notes what an answer says of m, which is the claim's meter number i.
func (m *meter) see(now int64, a *Answer, i int) {
	if a.Paused && a.Blocker == i {
		m.pause(now + a.Least)
	}
	used := m.Capacity() - a.Meters[i].Left
	// Answers overtake one another, but not by much: more is a clock set back.
	if a.Now < m.stamp && m.stamp-a.Now < Grace || a.Now == m.stamp && used < m.sight.Used {
		return
	}
	m.seen, m.stamp = now, a.Now
	if m.Kind == ledger.Learned {
		m.quotas = slices.Clone(a.Quotas)
	}
	if !counted(m.Kind) {
		return
	}
	// Reset leaves out the calls in flight.
	back := a.Meters[i].Reset
	switch {
	case m.Kind == ledger.Token:
		back = int64(math.Ceil(float64(used) * float64(m.Period) / float64(m.Limit)))
	case m.Kind == ledger.Sliding && a.OK:
		back = m.Period
	case m.Kind == ledger.Sliding && a.Blocker == i:
		back = max(back, min(a.Wait, m.Period))
	}
	m.sight = Sight{Used: used, Until: a.Now + back}
	if a.Born != nil {
		m.sight.Born = a.Born[i]
	}
}

func (m *meter) pause(until int64) {
	m.paused = max(m.paused, until)
	if m.alone != nil {
		m.alone.state.Paused = max(m.alone.state.Paused, until)
	}
}
