// Package conditional handles HTTP validators (RFC 9110, section 13), by which
// an unchanged resource costs a 304 and no body.
//
// A client uses [Ask] and [Merge]; a server or a cache uses [ETag],
// [NotModified] and [Header].
package conditional

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// Ask puts the validators of a stored reply in a request's headers, in place
// of any that it had. It reports whether there were any.
func Ask(request, stored http.Header) bool {
	request.Del("If-None-Match")
	request.Del("If-Modified-Since")
	tag, modified := stored.Get("Etag"), stored.Get("Last-Modified")
	if tag != "" {
		request.Set("If-None-Match", tag)
	}
	if modified != "" {
		request.Set("If-Modified-Since", modified)
	}
	return tag != "" || modified != ""
}

// Merge returns the headers of a stored reply as a 304 has updated them. It
// changes neither argument.
func Merge(stored, notModified http.Header) http.Header {
	merged := stored.Clone()
	if merged == nil {
		merged = http.Header{}
	}
	// They dated the earlier exchange.
	merged.Del("Age")
	merged.Del("Date")
	for name, values := range notModified {
		switch name {
		case "Content-Length", "Content-Encoding", "Content-Range", "Transfer-Encoding", "Content-Md5", "Content-Digest":
			// These describe the stored bytes, which have not changed.
		case "Etag":
			// So does this. Some servers tag a 304 as if it were not compressed.
			if len(merged[name]) == 0 {
				merged[name] = slices.Clone(values)
			}
		default:
			merged[name] = slices.Clone(values)
		}
	}
	return merged
}

// NotModified reports whether the validators of a GET or HEAD request show
// that its sender already has the reply with these headers.
func NotModified(request, reply http.Header) bool {
	if lines := request["If-None-Match"]; len(lines) > 0 {
		return slices.ContainsFunc(lines, func(list string) bool { return matches(list, reply.Get("Etag")) })
	}
	lines := request["If-Modified-Since"]
	if len(lines) != 1 {
		return false
	}
	since, err := http.ParseTime(lines[0])
	if err != nil {
		return false
	}
	modified, err := http.ParseTime(reply.Get("Last-Modified"))
	return err == nil && !modified.After(since)
}

// matches compares tag, weakly, with each in a list. A tag may hold commas.
func matches(list, tag string) bool {
	tag = strings.TrimPrefix(tag, "W/")
	for {
		list = strings.TrimPrefix(strings.TrimLeft(list, " \t,"), "W/")
		if list == "" {
			return false
		}
		end := strings.IndexByte(list, ',')
		if list[0] == '"' {
			if end = strings.IndexByte(list[1:], '"'); end >= 0 {
				end += 2
			}
		}
		if end < 0 {
			end = len(list)
		}
		if one := strings.TrimSpace(list[:end]); one == "*" || one == tag && tag != "" {
			return true
		}
		list = list[end:]
	}
}

// Header returns the headers of the 304 that stands for a reply: all but those
// that describe its body.
func Header(reply http.Header) http.Header {
	h := reply.Clone()
	for _, name := range [...]string{"Content-Length", "Content-Type", "Content-Encoding", "Content-Language"} {
		h.Del(name)
	}
	return h
}

// ETag returns a strong entity tag, with its quotes, for a body.
func ETag(body []byte) string {
	sum := sha256.Sum256(body)
	return `"` + base64.RawURLEncoding.EncodeToString(sum[:16]) + `"`
}
