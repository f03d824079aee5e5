package ration

import (
	"cmp"
	"net/http"

	"github.com/ration/ration/internal/account"
	"github.com/ration/ration/internal/call"
)

// Stats are the accounts of a [Transport] since it was made.
type Stats struct {
	Counts
}

// Counts are the figures of all requests, or of a part of them.
type Counts struct {
	// Requests is the number of requests that have ended, each as exactly one of
	// the next seven.
	Requests int64 `json:"requests"`
	// Hits were answered with a fresh reply from the cache.
	Hits int64 `json:"hits"`
	// Stale were answered with an expired one.
	Stale int64 `json:"stale"`
	// Merged shared the call of an identical request.
	Merged int64 `json:"merged"`
	// Batched were answered by a bulk call.
	Batched int64 `json:"batched"`
	// Forwarded went to the API on their own.
	Forwarded int64 `json:"forwarded"`
	// Refused were turned down by Ration, mostly as the wait was too long.
	Refused int64 `json:"refused"`
	// Cancelled were given up by their caller.
	Cancelled int64 `json:"cancelled"`

	// Sent is the number of requests written to the wire, retries included.
	Sent int64 `json:"sent"`
	// Spent is the quota that they cost.
	Spent int64 `json:"spent"`
}

func (c *Counts) add(t *call.Tally) {
	for counter, field := range map[call.Counter]*int64{
		call.Hit: &c.Hits, call.Stale: &c.Stale, call.Merged: &c.Merged, call.Batched: &c.Batched,
		call.Forwarded: &c.Forwarded, call.Refused: &c.Refused, call.Cancelled: &c.Cancelled,
		call.Sent: &c.Sent, call.Spent: &c.Spent,
	} {
		n := t.Get(counter)
		if *field += n; counter <= call.Cancelled {
			c.Requests += n
		}
	}
}

// Stats returns the accounts.
func (t *Transport) Stats() Stats {
	var s Stats
	for _, tally := range t.book.Lines() {
		s.add(tally)
	}
	return s
}

// tally returns the line of the accounts in which a request counts.
func (t *Transport) tally(req *http.Request, r *route) *call.Tally {
	o := call.OptionsFrom(req.Context())
	return t.book.Tally(account.Label{API: cmp.Or(r.api.name, req.URL.Host), Route: r.match, Workflow: o.Workflow, Priority: o.Priority})
}
