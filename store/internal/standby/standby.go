// Package standby keeps admission going while a shared ledger is out of reach.
//
// It remembers what the shared ledger last said of each meter. In an outage it
// carries on from there with this process's share, and afterwards it hands in
// what was spent meanwhile.
package standby

import (
	"context"
	"sync"
	"time"

	"github.com/ration/ration/internal/ledger"
)

// Times are milliseconds, as in package ledger.
const (
	// Grace is how long a process keeps to its share after an outage, so that
	// the others have handed in their counts before anyone relies on the sum.
	Grace = 3000
	// retry is the time between attempts to rejoin.
	retry = 250
	// recheck is the longest that a call sleeps on a share's refusal, since the
	// shared ledger may be back by then with more to give.
	recheck = 1000
)

// Sight is what a process last saw of a counted meter, in the shared ledger's
// terms. A ledger that has lost the meter can restore it from this.
type Sight struct {
	// Born tells the meter's state apart from a later one under the same key.
	Born int64
	// Used was spent or held, and is all back by Until.
	Used, Until int64
}

// Answer is a shared ledger's answer to a claim.
type Answer struct {
	ledger.Grant
	// Now is the time on its clock, and Born is that of each meter. A ledger
	// that restores nothing leaves Born nil.
	Now  int64
	Born []int64
}

// Shared is the ledger that several processes use. Its methods return within a
// bounded time.
type Shared interface {
	Take(c *ledger.Claim, sights []Sight) (Answer, error)
	// Settle applies settlements in any order. After an error, any of them may
	// have been applied.
	Settle(ts ...*ledger.Settlement) error
	// Err returns why Take would fail, if that is known without trying.
	Err() error
	// Fleet returns this process's place among the users of the ledger, from 0,
	// and their number.
	Fleet() (rank, size int64)
}

// Ledger is a quota.Ledger that stands in for Shared when that fails. Set its
// exported fields before use; it is then safe for concurrent use.
type Ledger struct {
	Shared Shared
	// Required makes Take fail in an outage.
	Required bool

	mu        sync.Mutex // guards the rest, and is never held across Shared's Take or Settle
	meters    map[string]*meter
	unsettled []*ledger.Settlement // of holds in the shared ledger
	outage    error
	handing   bool  // debts are on their way
	retryAt   int64 // when to try to rejoin
	graceEnd  int64
}

func clock() int64 { return time.Now().UnixMilli() }

// Take implements quota.Ledger. It ignores the end of the context: a claim that
// was abandoned half way could leave a hold that nobody settles.
func (l *Ledger) Take(_ context.Context, c ledger.Claim) (ledger.Grant, error) {
	l.Rejoin()

	l.mu.Lock()
	now, outage := clock(), l.outage
	if outage != nil {
		defer l.mu.Unlock()
		return l.standIn(now, &c, outage)
	}
	careful := l.handing || now < l.graceEnd
	if careful {
		if g := l.takeShare(now, &c); !g.OK {
			l.mu.Unlock()
			return g, nil
		}
	}
	sights := make([]Sight, len(c.Meters))
	for i := range c.Meters {
		if m := l.meters[c.Meters[i].Key]; m != nil {
			sights[i] = m.sight
		}
	}
	l.mu.Unlock()

	a, err := l.Shared.Take(&c, sights)

	l.mu.Lock()
	defer l.mu.Unlock()
	now = clock()
	if careful && !a.OK {
		l.returnShare(now, &c)
	}
	if err != nil {
		l.fail(now, err)
		return l.standIn(now, &c, err)
	}
	over := !careful && l.outage == nil && !l.handing && now >= l.graceEnd
	for i := range c.Meters {
		m := l.meter(now, c.Group, &c.Meters[i])
		if m.see(now, &a, i); over {
			m.alone = nil
		}
	}
	return a.Grant, nil
}

// standIn answers a claim without the shared ledger.
func (l *Ledger) standIn(now int64, c *ledger.Claim, outage error) (ledger.Grant, error) {
	if l.Required {
		return ledger.Grant{}, outage
	}
	g := l.takeShare(now, c)
	if g.OK {
		for i := range c.Meters {
			l.meter(now, c.Group, &c.Meters[i]).borrow(now, c)
		}
	}
	return g, nil
}

// Settle implements quota.Ledger. It never fails: what the shared ledger cannot
// be told now, it is told later.
func (l *Ledger) Settle(_ context.Context, t ledger.Settlement) error {
	l.mu.Lock()
	now, outage := clock(), l.outage
	_, size := l.Shared.Fleet()
	borrowed := false
	for i := range t.Entries {
		e := &t.Entries[i]
		if e.Pause > 0 {
			l.meter(now, t.Group, &e.Meter).pause(now + 1 + e.Pause)
		}
		if m := l.meters[e.Key]; m != nil {
			m.settleShare(now, &t, e, size)
			borrowed = m.repay(now, t.ID, e, outage != nil) || borrowed
		}
	}
	l.mu.Unlock()

	if borrowed {
		if outage != nil {
			return nil
		}
		// The shared ledger has no hold by which to tell how old the news is.
		t.News, t.Answered = nil, false
	}
	if outage == nil {
		if outage = l.Shared.Settle(&t); outage == nil {
			return nil
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage == nil {
		l.fail(clock(), outage)
	}
	l.postpone(t)
	return nil
}

func (l *Ledger) fail(now int64, err error) { l.outage, l.retryAt = err, now+retry }

// Rejoin notices the start of an outage, or ends one and hands in the debts.
// Take calls it; a store that can, calls it too when its connection changes.
func (l *Ledger) Rejoin() {
	err := l.Shared.Err()
	l.mu.Lock()
	now := clock()
	if err != nil {
		l.outage = err
	}
	if err != nil || l.outage == nil || l.handing || now < l.retryAt && l.retryAt-now <= retry {
		l.mu.Unlock()
		return
	}
	l.outage, l.handing = nil, true
	debts := l.collect(now)
	l.mu.Unlock()

	err = l.Shared.Settle(debts...)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.handing = false
	if err != nil {
		l.fail(clock(), err)
		l.uncollect(clock(), debts)
	} else if _, size := l.Shared.Fleet(); size > 1 {
		l.graceEnd = clock() + Grace
	}
}

// Flush makes a last attempt to hand in the debts.
func (l *Ledger) Flush() {
	l.mu.Lock()
	l.retryAt = 0
	l.mu.Unlock()
	l.Rejoin()
}
