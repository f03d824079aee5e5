package middleware_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/ration/ration/middleware"
)

func ranges(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// countsAs reports whether a request spends the quota of a direct peer.
func countsAs(tb testing.TB, forwardedHeader, peer string, header ...string) bool {
	logger, _ := newLog()
	h := newLimit(tb, middleware.LimitConfig{
		Limits: limits("1/h"), TrustedProxies: ranges("10.0.0.0/8", "127.0.0.1/32"), ForwardedHeader: forwardedHeader, Logger: logger,
	}).Handler(hello)
	return passes(h, 1, "GET /", header...) == 1 && passes(h, 1, "GET /", "Peer: "+peer) == 0
}

func TestLimitFindsTheAddress(t *testing.T) {
	const proxy, xff = "Peer: 10.0.0.1:1", "X-Forwarded-For: "
	for name, c := range map[string]struct {
		configured, peer string
		header           []string
	}{
		"another port":         {"", "192.0.2.7:2", []string{"Peer: 192.0.2.7:1"}},
		"the same /64":         {"", "[2001:db8::2]:1", []string{"Peer: [2001:db8::ffff:1:2:3%eth0]:1"}},
		"mapped IPv4":          {"", "192.0.2.7:1", []string{"Peer: [::ffff:192.0.2.7]:1"}},
		"an untrusted peer":    {"", "192.0.2.7:1", []string{"Peer: 192.0.2.7:1", xff + "198.51.100.1"}},
		"a trusted proxy":      {"", "192.0.2.7:1", []string{proxy, xff + "192.0.2.7"}},
		"the caller's claims":  {"", "192.0.2.7:1", []string{proxy, xff + "198.51.100.1, 10.9.9.9,192.0.2.7"}},
		"two lines, two hops":  {"", "192.0.2.7:1", []string{proxy, xff + "198.51.100.1", xff + "192.0.2.7:443, 10.0.0.2"}},
		"bare IPv6":            {"", "[2001:db8::2]:1", []string{proxy, xff + "2001:db8::1"}},
		"an unreadable entry":  {"", "10.0.0.1:1", []string{proxy, xff + "192.0.2.7, unknown"}},
		"too many hops":        {"", "10.0.0.2:1", []string{proxy, xff + "192.0.2.7" + strings.Repeat(",10.0.0.2", 40)}},
		"a Unix socket":        {"", "192.0.2.7:1", []string{"Peer: @", xff + "192.0.2.7"}},
		"Forwarded":            {"forwarded", "[2001:db8::2]:1", []string{proxy, `Forwarded: for=198.51.100.1, proto=https;For="[2001:db8::1]:4711"`}},
		"only the one header":  {"X-Real-IP", "192.0.2.7:1", []string{proxy, "X-Real-IP: 192.0.2.7", xff + "198.51.100.1"}},
		"no fallback to other": {"X-Real-IP", "10.0.0.1:1", []string{proxy, xff + "198.51.100.1"}},
	} {
		want(t, name, countsAs(t, c.configured, c.peer, c.header...), true)
	}
	want(t, "the next /64", countsAs(t, "", "[2001:db8:0:1::1]:1", "Peer: [2001:db8::1]:1"), false)
	want(t, "the next IPv4 address", countsAs(t, "", "192.0.2.8:1", "Peer: 192.0.2.7:1"), false)
}

// Nothing that a caller puts before its proxy's entry changes who it is.
func FuzzForwardingHeaders(f *testing.F) {
	for _, seed := range []string{"", "198.51.100.1", `for="[::1`, `for="x, for=10.0.0.2;by=`, ",,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, claim string) {
		want(t, "X-Forwarded-For", countsAs(t, "", "192.0.2.7:1", "Peer: 10.0.0.1:1", "X-Forwarded-For: "+claim+", 192.0.2.7"), true)
		want(t, "Forwarded", countsAs(t, "Forwarded", "192.0.2.7:1", "Peer: 10.0.0.1:1", "Forwarded: "+claim+", for=192.0.2.7"), true)
		countsAs(t, "Forwarded", "192.0.2.7:1", "Peer: 10.0.0.1:1", "Forwarded: "+claim) // must not panic
	})
}

func TestLimitWarnsOnceOfAnUnlistedProxy(t *testing.T) {
	logger, log := newLog()
	h := newLimit(t, middleware.LimitConfig{Limits: limits("1/h"), Logger: logger}).Handler(hello)
	passes(h, 5, "GET /", "Peer: 192.0.2.7:1", "X-Forwarded-For: 198.51.100.1")
	want(t, "log for a public peer", log.String(), "")
	passes(h, 5, "GET /", "Peer: 10.0.0.1:1", "X-Forwarded-For: 198.51.100.1")
	want(t, "warnings", strings.Count(log.String(), "TrustedProxies"), 1)
}

func TestBypassBySecret(t *testing.T) {
	secrets := map[string]string{"march": "old-secret", "unset": ""}
	config := tiered()
	logger, log := newLog()
	config.Logger, config.Bypass.Secrets = logger, func() map[string]string { return secrets }
	h := newLimit(t, config).Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		wantHeaders(t, r.Header, "X-RateLimit-Bypass: ")
	}))
	const key, line = "X-API-Key: free-hunter2", "GET /a?token=hunter3"
	want(t, "with the secret", passes(h, 9, line, key, "X-RateLimit-Bypass: old-secret"), 9)
	want(t, "with a wrong one", passes(h, 2, line, key, "X-RateLimit-Bypass: old-secreT"), 2)
	wantHeaders(t, ask(h, line, key, "X-RateLimit-Bypass: old-secret").Header(), "X-RateLimit-Remaining: 3")
	want(t, "with an empty one", passes(h, 9, line, key, "X-RateLimit-Bypass: "), 3)
	secrets = map[string]string{"april": "new-secret"}
	want(t, "withdrawn", passes(h, 1, line, key, "X-RateLimit-Bypass: old-secret"), 0)
	want(t, "new", passes(h, 1, line, key, "X-RateLimit-Bypass: new-secret"), 1)
	for text, n := range map[string]int{
		"name=march": 10, "name=april": 1, "bypass refused": 12, "address=192.0.2.1 method=GET path=/a key_hash=": 23, "-secre": 0, "hunter": 0,
	} {
		want(t, "log lines with "+text, strings.Count(log.String(), text), n)
	}
}

func TestBypassByRange(t *testing.T) {
	logger, log := newLog()
	h := newLimit(t, middleware.LimitConfig{
		Limits: limits("1/h"), TrustedProxies: ranges("10.0.0.1/32"), Bypass: middleware.Bypass{Ranges: ranges("10.0.0.0/8")}, Logger: logger,
	}).Handler(hello)
	for name, c := range map[string]struct {
		passed int
		header []string
	}{
		"from the range":               {3, []string{"Peer: 10.1.1.1:1"}},
		"from it through the proxy":    {3, []string{"Peer: 10.0.0.1:1", "X-Forwarded-For: 10.1.1.1"}},
		"claiming it":                  {1, []string{"Peer: 192.0.2.7:1", "X-Forwarded-For: 10.1.1.1"}},
		"claiming it to the proxy":     {1, []string{"Peer: 10.0.0.1:1", "X-Forwarded-For: 10.1.1.1, 192.0.2.8"}},
		"from a proxy that names none": {1, []string{"Peer: 10.0.0.1:1"}},
		"through an unlisted proxy":    {1, []string{"Peer: 10.0.0.2:1", "X-Forwarded-For: 192.0.2.9"}},
	} {
		want(t, name, passes(h, 3, "GET /", c.header...), c.passed)
	}
	want(t, "uses logged", strings.Count(log.String(), "by=range"), 6)
}
