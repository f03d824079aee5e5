package audit

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ration/ration"
	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/identity"
	"github.com/ration/ration/internal/reply"
	"github.com/ration/ration/internal/signal"
)

// A player puts records through a real Transport, and stands in for what lies
// below its cache. As it plays one at a time, it keeps track itself of the calls
// that would still have been under way.
type player struct {
	transport *ration.Transport
	ctx       context.Context
	replay    call.Replay
	filler    []byte // stands for every body, so that the cache fills as it would
	flights   recent[flight]

	// The request being played, and whether it has led to a call.
	now  *visit
	sent bool
}

// A flight is a call that others may share.
type flight struct {
	end     int64 // in Unix nanoseconds
	members int
}

func newPlayer(ctx context.Context, c ration.Config) (*player, error) {
	c.Logger, c.OnAlert = slog.New(slog.DiscardHandler), nil
	t, err := ration.New(c)
	p := &player{transport: t, filler: make([]byte, cmp.Or(c.MaxBody, call.DefaultMaxBody)+1)}
	p.replay.Answer = p.answer
	p.ctx = call.WithOptions(ctx, call.Options{Replay: &p.replay, Inline: true})
	return p, err
}

// play reports whether Ration would have made a call for v.
func (p *player) play(v *visit) (sent bool) {
	req := v.request.WithContext(p.ctx)
	if v.body != "" {
		req.Body = io.NopCloser(strings.NewReader(v.body))
	}
	p.now, p.sent, p.replay.Now = v, false, v.at
	if resp, err := p.transport.RoundTrip(req); err == nil {
		resp.Body.Close()
	}
	return p.sent
}

func (p *player) answer(req *http.Request, bulk int) *http.Response {
	v, c := p.now, call.From(req.Context())
	p.sent = true
	if identity.IsRead(req) || c.ReadOnly {
		p.sent = !p.joins(v.key, 1<<30) && (bulk == 0 || !p.joins(xxhash.Sum64String(c.Variant)^v.endpoint.key, bulk))
	}
	p.replay.Now = v.at.Add(v.took)
	c.Note(func(r *call.Report) { r.Window, r.Refusal = v.host.window, v.refused })

	status, size := v.status, min(v.size, len(p.filler))
	if status == http.StatusNotModified {
		status = http.StatusOK // the recorded client had the body
	}
	body, header := p.filler[:size:size], v.reply
	if v.content != "" {
		body = []byte(v.content)
	}
	if header == nil {
		header = http.Header{}
	}
	return reply.New(req, status, header, body)
}

// joins reports whether the request finds a flight with room. If not it begins one.
func (p *player) joins(key uint64, room int) bool {
	v := p.now
	if v.took == 0 && room == 1<<30 {
		return false
	}
	f, _ := p.flights.get(key)
	joined := v.at.UnixNano() < f.end && f.members < room
	if !joined {
		f = flight{end: v.at.Add(max(v.took, time.Millisecond)).UnixNano()}
	}
	f.members++
	p.flights.set(key, f)
	return joined
}

// hear notes what a reply says of limits.
func (v *visit) hear() {
	if v.reply == nil {
		v.refused = v.status == http.StatusTooManyRequests
		return
	}
	r := signal.Dialect{}.Parse(v.status, v.reply, []byte(v.content), v.at)
	v.refused, v.wait = r.Verdict.Refusal(), cmp.Or(r.Wait, r.RetryAfter)
	if len(r.Limits) > 0 {
		// A reset is at most a window away, and sooner or later a whole one.
		shortest := signal.Horizon
		for _, l := range r.Limits {
			shortest = min(shortest, cmp.Or(l.Period, max(l.Reset, 0)))
		}
		v.host.window = max(v.host.window, shortest)
	}
}
