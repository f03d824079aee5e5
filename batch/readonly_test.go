package batch_test

import (
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ration/ration"
)

var readOnlyRoutes = ration.API{Routes: []ration.Route{
	{Match: "POST /search", ReadOnly: &ration.ReadOnly{Always: true}},
	{Match: "POST /graphql", ReadOnly: &ration.ReadOnly{GraphQL: true}},
	{Match: "POST /rpc", ReadOnly: &ration.ReadOnly{JSONRPC: []string{"balance"}}},
}}

func echoed(body string) string { return `{"result":1,"data":{"asked":` + body + `}}` }

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	io.WriteString(w, echoed(string(body)))
}

func post(t *testing.T, rt http.RoundTripper, path, body string, header ...string) {
	t.Helper()
	if got := send(t.Context(), rt, http.MethodPost, host+path, body, header...); !got.is(http.StatusOK, echoed(body)) {
		t.Errorf("%s %s: got %v", path, body, got)
	}
}

func TestOnlyDeclaredReadsAreMergedAndCached(t *testing.T) {
	for _, c := range []struct {
		path, body string
		calls      int
	}{
		{"/search", `{"q":"a"}`, 1},
		{"/graphql", `{"query":"query mutation { mutation }"}`, 1},
		{"/rpc", `{"id":1,"method":"balance"}`, 1},
		{"/orders", `{"q":"a"}`, 6},
		{"/graphql", `{"query":"# query\nmutation { pay }"}`, 6},
		{"/graphql", `{"query":"query A { a } mutation B { b }","operationName":"B"}`, 6},
		{"/rpc", `[{"id":1,"method":"balance"},{"id":2,"method":"pay"}]`, 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := &api{handler: echo}
			rt := stack(t, a, readOnlyRoutes)
			var callers sync.WaitGroup
			for range 5 {
				callers.Go(func() { post(t, rt, c.path, c.body) })
			}
			callers.Wait()
			if post(t, rt, c.path, c.body); len(a.calls()) != c.calls {
				t.Errorf("%s %s: six POSTs made %d calls, want %d", c.path, c.body, len(a.calls()), c.calls)
			}
		})
	}
}

func TestAReadOnlyPOSTIsKeyedByBodyAndIdentityAndInvalidatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{handler: echo}
		rt := stack(t, a, readOnlyRoutes)
		for range 2 {
			post(t, rt, "/search", `"a"`)
			post(t, rt, "/search", `"b"`)
			post(t, rt, "/search", `"a"`, "Authorization", "other")
		}
		a.wantCalls(t, "/search", "/search", "/search")
	})
}

func TestAMutationInvalidatesTheQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{handler: echo}
		rt := stack(t, a, readOnlyRoutes)
		for _, query := range []string{"{a}", "{a}", "mutation{b}", "{a}"} {
			post(t, rt, "/graphql", `{"query":"`+query+`"}`)
		}
		a.wantCalls(t, "/graphql", "/graphql", "/graphql")
	})
}

func TestAReplyThatHoldsErrorsIsNotCached(t *testing.T) {
	for path, c := range map[string]struct{ body, reply string }{
		"/graphql": {`{"query":"{a}"}`, `{"data":{"a":null},"errors":[{"message":"timeout"}]}`},
		"/rpc":     {`{"id":1,"method":"balance"}`, `{"id":1,"error":{"code":-32000}}`},
		"/search":  {`{}`, `{"ok":false}`},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := &api{handler: says(http.StatusOK, c.reply)}
			rt := stack(t, a, readOnlyRoutes)
			for range 2 {
				if got := send(t.Context(), rt, http.MethodPost, host+path, c.body); !got.is(http.StatusOK, c.reply) {
					t.Errorf("%s: got %v", path, got)
				}
			}
			a.wantCalls(t, path, path)
		})
	}
}
