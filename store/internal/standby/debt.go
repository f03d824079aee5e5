package standby

import (
	"math"

	"github.com/ration/ration/internal/ledger"
)

// maxUnsettled bounds the settlements that wait for the shared ledger. The
// holds of any others lapse, and count as spent.
const maxUnsettled = 1 << 14

// debt is what was admitted on a meter without the shared ledger's knowledge.
type debt struct {
	spent ledger.State // a meter too, so that what has come back is not owed
	owing bool
	calls map[uint64]struct{} // those still in flight
}

func (m *meter) owe(now int64, n int64) {
	if m.debt == nil {
		m.debt = &debt{calls: map[uint64]struct{}{}}
	}
	if m.debt.owing = true; counted(m.Kind) {
		charge(&m.debt.spent, now, m.Meter, n)
	}
}

// borrow notes that c was admitted in an outage.
func (m *meter) borrow(now int64, c *ledger.Claim) {
	if m.Kind == ledger.Gate {
		return
	}
	if m.owe(now, m.Cost); c.Hold > 0 {
		m.debt.calls[c.ID] = struct{}{}
	}
}

// repay reports whether the call was admitted in an outage. If that lasts, it
// corrects the debt by what the call really spent.
func (m *meter) repay(now int64, id uint64, e *ledger.Entry, outage bool) bool {
	if m.debt == nil {
		return false
	}
	_, borrowed := m.debt.calls[id]
	if borrowed && e.Keep == 0 {
		if delete(m.debt.calls, id); outage {
			m.owe(now, e.Spent-e.Cost)
		}
	}
	return borrowed
}

// postpone keeps a settlement for later, without what will be stale by then.
func (l *Ledger) postpone(t ledger.Settlement) {
	later := &ledger.Settlement{Group: t.Group, ID: t.ID}
	for _, e := range t.Entries {
		if e.Pause = 0; e.Keep == 0 && e.Kind != ledger.Gate {
			// It may have been applied, and a refund must not count twice.
			e.Spent = max(e.Spent, e.Cost)
			later.Entries = append(later.Entries, e)
		}
	}
	if len(later.Entries) > 0 && len(l.unsettled) < maxUnsettled {
		l.unsettled = append(l.unsettled, later)
	}
}

// collect clears the debts and returns the settlements that hand them in. Those
// for what was spent have the ID 0, which no hold has.
func (l *Ledger) collect(now int64) []*ledger.Settlement {
	all := l.unsettled
	l.unsettled = nil
	for _, m := range l.meters {
		e := ledger.Entry{Meter: m.Meter, Pause: max(0, m.paused-now)}
		if e.Cost = 0; m.debt != nil && m.debt.owing {
			m.owe(now, 0) // drops what has come back
			e.Spent = int64(math.Ceil(m.debt.spent.Used))
			m.debt.spent, m.debt.owing = ledger.State{}, false
			if m.Kind == ledger.Learned {
				// After a pause one call goes first, and its reply says what is left.
				e.Pause = max(e.Pause, 1)
			}
		}
		if e.Spent > 0 || e.Pause > 0 {
			all = append(all, &ledger.Settlement{Group: m.group, Entries: []ledger.Entry{e}})
		}
	}
	return all
}

// uncollect takes back debts that may not have arrived. Counting them twice
// costs some quota; not counting them could cost a refusal.
func (l *Ledger) uncollect(now int64, debts []*ledger.Settlement) {
	for _, t := range debts {
		if t.ID != 0 {
			l.postpone(*t)
		} else if m := l.meters[t.Entries[0].Key]; m != nil {
			m.owe(now, t.Entries[0].Spent)
		}
	}
}
