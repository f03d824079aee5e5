package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	beatEvery = time.Second
	// memberLife is how long a silent process still counts as one of the fleet.
	memberLife = 10 * time.Second
)

// census is the number of processes at the last few heartbeats. An emptied
// Redis counts too few until all have come back, so the greatest is used.
type census struct {
	mu     sync.Mutex
	counts [5]int64
	last   int
	rank   int64 // of this process
}

func (c *census) note(rank, n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = (c.last + 1) % len(c.counts)
	c.counts[c.last], c.rank = n, rank
}

// raise corrects the last count upwards.
func (c *census) raise(n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[c.last] = max(c.counts[c.last], n)
}

func (c *census) get() (rank, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rank, max(1, slices.Max(c.counts[:]))
}

func (s *Store) beat(ctx context.Context) {
	tick := time.NewTicker(beatEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-s.poked:
		}
		_ = s.heartbeat(ctx) // the link reports failures
		s.ledger.Rejoin()
	}
}

// nudge wakes the goroutine that waits on c, which has room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// heartbeat counts the fleet and catches up with the log, which makes up for
// any event that was lost. In an outage it is the probe that ends it.
func (s *Store) heartbeat(ctx context.Context) error {
	count, page := s.memberOp(memberLife), s.logOp(nil, false, true)
	ops := []*op{count, page}
	_, outage := s.link.state()
	if outage != nil || s.log.Cursor() == 0 {
		// In a cluster, the other nodes must answer too.
		for shard := range shards {
			ops = append(ops, &op{args: []any{"exists", s.key(fmt.Sprintf("cache%x", shard), "order")}})
		}
		for shard := range quotaShards {
			ops = append(ops, &op{args: []any{"exists", s.key(fmt.Sprint("quota", shard), "meters")}})
		}
	}
	if err := s.link.direct(ops...); err != nil {
		return err
	}
	place, err := count.reply.Int64Slice()
	if err != nil {
		return s.link.fail(err)
	}
	s.fleet.note(place[0], place[1])
	head, err := s.applyPage(page)
	if err != nil {
		return err
	}
	if outage != nil {
		s.link.restore()
	}
	if s.log.Owing() || s.log.Cursor() < head {
		return s.log.Sync(nil)
	}
	return ctx.Err()
}

// leave takes this process out of the count, and tries once more to hand over
// what it owes. If that fails, the count mends itself after memberLife.
func (s *Store) leave() {
	if s.log.Owing() {
		_ = s.log.Sync(nil)
	}
	s.ledger.Flush()
	_, _ = s.link.do(s.link.ctx, s.memberOp(0))
}

// memberOp counts this process as one of the fleet for the given time.
func (s *Store) memberOp(life time.Duration) *op {
	return &op{
		script: heartbeatScript,
		keys:   []string{s.key("fleet", "members"), s.key("fleet", "names")},
		args:   []any{s.id, life.Milliseconds(), s.channel()},
	}
}
