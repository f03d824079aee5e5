// Package quota sends calls at a pace that an API accepts.
//
// A [Transport] admits each call against the limits that it is given and those
// that it learns from the replies. Calls that do not fit wait in a queue, the
// most urgent first. A refusal pauses the whole bucket: all calls to one class
// of endpoints that spend one quota. The refusal itself goes to the caller;
// package retry sends such a call again.
//
// A call occupies its quota from when it is admitted, and the period begins only
// with its reply, because the server may count it at any moment in between. So a
// limit holds whatever the latency, and slow calls use less than all of it.
package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/identity"
	"github.com/ration/ration/internal/ledger"
	"github.com/ration/ration/internal/reply"
)

// Transport is an [http.RoundTripper] that holds calls back until there is
// quota for them. It is safe for concurrent use.
type Transport struct {
	cfg     Config
	shared  bool   // others may settle calls on the Ledger without our knowing
	address string // stands for this host in limits PerAddress
	drains  sync.WaitGroup

	mu      sync.Mutex // guards the fields below and all that they lead to
	closed  bool
	buckets *simplelru.LRU[bucketID, *bucket]
	classes classes
	lanes   map[string]*lane
	gates   map[string]*gate
	arrived uint64 // numbers the calls
	queued  int
}

// New returns a Transport, or an error that names the wrong setting.
func New(cfg Config) (*Transport, error) {
	if err := cfg.Rule.Validate(); err != nil {
		return nil, fmt.Errorf("quota: %w", err)
	}
	if cfg.MaxWait < 0 || cfg.MaxQueue < 0 {
		return nil, errors.New("quota: MaxWait and MaxQueue must not be negative")
	}
	t := &Transport{
		shared: cfg.Ledger != nil, address: hostname(), classes: newClasses(),
		buckets: newTable[bucketID, *bucket](maxBuckets), lanes: map[string]*lane{}, gates: map[string]*gate{},
	}
	if cfg.Base == nil {
		cfg.Base = http.DefaultTransport
	}
	if cfg.Ledger == nil {
		cfg.Ledger = ledger.NewMemory(maxMeters)
	}
	cfg.MaxQueue = cmp.Or(cfg.MaxQueue, defaultMaxQueue)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	t.cfg = cfg
	return t, nil
}

func newTable[K comparable, V any](size int) *simplelru.LRU[K, V] {
	table, _ := simplelru.NewLRU[K, V](size, nil) // fails only for a size below 1
	return table
}

// RoundTrip waits for quota and sends req once. If the wait would outlast the
// request's deadline or longest wait, it returns a [*WaitError] as soon as that
// is known.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req, k, err := t.admit(req)
	if err != nil {
		reply.CloseBody(req)
		return nil, err
	}
	return k.send(req)
}

type reservationKey struct{ t *Transport }

// A reservation hands a ticket to the first who asks.
type reservation chan *ticket

func (r reservation) take() *ticket {
	select {
	case k := <-r:
		return k
	default:
		return nil
	}
}

// Reserve waits for quota as RoundTrip does, but sends nothing, so that the call
// can still be changed. The first request that carries the returned context's
// values uses the quota, or at least its place in the queue. Call release after
// that request, or in its place to give the quota back.
func (t *Transport) Reserve(req *http.Request) (ctx context.Context, release func(), err error) {
	_, k, err := t.admit(req)
	if err != nil {
		return nil, nil, err
	}
	r := make(reservation, 1)
	r <- k
	return context.WithValue(req.Context(), reservationKey{t}, r), func() { r.take().refund() }, nil
}

// admit returns the request to send in req's place, also with an error.
func (t *Transport) admit(req *http.Request) (_ *http.Request, k *ticket, err error) {
	if req.URL == nil {
		return req, nil, errors.New("quota: the request has no URL")
	}
	req, c := call.Ensure(req, t.cfg.MaxWait)
	if c.Variant == "" {
		new(identity.Asker).Describe(c, req)
	}
	req, p, err := t.plan(req, c)
	if err == nil {
		r, _ := req.Context().Value(reservationKey{t}).(reservation)
		k, err = t.await(req, p, r.take())
	}
	if err != nil {
		c.Note(func(r *call.Report) { r.Unsent = true })
	}
	return req, k, err
}

// Close ends the calls that wait with an error, as it does all later ones.
// Calls that have been sent go on. It leaves the Base and the Ledger open.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.closed = true
	for _, l := range t.lanes {
		for len(l.waiters) > 0 {
			t.answer(l.waiters[len(l.waiters)-1], nil, call.ErrClosed)
		}
	}
	t.mu.Unlock()
	t.drains.Wait()
	return nil
}

// inMillis rounds d up to the ledger's unit.
func inMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

// millis is the reverse of inMillis. It stops at about thirty years.
func millis[N int64 | float64](n N) time.Duration {
	return time.Duration(min(n, 1e12)) * time.Millisecond
}
