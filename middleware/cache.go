package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ration/ration/cache"
	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/identity"
)

const (
	defaultMaxBytes = 64 << 20
	// ownHost stands for the server in the URLs that package cache sees, so that
	// an invalidation reaches a path under all of the server's names. The key
	// still holds the request's Host.
	ownHost = "handler.invalid"
)

// CacheConfig configures a [Cache].
//
// The Cache cannot see how a handler tells its users apart, so say who may share
// a reply, with Public or Partition. With neither it is a shared cache by RFC
// 9111: it keeps only replies that state a lifetime, and requests with
// credentials, cookies or a client certificate pass by.
type CacheConfig struct {
	// Public says that a reply depends only on the host, the URL and the headers
	// that it names in Vary, so all callers may have the same one.
	Public bool
	// Partition names who asks. Callers with one name are given each other's
	// replies. Those whose name is "" pass by, or share replies if Public is set.
	Partition func(*http.Request) string

	// MinTTL is how long a successful read stays fresh at least, unless the
	// handler says no-store, no-cache, max-age=0 or must-revalidate. The default
	// is a minute, and cache.Off leaves it to the handler's Cache-Control. It
	// needs Public or Partition.
	MinTTL time.Duration
	// MaxStale is how long after it expired a reply may stand in while the
	// handler answers 5xx, 408 or 429. The default is ten minutes, and cache.Off
	// is never. It needs Public or Partition.
	MaxStale time.Duration

	// Store, if set, shares replies and invalidations between servers. Close it
	// after the Cache.
	Store cache.Store
	// MaxBytes bounds the memory for replies. The default is 64 MiB.
	MaxBytes int64
	// MaxBody is the size of the largest reply that is shared or stored; a larger
	// one passes through. The default is 8 MiB, or an eighth of MaxBytes if that
	// is less.
	MaxBody int64
	// Logger gets warnings. The default is slog.Default().
	Logger *slog.Logger
}

// A Cache runs a handler once for identical reads that come together, reuses
// the reply while it is fresh, gives it an ETag, and answers 304. A write
// invalidates its path and, with Public or Partition, the parent. Every reply
// says in Cache-Status (RFC 9211) how it was served.
//
// A handler runs on its request's goroutine and context, and never outlives the
// request. If its caller leaves, one of those who wait takes over. A reply that
// is flushed, hijacked or too large goes straight to its own caller. Headers
// that outer middleware has set stay as they are, and are not stored.
//
// Replies are told apart by host and URL, not by handler: handlers that serve
// different things at one URL, as on two ports, need a Cache each. It is safe
// for concurrent use.
type Cache struct {
	transport *cache.Transport
	rule      cache.Rule
	public    bool
	partition func(*http.Request) string
	maxBody   int64
	budget    *semaphore.Weighted // of all recorders
}

// NewCache checks config and returns a Cache, which must be closed.
func NewCache(config CacheConfig) (*Cache, error) {
	standard := !config.Public && config.Partition == nil
	if standard && (config.MinTTL > 0 || config.MaxStale > 0) {
		return nil, errors.New("cache: MinTTL and MaxStale need Public or Partition, which say who may share a reply")
	}
	maxBytes := cmp.Or(config.MaxBytes, defaultMaxBytes)
	c := &Cache{
		public: config.Public, partition: config.Partition,
		maxBody: cmp.Or(config.MaxBody, min(call.DefaultMaxBody, maxBytes/8)),
		budget:  semaphore.NewWeighted(max(maxBytes, defaultMaxBytes) / 2),
		rule: cache.Rule{
			Public: !standard, MinTTL: config.MinTTL, MaxStale: config.MaxStale,
			Partition: func(req *http.Request) string { return visitOf(req).partition },
		},
	}
	var err error
	c.transport, err = cache.New(cache.Config{
		Base: toVisit{}, Standard: standard, Store: config.Store, MaxBytes: maxBytes, MaxBody: c.maxBody, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close frees the memory. Later requests go straight to the handler.
func (c *Cache) Close() error { return c.transport.Close() }

// Invalidate makes the next read of a path run the handler, whatever its host
// and query and whoever asks. target is the escaped path as callers send it, or
// a whole URL. After an error from the Store it still holds in this process.
func (c *Cache) Invalidate(ctx context.Context, target string) error {
	return invalidate(ctx, target, c.transport.Invalidate)
}

// InvalidatePrefix is Invalidate for a path and all below it. The prefix counts
// in whole segments: /users covers /users/7, but not /users2.
func (c *Cache) InvalidatePrefix(ctx context.Context, target string) error {
	return invalidate(ctx, target, c.transport.InvalidatePrefix)
}

func invalidate(ctx context.Context, target string, void func(context.Context, string) error) error {
	u, err := url.ParseRequestURI(target)
	if err != nil || u.Opaque != "" {
		path, _, _ := strings.Cut(target, "?")
		return fmt.Errorf("cache: cannot invalidate %.80q: give a path such as /users/7, or a whole URL", path)
	}
	return void(ctx, "http://"+ownHost+u.EscapedPath())
}

// Handler returns next behind the cache.
func (c *Cache) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead, "":
			if partition, ok := c.admits(r); ok {
				c.newVisit(w, r, next, partition).read()
				return
			}
		case http.MethodOptions, http.MethodTrace, http.MethodConnect:
		default:
			c.newVisit(w, r, next, "").write()
			return
		}
		addStatus(w.Header(), "fwd=bypass")
		next.ServeHTTP(w, r)
	})
}

// admits reports whether a read may go through the cache, and as whose.
func (c *Cache) admits(r *http.Request) (partition string, ok bool) {
	switch {
	case r.ContentLength != 0 || len(r.Header["Upgrade"]) > 0:
		return "", false
	case c.partition != nil:
		partition = c.partition(r)
		return partition, partition != "" || c.public
	}
	return "", c.public || len(new(identity.Asker).Credentials(r)) == 0 && (r.TLS == nil || len(r.TLS.PeerCertificates) == 0)
}
