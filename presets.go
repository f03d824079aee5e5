package ration

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/ration/ration/cache"
	"github.com/ration/ration/quota"
	"github.com/ration/ration/retry"
)

// presets returns the built-in settings. Each is an API such as users write,
// whose URL is its host, or with a leading dot its domain. They list only what
// replies do not announce. docs/presets.md gives the reasons.
func presets() []API {
	limit := func(calls int, per time.Duration) []quota.Limit { return []quota.Limit{{Calls: calls, Per: per}} }
	// None of these providers does any work on a call that it refuses.
	refused := retry.Policy{RefusedWrites: true}
	// Reads by POST are merged and retried, but not cached: no write to another
	// path would invalidate them.
	queries, reads := &ReadOnly{GraphQL: true}, &ReadOnly{Always: true}

	return []API{{
		Preset: "anthropic", URL: "api.anthropic.com", Retry: refused, MinTTL: Off, BucketField: "model",
	}, {
		Preset: "discord", URL: "discord.com", Retry: refused, Limits: limit(50, time.Second),
		Routes: []Route{
			{Match: "/api/{version}/channels/{id}", Bucket: "channels/{id}"},
			{Match: "/api/{version}/channels/{id}/{part}", Bucket: "channels/{id}/{part}"},
			{Match: "/api/{version}/channels/{id}/{part}/", Bucket: "channels/{id}/{part}/*"},
			{Match: "/api/{version}/guilds/{id}", Bucket: "guilds/{id}"},
			{Match: "/api/{version}/guilds/{id}/{part}", Bucket: "guilds/{id}/{part}"},
			{Match: "/api/{version}/guilds/{id}/{part}/", Bucket: "guilds/{id}/{part}/*"},
			{Match: "/api/{version}/webhooks/{id}/", Bucket: "webhooks/{id}"},
		},
	}, {
		Preset: "github", URL: "api.github.com", Retry: refused, MaxInFlight: 100,
		Revalidation: cache.Revalidation{
			Free: true, PollHeader: "X-Poll-Interval", ETagHeaders: []string{"Accept", "Authorization", "Cookie"},
			PageParam: "per_page", PageSizes: []int{30, 50, 100},
		},
		Routes: []Route{
			{Match: "GET /", Limits: limit(900, time.Minute)},
			{Match: "POST /", Limits: limit(1, time.Second)},
			{Match: "PUT /", Limits: limit(1, time.Second)},
			{Match: "PATCH /", Limits: limit(1, time.Second)},
			{Match: "DELETE /", Limits: limit(1, time.Second)},
			{Match: "GET /search/", Bucket: "search"},
			{Match: "GET /search/code", Bucket: "code_search"},
			{Match: "POST /graphql", Bucket: "graphql", Limits: limit(2000, time.Minute), ReadOnly: queries, TTL: Off},
			{Match: "GET /rate_limit", Free: true, TTL: Off},
		},
	}, {
		Preset: "gitlab", URL: "gitlab.com", Retry: refused, MinTTL: Off,
		Routes: []Route{{Match: "POST /api/graphql", ReadOnly: queries, TTL: Off}},
	}, {
		Preset: "google", URL: ".googleapis.com", Retry: refused, MinTTL: Off,
	}, {
		Preset: "hubspot", URL: "api.hubapi.com", Retry: refused,
		Routes: []Route{
			{Match: "POST /crm/{version}/objects/{type}/search", Bucket: "search", ReadOnly: reads, TTL: Off},
			{Match: "POST /crm/{version}/objects/{type}/batch/read", ReadOnly: reads, TTL: Off},
		},
	}, {
		Preset: "openai", URL: "api.openai.com", Retry: refused, MinTTL: Off,
		BucketField: "model", CostField: "usage.total_tokens",
	}, {
		Preset: "shopify", URL: ".myshopify.com", Retry: refused, MinTTL: Off, MaxStale: Off,
		Routes: []Route{{Match: "POST /admin/api/{version}/graphql.json", Bucket: "graphql", ReadOnly: queries, TTL: Off}},
	}, {
		Preset: "slack", URL: "slack.com", Retry: refused, MinTTL: Off, MaxStale: Off,
		Routes: []Route{
			{Match: "/api/{method}", Bucket: "{method}"},
			{Match: "/api/chat.postMessage", Bucket: "chat.postMessage", BucketField: "channel"},
		},
	}, {
		Preset: "stripe", URL: "api.stripe.com", MinTTL: Off, MaxStale: Off, Limits: limit(100, time.Second),
		Retry: retry.Policy{RefusedWrites: true, IdempotencyKey: "Idempotency-Key"},
		Routes: []Route{
			{Match: "/v1/{resource}", Bucket: "{resource}", Limits: limit(25, time.Second)},
			{Match: "/v1/{resource}/", Bucket: "{resource}/*", Limits: limit(25, time.Second)},
		},
	}}
}

// choosePreset returns the preset with a name, or without one that of a host.
// It is empty if there is none.
func choosePreset(known []API, name, host string) (*API, error) {
	var names []string
	for i, p := range known {
		if p.Preset == name || name == "" && covers(p.URL, host) {
			return &known[i], nil
		}
		names = append(names, p.Preset)
	}
	if name != "" && name != "none" {
		return nil, fmt.Errorf("%.40q is not a preset: write %s or none", name, strings.Join(names, ", "))
	}
	return &API{}, nil
}

// covers reports whether host is the host, or in the domain, of a preset.
func covers(preset, host string) bool {
	return host == preset || strings.HasPrefix(preset, ".") && strings.HasSuffix(host, preset)
}

// inherit returns the struct own, with each setting that it leaves unset taken
// from defaults.
func inherit[T any](own, defaults T) T {
	var fill func(own, defaults reflect.Value)
	fill = func(own, defaults reflect.Value) {
		if own.IsZero() {
			own.Set(defaults)
		} else if own.Kind() == reflect.Struct {
			for i := range own.NumField() {
				fill(own.Field(i), defaults.Field(i))
			}
		}
	}
	fill(reflect.ValueOf(&own).Elem(), reflect.ValueOf(defaults))
	return own
}
