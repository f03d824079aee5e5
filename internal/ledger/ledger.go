// Package ledger is the arithmetic of admission: a pure state machine over
// meters, which the memory and file stores run and the Redis store mirrors.
//
// A call that is admitted with a hold occupies its cost on every meter until
// it is settled, and is debited only then, because the server may count it at
// any moment in between. A hold that nobody settles lapses and is debited.
//
// All times are whole milliseconds. States hold instants on the ledger's
// clock; claims, grants and settlements hold only durations, so the clocks of
// the processes do not matter.
package ledger

import "time"

// Kind is how a meter counts.
type Kind int

// The kinds of meter.
const (
	Sliding    Kind = iota // Limit in every interval of Period
	Fixed                  // Limit in each window; they begin at multiples of Period
	Token                  // a bucket of Burst that refills at Limit per Period
	Concurrent             // Limit holds at a time
	Learned                // a pause, a cold start, and the quotas that replies tell of
	Gate                   // a pause and nothing else; it takes no holds
)

// Access says how a claim treats the reserve, the last fifth of a quota.
type Access int

// The kinds of access.
const (
	Plain       Access = iota // there is no reserve
	Interactive               // takes it, and makes Normal careful
	Normal                    // takes it, slowly if others want it
	Bulk                      // leaves it, until the last tenth of a fixed window
)

// Meter is one count that a call is charged to, with its rule.
type Meter struct {
	// Key names the State. It holds no credential, and stands for one Kind.
	Key                  string
	Kind                 Kind
	Limit, Period, Burst int64
	// Cost is what the call is expected to spend. A cost above the meter's
	// capacity waits until the meter is whole.
	Cost int64
	// Open lets a Learned meter start without a probe.
	Open bool
	// Guest marks a Key of which anyone can bring about any number, such as an
	// address. A ledger that runs out of room must not give it another's place.
	Guest bool
}

// Counting returns the meter, short of its key, for a limit of calls per period.
func Counting(calls int, per time.Duration, burst int, fixed bool) Meter {
	m := Meter{Limit: int64(calls), Period: int64((per + time.Millisecond - 1) / time.Millisecond), Burst: int64(burst)}
	if fixed {
		m.Kind = Fixed
	} else if burst > 0 {
		m.Kind = Token
	}
	return m
}

// Claim asks for a call to be admitted on all of its meters or on none.
type Claim struct {
	// Group is the same for any two claims that share a meter.
	Group string
	// ID names the hold. A claim whose ID already has one is granted again and
	// changes nothing.
	ID     uint64
	Access Access
	// Hold is how long the hold lasts. With 0 the cost is debited at once and
	// there is nothing to settle.
	Hold   int64
	Meters []Meter
}

// Grant is the answer to a Claim.
type Grant struct {
	OK bool
	// Blocker is the index of the meter that refused with the longest Wait.
	Blocker int
	// Wait is when to ask again if no hold is settled before then. For a
	// claim on meters without holds it is exact.
	Wait int64
	// Least is the shortest that the wait can turn out to be. It is less than
	// Wait where a settlement may end the wait.
	Least int64
	// Paused says that a meter is paused.
	Paused bool
	// Meters describes the claim's meters, in order, after the claim.
	Meters []Status
	// Quotas are those of the claim's Learned meter, before the claim, with
	// Left net of holds and Reset counted from now (at most 0 once it has passed).
	Quotas []Quota
}

// Status describes a Sliding, Fixed, Token or Concurrent meter.
type Status struct {
	// Left is what could be spent now, at least 0.
	Left int64
	// Reset is the time until what has been debited is back.
	Reset int64
}

// Settlement ends holds, or extends them.
type Settlement struct {
	Group   string
	ID      uint64
	Entries []Entry
	// Answered says that the API replied.
	Answered bool
	// News is what the reply said, for the Learned meter.
	News []News
}

// Entry is a settlement's part for one meter.
type Entry struct {
	Meter
	// Spent is debited in place of the hold. If the hold is gone, Cost has been
	// debited already, and only the difference is (on a Learned meter, nothing).
	Spent int64
	// Keep, if positive, makes the hold last this much longer from now, and
	// nothing else happens.
	Keep int64
	// Pause refuses all claims for this long. It never shortens a pause.
	Pause int64
}

// News is what one reply says of one quota.
type News struct {
	Name string
	// Left is the quota that remained, and Reset the time until more is there.
	Left, Reset int64
	Traits
}

// Traits describe a learned quota. Package quota infers them.
type Traits struct {
	// Limit is the whole quota and Window its period. Both are positive.
	Limit  int64 `json:"limit"`
	Window int64 `json:"window"`
	// Each is the least that one call spends, at least 1. With PerCall, a call
	// spends exactly that whatever its cost.
	Each    int64 `json:"each"`
	PerCall bool  `json:"per_call,omitempty"`
	// Refill, if positive, is the quota that is known to return per millisecond.
	Refill float64 `json:"refill,omitempty"`
	// Spread, if positive, says that quota seeps back at a pace that only
	// replies show. The last of it is then spread over this time, so that there
	// is always some left to ask with.
	Spread int64 `json:"spread,omitempty"`
	// Memo belongs to the inference. The ledger only keeps it.
	Memo [4]int64 `json:"memo"`
}

// Take answers c at the time now. states are those of c.Meters, in order; a
// new meter has a zero State. They need to be saved only if the grant is OK.
func Take(now int64, c *Claim, states []*State) Grant {
	g := Grant{Meters: make([]Status, len(states))}
	again := false
	for i, s := range states {
		m := &c.Meters[i]
		s.advance(now, m)
		_, held := s.Holds[c.ID]
		again = again || held
		wait, least := s.wait(now, m, c.Access)
		if wait > g.Wait {
			g.Wait, g.Blocker = wait, i
		}
		g.Least = max(g.Least, least)
		g.Paused = g.Paused || s.Paused > now
		for _, q := range s.Quotas {
			q.Left, q.Reset = q.Left-q.amount(s.holding()), q.Reset-now
			g.Quotas = append(g.Quotas, q)
		}
	}
	if again || g.Wait == 0 {
		g = Grant{OK: true, Meters: g.Meters, Quotas: g.Quotas}
	}
	for i, s := range states {
		if g.OK && !again {
			s.admit(now, &c.Meters[i], c)
		}
		g.Meters[i] = s.status(now, &c.Meters[i])
	}
	return g
}

// Settle applies t at the time now. states are those of t.Entries, in order.
func Settle(now int64, t *Settlement, states []*State) {
	for i, s := range states {
		e := &t.Entries[i]
		s.advance(now, &e.Meter)
		h, held := s.Holds[t.ID]
		switch {
		case e.Keep > 0:
			if held {
				h.Until = now + e.Keep
				s.Holds[t.ID], s.Sweep = h, min(s.Sweep, h.Until)
			}
		case e.Kind == Learned:
			s.release(t.ID)
			s.learn(now, e, t, h, held)
		case held:
			s.release(t.ID)
			// The clock is rounded down, and the server may have counted just now.
			s.debit(now+1, &e.Meter, e.Spent)
		default:
			s.debit(now+1, &e.Meter, e.Spent-e.Cost)
		}
		if e.Pause > 0 {
			s.Paused, s.Opens = max(s.Paused, now+1+e.Pause), mustProbe
		}
		s.keep(now, &e.Meter, e.Keep)
	}
}
