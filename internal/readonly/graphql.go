package readonly

import (
	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// maxTokens bounds the parser's work, and with it the depth of its recursion.
const maxTokens = 15_000

// isQuery reports whether a GraphQL request runs a query. A persisted query
// sent without its text is not known to be one.
func isQuery(request gjson.Result) bool {
	text, textOK := field(request, "query")
	name, nameOK := field(request, "operationName")
	if !textOK || !nameOK || name.Type != gjson.String && name.Type != gjson.Null {
		return false
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text.Str}, maxTokens)
	if err != nil {
		return false
	}
	chosen := false
	for _, operation := range document.Operations {
		if name.Str == "" || operation.Name == name.Str {
			if operation.Operation != ast.Query {
				return false
			}
			chosen = true
		}
	}
	return chosen
}
