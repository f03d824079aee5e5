package ration

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ration/ration/batch"
	"github.com/ration/ration/cache"
	"github.com/ration/ration/internal/call"
	"github.com/ration/ration/internal/identity"
	"github.com/ration/ration/internal/routes"
)

// api is an API's part of the stack.
type api struct {
	host, path string // host is empty for any
	name       string // in the accounts; empty if each host counts apart
	maxWait    time.Duration
	routes     *routes.Table[*route]
	other      *route // for requests that match no route
}

// route is the way of the requests that match one pattern.
type route struct {
	api   *api
	match string
	rule  cache.Rule
	next  http.RoundTripper // what lies below the cache
}

// New returns a Transport, or a [*ConfigError] that names the wrong setting.
func New(c Config) (*Transport, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.Base = cmp.Or(c.Base, http.DefaultTransport)
	t := &Transport{standard: c.Mode == ModeStandard, since: time.Now()}
	if err := t.assemble(&c); err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Transport) assemble(c *Config) (err error) {
	apis := c.APIs
	if !slices.ContainsFunc(apis, func(a API) bool { return a.URL == anyHost }) {
		apis = append(slices.Clip(apis), API{URL: anyHost})
	}
	for i := range apis {
		if err := t.addAPI(c, &apis[i]); err != nil {
			return under(fmt.Sprintf("apis[%d]", i), err)
		}
	}
	slices.SortStableFunc(t.apis, func(a, b *api) int {
		return cmp.Or(cmp.Compare(len(b.path), len(a.path)), cmp.Compare(len(b.host), len(a.host)))
	})
	t.maxBody = cmp.Or(c.MaxBody, call.DefaultMaxBody)
	t.cache, err = cache.New(cache.Config{
		Base: below{t}, Standard: t.standard, Store: c.Store, MaxBytes: c.MaxBytes, MaxBody: c.MaxBody, Logger: c.Logger,
	})
	if err == nil {
		t.layers = append(t.layers, t.cache)
	}
	return err
}

func (t *Transport) addAPI(c *Config, settings *API) error {
	root, err := settings.root()
	if err != nil {
		return err
	}
	if err := settings.check(); err != nil {
		return err
	}
	a := &api{
		host: identity.Host(root), path: root.Path, maxWait: settings.MaxWait,
		routes: routes.New[*route](root.EscapedPath()),
	}
	a.name = a.host + a.path
	if i := slices.IndexFunc(t.apis, func(b *api) bool { return b.name == a.name }); i >= 0 {
		return wrong("url", "apis[%d] has the same: merge the two", i)
	}
	a.other = &route{api: a, rule: settings.cacheRule(), next: counted{c.Base}}
	for i := range settings.Routes {
		if err := t.addRoute(c, a, root, &settings.Routes[i]); err != nil {
			return under(fmt.Sprintf("routes[%d]", i), err)
		}
	}
	a.routes.Seal()
	t.apis = append(t.apis, a)
	return nil
}

func (a *API) cacheRule() cache.Rule {
	r := cache.Rule{
		MinTTL: a.MinTTL, MaxStale: a.MaxStale, Partition: a.Partition,
		PartitionHeaders: slices.Clone(a.PartitionHeaders), IgnoreHeaders: slices.Clone(a.IgnoreHeaders),
	}
	for _, limit := range a.Limits {
		r.Window = min(cmp.Or(r.Window, limit.Per), limit.Per)
	}
	return r
}

func (t *Transport) addRoute(c *Config, a *api, root *url.URL, settings *Route) error {
	r := *a.other
	r.match = strings.Join(strings.Fields(settings.Match), " ")
	if err := a.routes.Add(r.match, &r); err != nil {
		return under("match", err)
	}
	if err := settings.check(); err != nil {
		return err
	}
	r.rule.TTL, r.rule.AlwaysAsk = max(settings.TTL, 0), settings.TTL < 0
	r.rule.IgnoreNoStore, r.rule.InvalidateOwn = settings.IgnoreNoStore, settings.InvalidateOwn
	if settings.ReadOnly != nil {
		r.rule.ReadOnly, r.rule.Cacheable = settings.ReadOnly.rule().IsRead, settings.ReadOnly.rule().Cacheable
	}
	if len(settings.Invalidates) > 0 {
		templates := slices.Clone(settings.Invalidates)
		r.rule.Invalidates = func(write *http.Request) []string {
			paths := a.routes.Fill(write, templates)
			for i := range paths {
				paths[i] = a.path + paths[i]
			}
			return paths
		}
	}
	if settings.Batch != nil {
		batcher, err := batch.New(batch.Config{
			// Without the host, which has been matched in all its spellings.
			Base: r.next, URL: root.EscapedPath(), Match: r.match, Rule: *settings.Batch,
			Ignored: r.rule.IgnoreHeaders, Logger: c.Logger,
		})
		if err != nil {
			return under("batch", err)
		}
		r.next, t.layers = batcher, append(t.layers, batcher)
	}
	return nil
}

// route finds the way of a request.
func (t *Transport) route(req *http.Request) *route {
	host, path := "", req.URL.Path
	if len(t.apis) > 1 {
		host = identity.Host(req.URL)
	}
	for _, a := range t.apis {
		rest, below := strings.CutPrefix(path, a.path)
		if a.host == "" || a.host == host && below && (a.path == "" || rest == "" || rest[0] == '/') {
			if r, ok := a.routes.Find(req); ok {
				return r
			}
			return a.other
		}
	}
	panic("ration: a Transport must be made by New")
}

// below takes a request from the cache to the next layer of its route.
type below struct{ t *Transport }

func (b below) RoundTrip(req *http.Request) (*http.Response, error) {
	return b.t.route(req).next.RoundTrip(req)
}

type counted struct{ base http.RoundTripper }

func (c counted) RoundTrip(req *http.Request) (*http.Response, error) {
	tally := call.From(req.Context()).Tally
	tally.Add(call.Sent, 1)
	tally.Add(call.Spent, 1)
	return c.base.RoundTrip(req)
}
