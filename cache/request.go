package cache

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/ration/ration/internal/identity"
)

// maxRequestBody is the size of the largest request body that can be in a key.
const maxRequestBody = 1 << 20

// isPlain reports that a request has no header that the cache acts on.
func isPlain(h http.Header) bool {
	for name := range h {
		if identity.Instructs(name) {
			return false
		}
	}
	return true
}

// bypasses reports whether only the API itself can answer a read.
func bypasses(h http.Header) bool {
	return len(h["If-Match"])+len(h["If-Unmodified-Since"])+len(h["Upgrade"]) > 0
}

// bufferBody reads req's body, if it is not too large, and returns a request
// that still has all of it.
func bufferBody(req *http.Request) (_ *http.Request, body []byte, whole bool, err error) {
	source := req.Body
	if source == nil || source == http.NoBody {
		return req, nil, true, nil
	}
	if req.ContentLength > maxRequestBody {
		return req, nil, false, nil
	}
	body, err = io.ReadAll(io.LimitReader(source, maxRequestBody+1))
	req = req.WithContext(req.Context())
	if err == nil && len(body) > maxRequestBody {
		req.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(body), source), source}
		return req, nil, false, nil
	}
	_ = source.Close()
	if err != nil {
		return nil, nil, false, fmt.Errorf("cache: reading the request's body: %w", err)
	}
	setBody(req, body)
	return req, body, true, nil
}

// setBody gives req a body that can be sent again.
func setBody(req *http.Request, body []byte) {
	req.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	req.Body, _ = req.GetBody()
	req.ContentLength, req.TransferEncoding = int64(len(body)), nil
}
