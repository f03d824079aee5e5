package redis

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/ration/ration/internal/ledger"
	"github.com/ration/ration/store/internal/standby"
)

// Meters are spread over quotaShards cluster slots, by their group. Guests have
// a bound of their own, so that a flood of them displaces nobody else.
const (
	quotaShards    = 64
	metersPerShard = 1 << 14
)

// Take implements quota.Ledger, in one round trip. While Redis is down it
// answers from this process's share of each limit, or fails if Required.
func (s *Store) Take(ctx context.Context, claim ledger.Claim) (ledger.Grant, error) {
	if s.link.ctx.Err() != nil {
		return ledger.Grant{}, errClosed
	}
	return s.ledger.Take(ctx, claim)
}

// Settle implements quota.Ledger.
func (s *Store) Settle(ctx context.Context, settlement ledger.Settlement) error {
	if s.link.ctx.Err() != nil {
		return errClosed
	}
	return s.ledger.Settle(ctx, settlement)
}

// meters is the ledger in Redis.
type meters struct{ *Store }

func (m meters) Take(c *ledger.Claim, sights []standby.Sight) (standby.Answer, error) {
	o, err := m.takeOp(c, sights)
	if err == nil {
		err = m.link.all(m.link.ctx, o)
	}
	if err != nil {
		return standby.Answer{}, err
	}
	return readAnswer(o.reply.Val(), len(c.Meters))
}

func (m meters) Settle(ts ...*ledger.Settlement) (err error) {
	ops := make([]*op, len(ts))
	for i, t := range ts {
		if ops[i], err = m.settleOp(t); err != nil {
			return err
		}
	}
	return m.link.all(m.link.ctx, ops...)
}

func (m meters) Err() error {
	_, err := m.link.state()
	return err
}

func (m meters) Fleet() (rank, size int64) {
	rank, size = m.fleet.get()
	return rank, max(size, int64(m.config.Processes))
}

func (s *Store) takeOp(c *ledger.Claim, sights []standby.Sight) (*op, error) {
	o, err := s.ledgerOp("take", c.Group, c.ID, struct {
		*ledger.Claim
		Sights []standby.Sight
	}{c, sights})
	for i := range c.Meters {
		o.keys = append(o.keys, s.meterKey(c.Group, c.Meters[i].Key))
	}
	return o, err
}

func (s *Store) settleOp(t *ledger.Settlement) (*op, error) {
	o, err := s.ledgerOp("settle", t.Group, t.ID, t)
	for i := range t.Entries {
		o.keys = append(o.keys, s.meterKey(t.Group, t.Entries[i].Key))
	}
	return o, err
}

// ledgerOp returns an op that lacks only the keys of its meters.
func (s *Store) ledgerOp(verb, group string, id uint64, request any) (*op, error) {
	b, err := json.Marshal(request)
	tag := quotaTag(group)
	return &op{
		script: ledgerScript,
		keys:   []string{s.key(tag, "meters"), s.key(tag, "guests"), s.key(tag, "seen:"+s.token())},
		// A command is sent again only within its timeout.
		args: []any{verb, strconv.FormatUint(id, 16), b, 2*s.config.Timeout.Milliseconds() + 1, metersPerShard},
	}, err
}

func quotaTag(group string) string {
	return "quota" + strconv.Itoa(int(sha256.Sum256([]byte(group))[0])%quotaShards)
}

func (s *Store) meterKey(group, key string) string {
	sum := sha256.Sum256([]byte(key))
	return s.key(quotaTag(group), hex.EncodeToString(sum[:16]))
}

// readAnswer reads what take in ledger.lua returns for n meters.
func readAnswer(reply any, n int) (a standby.Answer, err error) {
	r := row{reply, &err}
	a.Now, a.OK, a.Blocker, a.Wait, a.Least, a.Paused = r.int(0), r.bool(1), int(r.int(2)), r.int(3), r.int(4), r.bool(5)
	a.Meters, a.Born = make([]ledger.Status, n), make([]int64, n)
	for i := range n {
		m := r.row(6 + i)
		a.Meters[i], a.Born[i] = ledger.Status{Left: m.int(0), Reset: m.int(1)}, m.int(2)
	}
	for _, fields := range item[[]any](r, 6+n) {
		q := row{fields, &err}
		traits := ledger.Traits{
			Limit: q.int(1), Window: q.int(2), Each: q.int(3), PerCall: q.bool(4), Refill: q.float(5), Spread: q.int(6),
		}
		for i := range traits.Memo {
			traits.Memo[i] = q.row(7).int(i)
		}
		a.Quotas = append(a.Quotas, ledger.Quota{
			Name: item[string](q, 0), Traits: traits, Left: q.float(8), At: q.int(9), Reset: q.int(10), Began: q.int(11),
			Top: q.float(12), Low: q.float(13), Sure: q.bool(14), Cut: q.int(15), Silent: q.int(16), Probing: q.bool(17),
		})
	}
	if err != nil {
		return standby.Answer{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return a, nil
}

var errState = errors.New("the quota state holds something that Ration did not write")

// row is a list in a script's reply. Reading what is not there sets err.
type row struct {
	list any
	err  *error
}

func item[T any](r row, i int) (value T) {
	list, ok := r.list.([]any)
	if ok = ok && i < len(list); ok {
		value, ok = list[i].(T)
	}
	if !ok {
		*r.err = errState
	}
	return value
}

func (r row) row(i int) row   { return row{item[[]any](r, i), r.err} }
func (r row) int(i int) int64 { return item[int64](r, i) }
func (r row) bool(i int) bool { return r.int(i) != 0 }

func (r row) float(i int) float64 {
	f, err := strconv.ParseFloat(item[string](r, i), 64)
	if err != nil {
		*r.err = errState
	}
	return f
}
