package redis

import (
	"context"
	"maps"
	"slices"
	"strconv"

	goredis "github.com/redis/go-redis/v9"

	"github.com/ration/ration/store/internal/totals"
)

// readTotals returns a day's names and sums as one list, whichever protocol
// the client speaks.
var readTotals = goredis.NewScript(`return redis.call('HGETALL', KEYS[1])`)

// AddTotals adds to the fleet's sums for a day, given as YYYY-MM-DD. The
// latest 90 days are kept, each with its first 4096 names.
func (s *Store) AddTotals(ctx context.Context, day string, add map[string]int64) error {
	if err := totals.Check(day, add); err != nil || len(add) == 0 {
		return err
	}
	args := []any{day, totals.Days, totals.Names}
	for _, name := range slices.Sorted(maps.Keys(add)) {
		args = append(args, name, add[name])
	}
	_, err := s.link.do(ctx, &op{
		script: totalsScript,
		keys:   []string{s.key("totals", "days"), s.key("totals", day), s.key("totals", "seen:"+s.token())},
		args:   args,
	})
	return err
}

// Totals returns the sums by day and name.
func (s *Store) Totals(ctx context.Context) (map[string]map[string]int64, error) {
	reply, err := s.link.do(ctx, &op{args: []any{"zrange", s.key("totals", "days"), 0, -1}})
	if err != nil {
		return nil, err
	}
	days, err := reply.StringSlice()
	if err != nil {
		return nil, err
	}
	ops := make([]*op, len(days))
	for i, day := range days {
		ops[i] = &op{script: readTotals, keys: []string{s.key("totals", day)}}
	}
	if err := s.link.all(ctx, ops...); err != nil {
		return nil, err
	}
	all := make(map[string]map[string]int64, len(days))
	for i, day := range days {
		fields, err := ops[i].reply.StringSlice()
		if err != nil {
			return nil, err
		}
		all[day] = make(map[string]int64, len(fields)/2)
		for pair := range slices.Chunk(fields, 2) {
			if all[day][pair[0]], err = strconv.ParseInt(pair[1], 10, 64); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}
