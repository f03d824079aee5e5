package middleware_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ration/ration/middleware"
)

// voided records invalidations.
type voided struct {
	mu   sync.Mutex
	urls []string
	err  error
}

func (v *voided) Invalidate(ctx context.Context, url string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.urls = append(v.urls, url)
	return errors.Join(v.err, ctx.Err())
}

func (v *voided) InvalidatePrefix(ctx context.Context, url string) error {
	return v.Invalidate(ctx, url+"*")
}

type delivery struct {
	scheme       middleware.WebhookScheme
	secret, body string
	sent         int64 // 0 where no time is signed
	header       map[string]string
}

// The GitHub, Standard Webhooks and Slack deliveries are the providers' own
// published examples.
var deliveries = []delivery{
	{middleware.GitHub, "It's a Secret to Everybody", "Hello, World!", 0, map[string]string{
		"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
	}},
	{middleware.StandardWebhooks, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`, 1614265330, map[string]string{
		"Webhook-Id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "Webhook-Timestamp": "1614265330",
		"Webhook-Signature": "v1a,AAAA v1,VnKUjZsLuN5iZWjn5EntcBVCF9kMN43LglzCE1/GSeY= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
	}},
	{middleware.Slack, "8f742231b10e8888abcd99yyyzzz85a5", "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c", 1531420618, map[string]string{
		"X-Slack-Request-Timestamp": "1531420618",
		"X-Slack-Signature":         "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
	}},
	{middleware.Stripe, "whsec_test", `{"id":"evt_1"}`, 1700000000, map[string]string{
		"Stripe-Signature": "t=1700000000,v0=00,v1=" + strings.Repeat("0", 64) + ",v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925",
	}},
	{middleware.Shopify, "hush", `{"id":1}`, 0, map[string]string{"X-Shopify-Hmac-Sha256": "VnKUjZsLuN5iZWjn5EntcBVCF9kMN43LglzCE1/GSeY="}},
	{middleware.Shopify, "hush", `{"id":1}`, 0, map[string]string{"Shopify-Hmac-Sha256": "VnKUjZsLuN5iZWjn5EntcBVCF9kMN43LglzCE1/GSeY="}},
}

func hexMAC(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func fromGitHub(body string) delivery {
	return delivery{middleware.GitHub, "s3cret", body, 0, map[string]string{
		"X-Hub-Signature-256": "sha256=" + hexMAC("s3cret", body), "X-GitHub-Event": "issues",
	}}
}

func (d delivery) request() *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/hook", strings.NewReader(d.body))
	for name, value := range d.header {
		r.Header.Set(name, value)
	}
	return r
}

func (d delivery) config(cache middleware.Invalidator) middleware.WebhookConfig {
	return middleware.WebhookConfig{
		Scheme: d.scheme, Secrets: []string{d.secret}, Cache: cache, Logger: slog.New(slog.DiscardHandler),
		Changes: func(middleware.Event) (middleware.Changes, error) {
			return middleware.Changes{URLs: []string{"/a"}, Prefixes: []string{"/b"}}, nil
		},
	}
}

func newHook(tb testing.TB, config middleware.WebhookConfig, next http.Handler) http.Handler {
	tb.Helper()
	hook, err := middleware.NewWebhook(config)
	if err != nil {
		tb.Fatal(err)
	}
	return hook.Handler(next)
}

func record(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// wantDelivery checks the status, and that only a 200 invalidates.
func wantDelivery(t *testing.T, what string, d delivery, status int, secrets ...string) {
	t.Helper()
	var cache voided
	config := d.config(&cache)
	if secrets != nil {
		config.Secrets = secrets
	}
	w := record(newHook(t, config, nil), d.request())
	if w.Code != status || slices.Equal(cache.urls, []string{"/a", "/b*"}) != (status == http.StatusOK) {
		t.Errorf("%s: status %d, want %d; invalidated %q; %s", what, w.Code, status, cache.urls, w.Body)
	}
}

func TestWebhookSignatures(t *testing.T) {
	for _, d := range deliveries {
		t.Run(string(d.scheme), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Unix(d.sent, 0)))
				wantDelivery(t, "genuine", d, 200)
				wantDelivery(t, "while rotating", d, 200, "whsec_AAAA", d.secret)
				wantDelivery(t, "another secret", d, 401, "whsec_AAAA")
				changed := d
				changed.body += "\n"
				wantDelivery(t, "changed body", changed, 401)
				for name := range d.header {
					changed = d
					changed.header = maps.Clone(d.header)
					delete(changed.header, name)
					wantDelivery(t, "without "+name, changed, 401)
				}
			})
		})
	}
}

func TestWebhookTimestamps(t *testing.T) {
	for _, d := range deliveries {
		t.Run(string(d.scheme), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for _, age := range []int64{-301, -300, 300, 301} {
					time.Sleep(time.Until(time.Unix(d.sent+age, 0)))
					status := 200
					if d.sent != 0 && (age > 300 || age < -300 && d.scheme != middleware.Stripe) {
						status = 401
					}
					wantDelivery(t, (time.Duration(age) * time.Second).String(), d, status)
				}
			})
		})
	}
}

func TestWebhookSizeCap(t *testing.T) {
	for size, want := range map[int]int{2 << 20: 200, 2<<20 + 1: 413} {
		d := fromGitHub(strings.Repeat("x", size))
		config := d.config(&voided{})
		config.MaxBody = 2 << 20
		for _, length := range []int64{int64(size), -1} {
			r := d.request()
			r.ContentLength = length
			if got := record(newHook(t, config, nil), r).Code; got != want {
				t.Errorf("%d bytes, declared %d: status %d, want %d", size, length, got, want)
			}
		}
	}
}

func TestWebhookHoldsFewLargeBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := fromGitHub(strings.Repeat("x", 2<<20))
		h := newHook(t, large.config(&voided{}), nil)
		stalled, end := io.Pipe()
		for range 4 {
			r := large.request()
			r.Body = io.NopCloser(io.MultiReader(r.Body, stalled))
			go record(h, r)
		}
		synctest.Wait()
		got := []int{record(h, large.request()).Code, record(h, fromGitHub("{}").request()).Code}
		_ = end.Close()
		synctest.Wait()
		if got = append(got, record(h, large.request()).Code); !slices.Equal(got, []int{503, 200, 200}) {
			t.Errorf("a fifth large body, a small one, a large one later: %v", got)
		}
	})
}

func TestWebhookPassesTheEventOn(t *testing.T) {
	const payload = `{"title":"a&b"}`
	d := fromGitHub("payload=" + url.QueryEscape(payload))
	var cache voided
	config := d.config(&cache)
	config.Changes = func(e middleware.Event) (middleware.Changes, error) {
		return middleware.Changes{URLs: []string{e.Type, string(e.Payload)}}, nil
	}
	w := record(newHook(t, config, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Equal(cache.urls, []string{"issues", payload}) {
			t.Errorf("invalidated before next: %q", cache.urls)
		}
		_, _ = io.Copy(w, r.Body)
	})), d.request())
	if w.Body.String() != d.body {
		t.Errorf("next read %q", w.Body)
	}
}

func TestWebhookAnswersSlackChallenge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const body, now = `{"type":"url_verification","challenge":"<b>"}`, "946684800"
		d := delivery{middleware.Slack, "k", body, 0, map[string]string{
			"X-Slack-Request-Timestamp": now, "X-Slack-Signature": "v0=" + hexMAC("k", "v0:"+now+":"+body),
		}}
		w := record(newHook(t, d.config(&voided{}), nil), d.request())
		if w.Body.String() != "<b>" || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain") {
			t.Errorf("got %v %q", w.Header(), w.Body)
		}
	})
}

func TestWebhookFailures(t *testing.T) {
	d := fromGitHub("{}")
	var log bytes.Buffer
	cache := voided{err: errors.New("store is down")}
	config := d.config(&cache)
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	w := record(newHook(t, config, nil), d.request())
	if w.Code != 503 || len(cache.urls) != 2 || strings.Contains(w.Body.String(), "down") || !strings.Contains(log.String(), "down") {
		t.Errorf("a failing store: %d %s, tried %q, logged %s", w.Code, w.Body, cache.urls, &log)
	}

	h := newHook(t, d.config(&voided{}), nil)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if w = record(h, d.request().WithContext(gone)); w.Code != 200 {
		t.Errorf("the sender left: %d %s", w.Code, w.Body)
	}
	if w = record(h, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code != 405 || w.Header().Get("Allow") != "POST" {
		t.Errorf("GET: %d %v", w.Code, w.Header())
	}
}

func TestNewWebhookNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(*middleware.WebhookConfig){
		"scheme must be": func(c *middleware.WebhookConfig) { c.Scheme = "gitlab" },
		"Secrets":        func(c *middleware.WebhookConfig) { c.Secrets = nil },
		"secret 2":       func(c *middleware.WebhookConfig) { c.Secrets = []string{"s3cret", ""} },
		"base64":         func(c *middleware.WebhookConfig) { c.Scheme, c.Secrets = "standard", []string{"s3cret!"} },
		"anyone":         func(c *middleware.WebhookConfig) { c.Scheme, c.Secrets = "standard", []string{"whsec_"} },
		"Cache":          func(c *middleware.WebhookConfig) { c.Cache = nil },
		"Changes":        func(c *middleware.WebhookConfig) { c.Changes = nil },
		"MaxBody":        func(c *middleware.WebhookConfig) { c.MaxBody = -1 },
	} {
		config := fromGitHub("").config(&voided{})
		spoil(&config)
		if _, err := middleware.NewWebhook(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("want an error about %q, got %v", want, err)
		}
	}
}

func FuzzWebhookHeaders(f *testing.F) {
	for i, d := range deliveries {
		for _, value := range d.header {
			f.Add(uint8(i), value, "99999999999", d.body)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, signature, stamp, body string) {
		d := deliveries[int(which)%len(deliveries)]
		d.body, d.header = body, maps.Clone(d.header)
		for name := range d.header {
			if d.header[name] = signature; strings.HasSuffix(name, "Timestamp") {
				d.header[name] = stamp
			}
		}
		wantDelivery(t, "signed by nobody", d, 401, "whsec_AAAA")
	})
}
