package batch

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func mustRoute(t testing.TB, rule Rule) *route {
	rule.Path = "/users"
	r, err := newRoute(&url.URL{}, "GET /users/{id}", rule)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func FuzzBulkReply(f *testing.F) {
	for _, seed := range []string{
		`[{"id":1},null,{"id":"3","gone":true}]`, `{"1":{"a":[]},"2":null}`, `{"data":[{"id":2}],"errors":[{"id":"1"}]}`,
		`{"error":{}}`, `[{"id":"\ud800\""}]`, ` [ ] `, `[{"id":1}`,
	} {
		f.Add([]byte(seed))
	}
	routes := []*route{
		mustRoute(f, Rule{Param: "id"}),
		mustRoute(f, Rule{Param: "id", Missing: "gone", Error: "error", Wrap: `{"{id}":{item}}`}),
		mustRoute(f, Rule{Param: "id", Items: "data", Absent: "errors.#.id"}),
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, r := range routes {
			items, err := r.Codec.Decode(body, []string{"1", "2", "3"})
			if err == nil && !json.Valid(body) {
				t.Fatalf("%+v: broken JSON gave %d items and no error", r.Rule, len(items))
			}
			for _, item := range items {
				if item.Body != nil && (!json.Valid(item.Body) || r.Wrap == "" && !bytes.Contains(body, item.Body)) {
					t.Fatalf("%+v: item %q is %q, which the API did not send", r.Rule, item.ID, item.Body)
				}
			}
		}
	})
}

// Whatever an ID holds, it either goes as a single call, or the API reads it and
// its neighbours out of the bulk request as they were.
func FuzzAnIDMeansOnlyItself(f *testing.F) {
	for _, seed := range []string{"7", "1,2", "a&id=1", "a|b", `"],"x":["`, "1)", "{ids}", "{id}", "{?x}", "%2C", "a#", "-0", "é\u2028"} {
		f.Add(seed)
	}
	inQuery := func(split func(url.Values) []string) func(*http.Request) []string {
		return func(req *http.Request) []string {
			u, _ := url.Parse(req.URL.String())
			return split(u.Query())
		}
	}
	inBody := func(req *http.Request) (ids []string) {
		body, _ := io.ReadAll(req.Body)
		var sent struct{ IDs []json.RawMessage }
		json.Unmarshal(body, &sent)
		for _, raw := range sent.IDs {
			id := string(raw)
			json.Unmarshal(raw, &id) // a number stays as it is
			ids = append(ids, id)
		}
		return ids
	}
	readers := map[*route]func(*http.Request) []string{
		mustRoute(f, Rule{Param: "id"}):                 inQuery(func(q url.Values) []string { return q["id"] }),
		mustRoute(f, Rule{Param: "id", Separator: "|"}): inQuery(func(q url.Values) []string { return strings.Split(q.Get("id"), "|") }),
		mustRoute(f, Rule{Param: "id", Separator: ",", List: "in.({ids})"}): inQuery(func(q url.Values) []string {
			list, _, _ := strings.Cut(strings.TrimPrefix(q.Get("id"), "in.("), ")")
			return strings.Split(list, ",")
		}),
		mustRoute(f, Rule{Body: `{"ids":[{ids}],"x":[{?x}]}`}):    inBody,
		mustRoute(f, Rule{Body: `{"ids":[{ids}]}`, Each: "{id}"}): inBody,
	}
	f.Fuzz(func(t *testing.T, id string) {
		for r, read := range readers {
			if !r.batchable(id) {
				continue
			}
			ids := []string{"1", id, "2"}
			req, err := r.bulk(t.Context(), &http.Request{}, url.URL{Path: "/users"}, ids)
			if err != nil {
				t.Fatal(err)
			}
			if got := read(req); !slices.Equal(got, ids) {
				t.Fatalf("%+v: %q arrives as %q", r.Rule, ids, got)
			}
		}
	})
}

func TestAWrongRuleNamesItsSetting(t *testing.T) {
	for hint, rule := range map[string]Rule{
		"path is":        {Param: "id"},
		"path lacks":     {Path: "/users", Param: "id"},
		"either param":   {Path: "/{org}"},
		"leave it out":   {Path: "/{org}?id=1", Param: "id"},
		"max is":         {Path: "/{org}", Param: "id", Max: -1},
		"pattern":        {Path: "/{org}", Param: "id", Pattern: "("},
		"from is":        {Path: "/{org}", Param: "id", From: "{user}"},
		"list needs":     {Path: "/{org}", Param: "id", List: "in.({ids})"},
		"wrap must":      {Path: "/{org}", Param: "id", Wrap: `{"id":{id},"x":{item}}`},
		"body must":      {Path: "/{org}", Body: `{"query":"{ids}"}`},
		"not_found.stat": {Path: "/{org}", Param: "id", NotFound: NotFound{Status: 500}},
	} {
		if _, err := New(Config{Match: "GET /{org}/users/{id}", Rule: rule}); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("%+v: got %v, want %q", rule, err, hint)
		}
	}
}
