package readonly

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func graphQL(query, operation string) string {
	body, _ := json.Marshal(map[string]string{"query": query, "operationName": operation})
	return string(body)
}

func TestIsRead(t *testing.T) {
	gql, rpc := Rule{GraphQL: true}, Rule{JSONRPC: []string{"get", "list"}}
	const both = "query A {a} mutation B {b}"
	for _, c := range []struct {
		rule Rule
		body string
		want bool
	}{
		{Rule{Always: true}, "q=anything", true},
		{Rule{}, `{"id":1,"method":"get"}`, false},
		{gql, `{"query":"{viewer{login}}","operationName":null}`, true},
		{gql, graphQL("# mutation\nquery { mutation(x: \"mutation {\") }", ""), true},
		{gql, graphQL("fragment F on U {a} query {...F}", ""), true},
		{gql, graphQL("# query\n,mutation { a }", ""), false},
		{gql, graphQL("subscription { a }", ""), false},
		{gql, graphQL("fragment F on U {a}", ""), false},
		{gql, graphQL(both, "A"), true},
		{gql, graphQL(both, "B"), false},
		{gql, graphQL(both, ""), false},
		{gql, graphQL(both, "C"), false},
		{gql, graphQL("query A {a} mutation A {b}", "A"), false},
		{gql, graphQL("{a", ""), false},
		{gql, `{"query":"{a}","query":"mutation{b}"}`, false},
		{gql, `{"query":"{a}","Query":"mutation{b}"}`, false},
		{gql, `{"query":"{a}","\u0071uery":"mutation{b}"}`, false},
		{gql, `{"extensions":{"persistedQuery":{"sha256Hash":"ab"}}}`, false},
		{gql, `[{"query":"{a}"},{"query":"{b}"}]`, true},
		{gql, `[{"query":"{a}"},{"query":"mutation{b}"}]`, false},
		{gql, `[]`, false},
		{gql, `null`, false},
		{gql, graphQL(strings.Repeat("{a", 200_000)+strings.Repeat("}", 200_000), ""), false},
		{gql, graphQL("{"+strings.Repeat("a ", maxTokens)+"}", ""), false},
		{gql, graphQL("{"+strings.Repeat("a ", maxTokens-10)+"}", ""), true},
		{gql, graphQL("{a}"+strings.Repeat(" ", maxBodyBytes), ""), false},
		{gql, strings.Repeat("[", 500_000), false},
		{rpc, ` {"jsonrpc":"2.0","id":1,"method":"get"}`, true},
		{rpc, `{"jsonrpc":"2.0","id":1,"method":"set"}`, false},
		{rpc, `{"jsonrpc":"2.0","method":"get"}`, false},
		{rpc, `{"id":1,"method":"get","method":"set"}`, false},
		{rpc, `[{"id":1,"method":"get"},{"id":2,"method":"list"}]`, true},
		{rpc, `[{"id":1,"method":"get"},{"id":2,"method":"set"}]`, false},
		{rpc, `{"id":1,"method":"get"}{"id":2,"method":"set"}`, false},
	} {
		if got := c.rule.IsRead([]byte(c.body)); got != c.want {
			t.Errorf("%+v: IsRead(%.100s) = %v", c.rule, c.body, got)
		}
	}
}

func TestCacheable(t *testing.T) {
	always, gql, rpc := Rule{Always: true}, Rule{GraphQL: true}, Rule{JSONRPC: []string{"get"}}
	for _, c := range []struct {
		rule  Rule
		reply string
		want  bool
	}{
		{always, `a,b`, true},
		{always, `[{"error":"a log line"}]`, true},
		{always, `{"hits":[],"errors":false,"error":""}`, true},
		{always, `{"error":"timeout"}`, false},
		{always, `{"ok":false}`, false},
		{gql, `{"data":{"errors":[1]}}`, true},
		{gql, `{"data":{},"errors":[ ]}`, true},
		{gql, `{"data":{"a":null},"errors":[{"message":"x"}]}`, false},
		{gql, `{"data":null}`, false},
		{gql, `<html>`, false},
		{rpc, `{"id":1,"result":null,"error":null}`, true},
		{rpc, `{"id":1,"error":{"code":-32000}}`, false},
		{rpc, `[{"id":1,"result":1},{"id":2,"error":{"code":1}}]`, false},
	} {
		if got := c.rule.Cacheable([]byte(c.reply)); got != c.want {
			t.Errorf("%+v: Cacheable(%s) = %v", c.rule, c.reply, got)
		}
	}
}

func TestValidate(t *testing.T) {
	if (Rule{}).Validate() == nil || (Rule{Always: true, GraphQL: true}).Validate() == nil || (Rule{GraphQL: true}).Validate() != nil {
		t.Error("exactly one kind must be valid")
	}
}

// FuzzIsRead checks that what passes for a read is one to encoding/json too.
func FuzzIsRead(f *testing.F) {
	f.Add([]byte(`{"id":1,"method":"get","query":"query A {a}","operationName":"A"}`))
	f.Add([]byte(`{"errors":[{}],"result":1}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var parsed struct{ Method, Query string }
		isObject := json.Unmarshal(body, &parsed) == nil
		rpc, gql := Rule{JSONRPC: []string{"get"}}, Rule{GraphQL: true}
		if rpc.IsRead(body) && isObject && !slices.Contains(rpc.JSONRPC, parsed.Method) {
			t.Errorf("method %q passed", parsed.Method)
		}
		if gql.IsRead(body) && isObject && !strings.Contains(parsed.Query, "{") {
			t.Errorf("query %q passed", parsed.Query)
		}
		if (rpc.Cacheable(body) || gql.Cacheable(body)) && !json.Valid(body) {
			t.Error("a reply that is not JSON passed")
		}
	})
}
