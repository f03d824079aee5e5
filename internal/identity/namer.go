package identity

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ParseNamer reads "header NAME" or "constant NAME" as a function that names a
// request. For any other text it returns nil.
func ParseNamer(text string) func(*http.Request) string {
	switch words := strings.Fields(text); {
	case len(words) == 2 && words[0] == "header" && httpguts.ValidHeaderFieldName(words[1]):
		name := http.CanonicalHeaderKey(words[1])
		return func(req *http.Request) string { return strings.Join(req.Header[name], "\n") }
	case len(words) == 2 && words[0] == "constant":
		return func(*http.Request) string { return words[1] }
	}
	return nil
}
