package ledger

import (
	"context"
	"math"
	"sync"
	"time"
)

// DefaultMeters is how many meters a Memory keeps unless told otherwise.
const DefaultMeters = 200_000

// In a table of up to fewMeters, an idle meter keeps its map of holds for its next call.
const fewMeters = 1000

// Memory is the ledger of one process. It is safe for concurrent use, never
// fails, and has no goroutines.
//
// When it is full it drops, of a few meters picked at random, the one with the
// least to remember. So a flood of new keys displaces itself, and not a key
// that has spent its quota, as it would in an LRU table.
type Memory struct {
	size  int
	start time.Time

	mu             sync.Mutex // guards the tables and what they point to
	states, guests map[string]*State
	spare          *State // one that was not worth keeping, as a Gate seldom is
}

// NewMemory returns a ledger of at most size meters, or DefaultMeters if size is 0,
// and as many Guest meters.
func NewMemory(size int) *Memory {
	if size <= 0 {
		size = DefaultMeters
	}
	return &Memory{size: size, start: time.Now(), states: map[string]*State{}, guests: map[string]*State{}}
}

// now is Unix time that does not jump when the system's clock is set.
func (l *Memory) now() int64 {
	return (l.start.UnixNano() + int64(time.Since(l.start))) / int64(time.Millisecond)
}

// Take implements quota.Ledger.
func (l *Memory) Take(_ context.Context, c Claim) (Grant, error) {
	var room [8]*State
	states := room[:0]
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	for i := range c.Meters {
		states = append(states, l.load(now, &c.Meters[i]))
	}
	g := Take(now, &c, states)
	for i, s := range states {
		l.save(now, &c.Meters[i], s)
	}
	return g, nil
}

// Settle implements quota.Ledger.
func (l *Memory) Settle(_ context.Context, t Settlement) error {
	var room [8]*State
	states := room[:0]
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	for i := range t.Entries {
		states = append(states, l.load(now, &t.Entries[i].Meter))
	}
	Settle(now, &t, states)
	for i, s := range states {
		l.save(now, &t.Entries[i].Meter, s)
	}
	return nil
}

// Len is the number of meters kept.
func (l *Memory) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.states) + len(l.guests)
}

func (l *Memory) table(m *Meter) map[string]*State {
	if m.Guest {
		return l.guests
	}
	return l.states
}

func (l *Memory) load(now int64, m *Meter) *State {
	s := l.table(m)[m.Key]
	if s == nil {
		if s, l.spare = l.spare, nil; s == nil {
			return new(State)
		}
	}
	if s.Expires <= now {
		*s = State{}
	}
	return s
}

func (l *Memory) save(now int64, m *Meter, s *State) {
	table := l.table(m)
	if len(s.Holds) == 0 && len(table) > fewMeters {
		s.Holds = nil // an empty map is most of an idle meter's memory
	}
	if table[m.Key] != nil {
		return
	}
	if s.Expires <= now {
		l.spare = s
		return
	}
	// Each new meter clears away expired ones, so the table follows the load.
	look := 2
	if len(table) >= l.size {
		look = 16
	}
	victim, least := "", math.Inf(1)
	for k, other := range table {
		if other.Expires <= now {
			delete(table, k)
		} else if w := other.worth(now); w < least {
			victim, least = k, w
		}
		if look--; look == 0 {
			break
		}
	}
	if len(table) >= l.size {
		delete(table, victim)
	}
	table[m.Key] = s
}

// worth is roughly how many calls forgetting s would let through.
func (s *State) worth(now int64) float64 {
	w := s.Used + float64(s.Held)
	for _, q := range s.Quotas {
		w += float64(q.Limit) - q.Left
	}
	if s.Paused > now {
		w += 1e15
	}
	return w
}
