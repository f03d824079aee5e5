package quota

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/ledger"
)

// A wire counts how often a request is written, which is more than once when
// net/http sends it again on finding a connection dead.
type wire struct {
	trace             httptrace.ClientTrace
	sought, connected atomic.Bool
	written           atomic.Int64
}

// watch returns a copy of req that reports to w.
func (w *wire) watch(req *http.Request, tally *call.Tally) *http.Request {
	w.trace.GetConn = func(string) { w.sought.Store(true) }
	w.trace.GotConn = func(httptrace.GotConnInfo) { w.connected.Store(true) }
	w.trace.WroteHeaders = func() {
		w.written.Add(1)
		tally.Add(call.Sent, 1)
	}
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &w.trace))
}

// sends is how often the API may have counted a request that ended with err.
func (w *wire) sends(err error, tally *call.Tally) int64 {
	written := w.written.Load()
	if !w.sought.Load() && !w.connected.Load() && written == 0 {
		tally.Add(call.Sent, 1) // the base gives no trace
		if op := new(net.OpError); errors.As(err, &op) && op.Op == "dial" {
			return 0
		}
	} else if err != nil && !w.connected.Load() {
		return written
	}
	return max(written, 1)
}

// send makes the call that k admits, and settles k even if the base panics.
func (k *ticket) send(req *http.Request) (resp *http.Response, err error) {
	tally := k.call.Tally
	var w wire
	out := w.watch(req, tally)
	if k.pool != nil {
		if out.Header = out.Header.Clone(); out.Header == nil {
			out.Header = http.Header{}
		}
		out.Header.Set(k.poolHeader, k.pool[k.credential])
	}
	tally.Add(call.InFlight, 1)
	defer tally.Add(call.InFlight, -1)
	start := time.Now()
	defer func() {
		if resp == nil {
			var timeout net.Error
			k.failed(w.sends(err, tally), req.Context().Err() != nil || errors.As(err, &timeout) && timeout.Timeout())
		}
	}()
	if resp, err = k.t.cfg.Base.RoundTrip(out); err != nil {
		return nil, err
	} else if resp == nil {
		return nil, errors.New("quota: the base transport returned neither a reply nor an error")
	}
	if seen := resp.Request; k.pool != nil && seen != nil {
		// The pool is one identity: no cache is to see it as a credential from below.
		resp.Request = seen.Clone(seen.Context())
		resp.Request.Header.Del(k.poolHeader)
	}
	k.answered(req, resp, w.sends(nil, tally), start)
	return resp, nil
}

// failed settles a call that got no reply. One that we abandoned may still be on
// its way, so its holds last a little longer.
func (k *ticket) failed(sends int64, abandoned bool) {
	if sends == 0 {
		k.refund()
		return
	}
	b := k.seat.bucket
	k.t.mu.Lock()
	b.inFlight--
	grace := min(max(2*b.slowest, time.Second), holdTime)
	k.t.mu.Unlock()
	entries := k.entries(sends, -1)
	for i := firstCount; i < len(entries) && abandoned && sends == 1; i++ {
		if entries[i].Kind != ledger.Concurrent {
			entries[i].Keep = inMillis(grace)
		}
	}
	k.count(sends * k.cost)
	k.settle(ledger.Settlement{Entries: entries})
}

// entries settle a call that the API counted so many times, at a cost that it
// told of, or -1.
func (k *ticket) entries(times, cost int64) []ledger.Entry {
	entries := make([]ledger.Entry, len(k.claim.Meters))
	for i, m := range k.claim.Meters {
		entries[i] = ledger.Entry{Meter: m, Spent: m.Cost * times}
		switch c := i - firstCount; {
		case i == keyMeter || m.Kind == ledger.Concurrent:
		case c >= 0 && !k.seat.charged(c):
			entries[i].Spent = k.calls * times
		case cost >= 0:
			entries[i].Spent = cost * times
		case k.stated:
			entries[i].Spent = k.cost * times
		}
	}
	return entries
}

func (k *ticket) count(spent int64) {
	k.call.Tally.Add(call.Spent, spent)
	if k.call.Bulk {
		k.call.Tally.Add(call.BulkSpent, spent)
	}
}
