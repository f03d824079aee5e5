package quota

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ration/ration/internal/identity"
)

const (
	defaultMaxQueue = 200_000
	maxLimits       = 16 // of one Rule
	maxPool         = 100
)

// Config sets up a [Transport]. The zero value learns the limits of any host
// from its replies.
type Config struct {
	// Base sends the calls. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// Rule applies to every request. Each host has its own counts.
	Rule Rule
	// RulesFor, if set, names a request's API ("" stands for its host) and gives
	// the rules that apply after Rule, from general to specific. The Limits and
	// MaxInFlight of all rules hold; of the other settings, the last one set.
	// It must not change a rule that it has returned.
	RulesFor func(*http.Request) (api string, rules []*Rule)
	// Ledger keeps the counts. The default keeps them in memory.
	Ledger Ledger
	// MaxWait is how long a call may wait for quota. The default is an hour, and
	// ten seconds for an interactive call.
	MaxWait time.Duration
	// MaxQueue is how many calls may wait. Others get [ErrQueueFull]. The default
	// is 200,000.
	MaxQueue int
	// Logger is told of pauses and long waits, and at debug level of the quota
	// that each call leaves. The default is [slog.Default].
	Logger *slog.Logger
}

// A Rule says how an API, or one of its routes, counts calls.
type Rule struct {
	// Route names the route that the rule is for, so that its Limits and
	// MaxInFlight count apart from those of other routes. It is empty in a rule
	// for a whole API.
	Route string
	// Limits all hold at once. Those that the API announces need not be listed.
	Limits []Limit
	// MaxInFlight caps the calls of one quota key that are under way. A call is
	// until its reply has been read or closed.
	MaxInFlight int

	// Bucket names a class of endpoints that has a quota of its own, and is
	// paused on its own. Routes with one Bucket share the Limits that they have
	// in common. Without it, classes are learned from the replies.
	Bucket string
	// BucketField is the path of a field in the request's JSON body, such as
	// "model". Each of its values is a bucket.
	BucketField string
	// QuotaKey names whose quota a request spends. By default, and where it
	// returns "", each identity has its own.
	QuotaKey Key

	// Cost is the quota that a call is expected to spend, unless its context
	// says. The default is 1.
	Cost int
	// CostHeader names a header of the reply that tells what the call did spend.
	CostHeader string
	// CostField is the path of such a number in the reply's JSON body, as in
	// "usage.total_tokens".
	CostField string
	// Free says that a call spends no quota and needs none.
	Free bool
	// Free304 says that a call which is answered 304 spends no quota.
	Free304 bool

	// RefusalStatuses mean a refusal as 429 does, such as nginx's 503.
	RefusalStatuses []int
	// RefusalInBody has successful replies searched for a refusal, as those of
	// GraphQL always are.
	RefusalInBody bool
	// ResetMillis says that a small number in a reset header is milliseconds.
	ResetMillis bool

	// Pool lists credentials that see the same data and each have a quota. A
	// request that has no PoolHeader is sent with the one that has most left.
	// Many APIs' terms forbid this.
	Pool []string
	// PoolHeader is the header whose whole values Pool lists. The default is
	// Authorization.
	PoolHeader string
}

// Validate reports the first wrong setting. Its text begins with the setting's
// name in the config file, and a colon.
func (r *Rule) Validate() error {
	for _, l := range r.Limits {
		if err := l.Validate(); err != nil {
			return fmt.Errorf("limits: %w", err)
		}
	}
	switch {
	case len(r.Limits) > maxLimits:
		return fmt.Errorf("limits: there may be %d, not %d", maxLimits, len(r.Limits))
	case r.MaxInFlight < 0:
		return errors.New("max_in_flight: must not be negative; leave it out for no cap")
	case r.Cost < 0 || int64(r.Cost) > maxCalls:
		return fmt.Errorf("cost: must be from 1 to %d; for a call that costs nothing, set free", int64(maxCalls))
	case r.Free && r.Cost > 0:
		return errors.New("cost: a free call has none")
	case r.CostHeader != "" && !httpguts.ValidHeaderFieldName(r.CostHeader):
		return fmt.Errorf("cost_header: %.40q is not the name of a header", r.CostHeader)
	case slices.ContainsFunc(r.RefusalStatuses, func(s int) bool { return s < 400 || s > 599 }):
		return errors.New("refusal_statuses: each must be from 400 to 599")
	case r.PoolHeader != "" && !httpguts.ValidHeaderFieldName(r.PoolHeader):
		return errors.New("pool_header: must be the name of a header, without its value")
	case len(r.Pool) > maxPool:
		return fmt.Errorf("pool: there may be %d credentials, not %d", maxPool, len(r.Pool))
	}
	for i, credential := range r.Pool {
		if credential == "" || !httpguts.ValidHeaderFieldValue(credential) {
			return fmt.Errorf("pool: credential %d is empty or has a control character, such as a line break", i+1)
		}
	}
	return nil
}

// Key returns the name of the quota that a request spends. The name is hashed
// before it is kept.
type Key func(*http.Request) string

// UnmarshalText reads "header NAME", for the value of that request header, or
// "constant NAME", for one quota that all requests spend.
func (k *Key) UnmarshalText(text []byte) error {
	if *k = identity.ParseNamer(string(text)); *k == nil {
		return errors.New(`write "header X-Account" to name each quota by a header, or "constant NAME" if all calls spend one`)
	}
	return nil
}
