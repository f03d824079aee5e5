package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/ration/ration/internal/identity"
)

// Revalidation is how an API treats conditional requests, where that goes
// beyond HTTP's rules. The zero value suits most APIs.
type Revalidation struct {
	// Free says that a 304 costs no quota if the request has a credential. Such
	// callers' replies, if they have a validator, get no floor unless MinTTL is
	// set: asking is cheaper than being out of date.
	Free bool `yaml:"free"`
	// PollHeader names a reply header that holds a least lifetime in seconds,
	// such as X-Poll-Interval.
	PollHeader string `yaml:"poll_header"`
	// ETagHeaders says that an ETag is the hex SHA-256 of the values of these
	// request headers, each followed by a colon, and the body. When they have
	// changed within one partition, as a token does, it is worked out anew.
	ETagHeaders []string `yaml:"etag_headers"`
	// PageParam and PageSizes are for an API whose 304s have no Link. A JSON
	// list with no next page is then fetched whole if it is full, as a page may
	// have been added after it. It is full if it is as long as the query
	// parameter PageParam asks, or as one of PageSizes: the API's default and
	// greatest sizes.
	PageParam string `yaml:"page_param"`
	PageSizes []int  `yaml:"page_sizes"`
}

// Validate reports the first wrong setting.
func (r *Revalidation) Validate() error {
	malformed := func(name string) bool { return !httpguts.ValidHeaderFieldName(name) }
	switch {
	case r.PollHeader != "" && malformed(r.PollHeader):
		return errors.New("poll_header must be one header's name, such as X-Poll-Interval")
	case slices.ContainsFunc(r.ETagHeaders, malformed):
		return errors.New("etag_headers must be a list of headers' names")
	case slices.ContainsFunc(r.PageSizes, func(n int) bool { return n < 1 }):
		return errors.New("page_sizes must be positive")
	}
	return nil
}

func (r *Revalidation) paged() bool { return r.PageParam != "" || len(r.PageSizes) > 0 }

func (r *Revalidation) readsBodies() bool { return r.paged() || len(r.ETagHeaders) > 0 }

// adjust changes the validators in req, which is about to ask whether e is
// still good.
func (r *Revalidation) adjust(req *http.Request, e *entry) {
	switch {
	case r.paged() && r.mayHidePages(req, e):
		req.Header.Del("If-None-Match")
		req.Header.Del("If-Modified-Since")
	case len(r.ETagHeaders) > 0 && e.TaggedFor != r.taggedFor(req) && len(e.Header["Etag"]) > 0:
		sum := sha256.New()
		sum.Write([]byte(r.salt(req)))
		sum.Write(e.body)
		req.Header.Set("If-None-Match", fmt.Sprintf(`"%x"`, sum.Sum(nil)))
	}
}

// salt is what the API hashes before the body. It holds credentials.
func (r *Revalidation) salt(req *http.Request) string {
	var b strings.Builder
	for _, name := range r.ETagHeaders {
		for _, value := range req.Header.Values(name) {
			b.WriteString(value + ":")
		}
	}
	return b.String()
}

func (r *Revalidation) taggedFor(req *http.Request) string {
	if len(r.ETagHeaders) == 0 {
		return ""
	}
	return identity.Hash(r.salt(req))
}

// mayHidePages reports whether e is a full last page, which stays the same when
// the list grows.
func (r *Revalidation) mayHidePages(req *http.Request, e *entry) bool {
	if strings.Contains(identity.Joined(e.Header, "Link"), `rel="next"`) {
		return false
	}
	items := int(gjson.GetBytes(e.body, "#").Int()) // 0 for anything but a list
	return items > 0 && (slices.Contains(r.PageSizes, items) || req.URL.Query().Get(r.PageParam) == strconv.Itoa(items))
}
