package call

import (
	"net/http"
	"strings"
)

const maxCorrelationID = 128

// CorrelationID returns the ID by which the caller's own logs know a request,
// or "".
func CorrelationID(h http.Header) string {
	for _, name := range [...]string{"X-Request-Id", "X-Correlation-Id", "Request-Id", "Correlation-Id", "X-Client-Request-Id", "Client-Request-Id"} {
		if id := h.Get(name); id != "" {
			return id[:min(len(id), maxCorrelationID)]
		}
	}
	_, rest, _ := strings.Cut(h.Get("Traceparent"), "-")
	trace, _, _ := strings.Cut(rest, "-")
	return trace[:min(len(trace), maxCorrelationID)]
}
