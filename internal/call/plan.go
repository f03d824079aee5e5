package call

import (
	"errors"
	"net/http"
)

// DefaultMaxBody is the size of the largest reply that is shared or stored.
const DefaultMaxBody = 8 << 20

// DefaultMaxBytes and MinMaxBytes are the usual and the least memory of a cache.
const (
	DefaultMaxBytes = 64 << 20
	MinMaxBytes     = 64 << 10
)

// DefaultBulk is the most items in a bulk call.
const DefaultBulk = 100

// ErrClosed is the error of a call that met a closed transport.
var ErrClosed = errors.New("ration: the transport is closed")

// ErrUncounted is wrapped by the error of a call that its ledger failed to admit.
var ErrUncounted = errors.New("ration: the call was not sent, as it could not be counted")

// Plan is how package coalesce is to run a flight. Keep and Done may be nil.
type Plan struct {
	// Key is the same for exactly those requests that may share a flight.
	Key string
	// Fetch gets the reply.
	Fetch func(*http.Request) (*http.Response, error)
	// Share reports whether the reply may go to the request of a waiter.
	Share func(reply *http.Response, waiter *http.Request) bool
	// Keep is given the whole reply before the flight ends.
	Keep func(reply *http.Response, body []byte)
	// Whole holds the reply back from its own caller until Keep has seen it.
	Whole bool
	// Done is called once, as soon as the flight has kept its reply or is known
	// not to.
	Done func()
}
