package call

import (
	"sync/atomic"
	"time"
)

// Report is what the layers found out while they served a Call.
type Report struct {
	// Outcome is how the request was served.
	Outcome Counter
	// Window is the shortest limit period that the API has announced.
	Window time.Duration
	// Refusal says that the reply is a rate-limit refusal, whatever its status.
	Refusal bool
	// Unsent says that no attempt reached the API or did any work there.
	Unsent bool
	// Revalidated says that the API answered 304 to the cache's validators.
	Revalidated bool
	// Unstored is the reason, as a token, why the cache does not keep the reply.
	Unstored string
}

// Report returns what has been noted so far.
func (c *Call) Report() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.report
}

// Note changes c's report. Shared work copies its report to each member that
// it answers.
func (c *Call) Note(change func(*Report)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.report)
}

// Counter names one figure of the accounts.
type Counter int

// Every request ends as exactly one of the counters up to Cancelled.
const (
	Forwarded Counter = iota
	Hit
	Stale
	Merged
	Batched
	Refused
	Cancelled

	Sent        // requests written to the wire
	Spent       // quota charged for them, after corrections and refunds
	Refunded    // quota that free 304s gave back
	BulkSpent   // the part of Spent that went to bulk calls
	NotModified // 304s received
	Throttled   // rate-limit refusals received
	Retries     // attempts after the first
	AskedWait   // nanoseconds that the API told us to wait
	Queued      // calls now waiting for admission
	InFlight    // calls now on the wire

	counters
)

// Tally is one line of the accounts. It is safe for concurrent use, and a nil
// Tally counts nothing.
type Tally struct{ n [counters]atomic.Int64 }

// Add adds n, which may be negative, to a counter.
func (t *Tally) Add(c Counter, n int64) {
	if t != nil {
		t.n[c].Add(n)
	}
}

// Get reads a counter.
func (t *Tally) Get(c Counter) int64 { return t.n[c].Load() }
