package cache

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ration/ration/conditional"
	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/identity"
	"github.com/ration/ration/internal/reply"
)

// fetch is the work of a flight, for the read that began it. It runs in the
// flight's goroutine and may outlive that read, so it uses only the flight's
// copy of the request. share runs later, when nothing changes any more.
type fetch struct {
	*read
	have                     *entry
	position, sharedPosition uint64 // of the invalidations, when the read began

	release  func() // ends the lease
	next     *entry // the entry to store once it has its body
	vary     []string
	variant  string
	sharable bool
	personal bool
}

// passesValidators reports whether a caller's own validators go to the API.
// Usually they do not, so that we get a body to store and answer them from it.
func (f *fetch) passesValidators() bool {
	return f.ask.noStore || f.have == nil && (f.t.standard || f.rule.Revalidation.Free)
}

func (f *fetch) fetch(req *http.Request) (*http.Response, error) {
	work := call.From(req.Context())
	if resp, err := f.lookAgain(req, work); resp != nil || err != nil {
		return resp, err
	}
	sent, asked := f.prepare(req)
	began := clock(&work.Options)
	// A clone, so that a change made in place further down shows.
	resp, err := f.t.base.RoundTrip(sent.Clone(req.Context()))
	if err != nil {
		return nil, err
	}
	signed := ""
	if !work.Partitioned {
		signed = f.who.AddedBelow(sent, resp)
	}
	if asked && resp.StatusCode == http.StatusNotModified {
		if resp.Body != nil {
			_, _ = io.CopyN(io.Discard, resp.Body, 4<<10)
			_ = resp.Body.Close()
		}
		resp = reply.New(req, f.have.Status, conditional.Merge(f.have.Header, resp.Header), f.have.body)
		if tag := sent.Header.Get("If-None-Match"); tag != "" {
			resp.Header.Set("Etag", tag) // it may have been worked out anew
		}
		f.personal = f.have.Personal
		work.Note(func(r *call.Report) { r.Revalidated = true })
	}
	unstored := f.consider(req, resp, work, began)
	if signed != "" {
		f.t.advice.signedBelow(req, signed)
		f.next, f.sharable, unstored = nil, false, "credential-added-below"
	}
	if f.next == nil {
		work.Note(func(r *call.Report) { r.Unstored = unstored })
		if f.have != nil && !failed(resp, work) && resp.StatusCode != http.StatusPartialContent &&
			resp.StatusCode != http.StatusRequestedRangeNotSatisfiable && resp.StatusCode != http.StatusNotModified {
			f.forget(req.Context(), f.have)
		}
	}
	return resp, nil
}

// replay is a flight that takes no time, and so needs no goroutine.
func (f *fetch) replay() (*http.Response, error) {
	f.position = f.call.Replay.Position
	resp, err := f.fetch(f.req)
	if err == nil {
		body, _ := reply.Content(resp.Body)
		f.keep(resp, body)
	}
	return resp, err
}

// lookAgain returns a reply that has been stored since the read looked: by the
// flight that ended just before this one began, or by another process.
func (f *fetch) lookAgain(req *http.Request, work *call.Call) (*http.Response, error) {
	if f.ask.noStore {
		return nil, nil
	}
	e := f.t.recallAgain(&f.key, req, work.Stranger)
	if !f.judge(e).fresh && f.t.store != nil && !f.ask.noCache && f.rule.TTL >= 0 {
		release, err := f.t.store.Lease(req.Context(), f.key)
		if err != nil && req.Context().Err() != nil {
			return nil, err
		} else if err == nil {
			f.release = release
		}
		e = f.load(req, e)
	}
	if e == nil {
		return nil, nil
	}
	v := f.judge(e)
	if !v.fresh {
		if f.have != nil || !f.passesValidators() {
			f.have = e
		}
		return nil, nil
	}
	f.vary, f.variant, f.sharable, f.personal = e.Vary, e.Variant, true, e.Personal
	work.Note(func(r *call.Report) { r.Outcome = call.Hit })
	return e.answer(req, v, ""), nil
}

// prepare returns the request to send, and whether it asks about f.have.
func (f *fetch) prepare(req *http.Request) (sent *http.Request, asked bool) {
	if sent = req; f.body != nil {
		sent = req.WithContext(req.Context())
		setBody(sent, f.body)
	}
	e := f.have
	canAsk := e != nil && e.validators && e.Status == http.StatusOK && req.Method != http.MethodPost && len(req.Header["Range"]) == 0
	readsBodies := f.rule.Cacheable != nil || f.rule.Revalidation.readsBodies()
	if !canAsk && !readsBodies && f.plain {
		return sent, false
	}
	h := req.Header.Clone()
	if h == nil {
		h = http.Header{}
	}
	if sent == req {
		sent = req.WithContext(req.Context())
	}
	sent.Header = h
	if readsBodies {
		h.Del("Accept-Encoding") // net/http then asks for gzip itself, and decodes it
	}
	if !canAsk {
		if !f.passesValidators() && req.Method != http.MethodPost {
			conditional.Ask(h, nil)
		}
		return sent, false
	}
	conditional.Ask(h, e.Header)
	if f.t.void(e) {
		// It counts in seconds, and the write may lie within the same one.
		h.Del("If-Modified-Since")
	}
	f.rule.Revalidation.adjust(sent, e)
	asked = len(h["If-None-Match"])+len(h["If-Modified-Since"]) > 0
	if asked && f.ask.noCache {
		// This too makes caches on the way revalidate, and unlike no-cache it
		// does not make Express ignore the validators.
		h.Del("Pragma")
		h.Set("Cache-Control", "max-age=0")
	}
	return sent, asked
}

// consider decides from its headers who may share a reply and whether it is
// stored. It returns the reason if it is not.
func (f *fetch) consider(req *http.Request, resp *http.Response, work *call.Call, began time.Time) (unstored string) {
	t, h := f.t, resp.Header
	d := parseReply(h)
	f.vary = t.varies(h, f.rule, &f.who)
	f.variant = variant(f.vary, req)
	f.personal = f.personal || d.private || len(h["Set-Cookie"]) > 0
	anyVariant := slices.Contains(f.vary, "*")
	f.sharable = !t.standard && !anyVariant

	switch {
	case f.ask.noStore:
		return "request-no-store"
	case !t.storesStatus(resp, work, &d):
		return "status"
	case d.noStore && (!f.rule.IgnoreNoStore || f.rule.TTL <= 0) && (!t.standard || !d.mustUnderstand):
		return "no-store"
	case anyVariant:
		return "vary"
	case f.personal && !f.mayBePersonal(work.Stranger):
		return "private"
	case t.standard && !d.public && !d.mustRevalidate && d.sMaxAge == absent && f.authorized(req):
		return "credential"
	case reply.IsStream(resp):
		return "stream"
	case resp.ContentLength > t.maxBody && req.Method != http.MethodHead:
		return "too-large"
	}
	r := record{
		Status: resp.StatusCode, Began: began, Received: clock(&work.Options), Window: work.Report().Window,
		Vary: f.vary, Variant: f.variant, Position: f.sharedPosition, Identified: f.identified(), Personal: f.personal,
	}
	r.Age = t.initialAge(h, began, r.Received)
	r.TaggedFor = f.rule.Revalidation.taggedFor(req)
	r.Header, r.Metered = storedHeader(h)
	e := t.newEntry(r, nil, f.scopes, f.position)
	if t.standard && t.stated(e, f.rule) == absent && (work.Inline || len(req.Header["Cookie"]) > 0) && f.rule.TTL <= 0 {
		return "no-lifetime" // a guess could give one user's page to the next
	}
	if t.keepFor(e, f.rule) <= 0 {
		return "no-lifetime"
	}
	f.sharable = f.sharable || t.freshFor(e, f.rule) > 0
	if t.void(e) {
		return "invalidated"
	}
	f.next = e
	return ""
}

// storesStatus reports whether a reply with this status can be stored at all.
func (t *Transport) storesStatus(resp *http.Response, work *call.Call, d *replyDirectives) bool {
	switch s := resp.StatusCode; {
	case s < 200 || s == http.StatusPartialContent || s == http.StatusNotModified || s == http.StatusTooManyRequests:
		return false
	case t.standard:
		return !d.mustUnderstand || http.StatusText(s) != ""
	default:
		return !failed(resp, work) && s != http.StatusUnauthorized && s != http.StatusRequestedRangeNotSatisfiable
	}
}

// identified reports whether the key holds an identity.
func (f *fetch) identified() bool {
	return f.call.Partitioned || f.call.Identity != "" && !f.t.standard && !f.rule.Public
}

// mayBePersonal reports whether a private or cookie-setting reply may be used
// again for a caller with this key. A client's callers are all one program.
func (f *fetch) mayBePersonal(stranger bool) bool {
	return !f.t.standard && (f.identified() || !stranger && !f.rule.Public)
}

// authorized reports whether req has Authorization, or its like by another name.
func (f *fetch) authorized(req *http.Request) bool {
	return slices.ContainsFunc(f.who.Credentials(req), func(c string) bool {
		return !strings.HasPrefix(c, "Cookie=") && !strings.HasPrefix(c, "?")
	})
}

func (f *fetch) share(_ *http.Response, waiter *http.Request) bool {
	return f.sharable && variant(f.vary, waiter) == f.variant &&
		(!f.personal || f.mayBePersonal(call.OptionsFrom(waiter.Context()).Stranger))
}

func (f *fetch) keep(resp *http.Response, body []byte) {
	e, ctx := f.next, resp.Request.Context()
	if e == nil {
		return
	}
	if f.rule.Cacheable != nil && successful(e.Status) && resp.Request.Method != http.MethodHead &&
		(identity.Joined(e.Header, "Content-Encoding") != "" || !f.rule.Cacheable(body)) {
		call.From(ctx).Note(func(r *call.Report) { r.Unstored = "errors" })
		return
	}
	if !f.t.void(e) {
		e.body = body
		f.save(ctx, e)
	}
}

func (f *fetch) done() {
	if f.release != nil {
		f.release()
	}
}
