package cache

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"

	"github.com/ration/ration/internal/identity"
)

// key hashes all that must be equal for two requests to share a reply, short of
// Vary. It does not allocate for a request of ordinary size. plain is [isPlain].
func (t *Transport) key(req *http.Request, r *Rule, who *identity.Asker, body []byte) (key Key, plain bool) {
	var room [1024]byte
	b := identity.AppendTarget(room[:1], req)
	switch {
	case t.standard:
		b[0], plain = 's', isPlain(req.Header)
		b = identity.AppendField(b, who.Partition)
	case r.Public:
		b[0], plain = 'p', isPlain(req.Header)
		b = identity.AppendField(b, who.Partition)
	default:
		b[0] = 'a'
		b, plain = who.AppendVariant(b, req)
	}
	if key = sha256.Sum256(b); len(body) > 0 {
		key = extend(key, "body", string(body))
	}
	return key, plain
}

// extend derives one key from another.
func extend(key Key, kind, value string) Key {
	return sha256.Sum256(identity.AppendField(identity.AppendField(key[:], kind), value))
}

// varies lists the headers that choose among replies with one key.
func (t *Transport) varies(h http.Header, r *Rule, who *identity.Asker) []string {
	names := identity.Varies(h)
	keyed := !t.standard && !r.Public
	if r.Public && h.Get("Content-Encoding") != "" && !slices.Contains(names, "Accept-Encoding") {
		names = append(names, "Accept-Encoding") // or a caller gets bytes that it cannot read
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return name != "*" && (who.Replaces(name) || keyed && who.Counts(name))
	})
}

// variant hashes the values that req has for the named headers.
func variant(names []string, req *http.Request) string {
	if len(names) == 0 {
		return ""
	}
	var b []byte
	for _, name := range names {
		value := identity.Joined(req.Header, name)
		if _, present := req.Header[name]; present || value != "" {
			b = identity.AppendField(identity.AppendField(b, name), normalize(name, value))
		}
	}
	return identity.Hash(string(b))
}

// normalize gives equivalent values of a header one spelling (RFC 9111, section
// 4.1). Only where we know the syntax can we tell what is equivalent.
func normalize(name, value string) string {
	if name != "Accept-Language" && name != "Accept-Encoding" && name != "Accept-Charset" {
		return value
	}
	return strings.Join(strings.Fields(strings.ToLower(value)), "")
}
