package batch_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ration/ration/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	host    = "http://api.test"
	latency = 100 * time.Millisecond
)

var usersRule = batch.Rule{Path: "/users", Param: "id"}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// api is an API in memory, for tests under synctest. It answers after latency.
type api struct {
	handler http.HandlerFunc

	mu   sync.Mutex
	seen []*http.Request
}

func (a *api) RoundTrip(req *http.Request) (*http.Response, error) {
	a.mu.Lock()
	a.seen = append(a.seen, req)
	a.mu.Unlock()
	select {
	case <-time.After(latency):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	w := httptest.NewRecorder()
	a.handler(w, req)
	reply := w.Result()
	reply.Request = req
	return reply, nil
}

func (a *api) calls() []*http.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.seen)
}

func (a *api) wantCalls(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, req := range a.calls() {
		got = append(got, req.URL.RequestURI())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the API got %q, want %q", got, want)
	}
}

func (a *api) wantAtMost(t *testing.T, n int) {
	t.Helper()
	if got := len(a.calls()); got > n {
		t.Errorf("the API got %d calls, want at most %d", got, n)
	}
}

func user(id string) string { return fmt.Sprintf(`{"id": %q, "name":"user %s"}`, id, id) }

func userList(ids ...string) string {
	items := make([]string, len(ids))
	for i, id := range ids {
		items[i] = user(id)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// users serves /users/ID and /users?id=ID&id=ID, sorted. IDs that begin with 404
// do not exist, and those that begin with "bad" fail the whole call.
func users(w http.ResponseWriter, r *http.Request) {
	ids := r.URL.Query()["id"]
	id, single := strings.CutPrefix(r.URL.Path, "/users/")
	if single {
		ids = []string{id}
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return strings.HasPrefix(id, "bad") }); i >= 0 {
		w.WriteHeader(http.StatusBadRequest)
		io.WriteString(w, "malformed: "+ids[i])
		return
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return strings.HasPrefix(id, "404") })
	slices.Sort(ids)
	switch {
	case !single:
		io.WriteString(w, userList(ids...))
	case len(ids) == 0:
		w.WriteHeader(http.StatusNotFound)
		io.WriteString(w, "{}")
	default:
		io.WriteString(w, user(id))
	}
}

// bulkIs is users with another bulk endpoint.
func bulkIs(bulk http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/users" {
			bulk(w, r)
		} else {
			users(w, r)
		}
	}
}

func says(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		io.WriteString(w, body)
	}
}

// open returns a Transport, by default for usersRule.
func open(t *testing.T, c batch.Config) *batch.Transport {
	t.Helper()
	if c.Match == "" {
		c.Match = "GET /users/{id}"
	}
	if c.Rule.Path == "" {
		c.Rule.Path, c.Rule.Param = usersRule.Path, usersRule.Param
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	transport, err := batch.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { transport.Close() })
	return transport
}

type result struct {
	status int
	body   string
	header http.Header
	err    error
}

func (r result) String() string { return fmt.Sprintf("%d %s (error: %v)", r.status, r.body, r.err) }

func (r result) is(status int, body string) bool {
	return r.err == nil && r.status == status && r.body == body
}

// get reads url. header is names and values in turn.
func get(ctx context.Context, rt http.RoundTripper, url string, header ...string) result {
	return send(ctx, rt, http.MethodGet, url, "", header...)
}

func send(ctx context.Context, rt http.RoundTripper, method, url, content string, header ...string) result {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(content))
	if err != nil {
		return result{err: err}
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	reply, err := rt.RoundTrip(req)
	if err != nil {
		return result{err: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return result{reply.StatusCode, string(body), reply.Header, err}
}

// start begins a read of path, and lets it get as far as it can, so that
// requests join a batch in the order of the test's lines.
func start(ctx context.Context, rt http.RoundTripper, path string, header ...string) <-chan result {
	done := make(chan result, 1)
	go func() { done <- get(ctx, rt, host+path, header...) }()
	time.Sleep(time.Nanosecond)
	return done
}

// together reads users at the same time.
func together(rt http.RoundTripper, ids ...string) []result {
	pending := make([]<-chan result, len(ids))
	for i, id := range ids {
		pending[i] = start(context.Background(), rt, "/users/"+id)
	}
	results := make([]result, len(ids))
	for i, done := range pending {
		results[i] = <-done
	}
	return results
}

// alone is the result of the single call to users.
func alone(id string) result {
	w := httptest.NewRecorder()
	users(w, httptest.NewRequest(http.MethodGet, "/users/"+id, nil))
	return result{status: w.Code, body: w.Body.String()}
}

func wantUser(t *testing.T, got result, id string) {
	t.Helper()
	if want := alone(id); !got.is(want.status, want.body) {
		t.Errorf("user %s: got %v, want %v", id, got, want)
	}
}

// wantUsers reads users together, and expects what single calls would give.
func wantUsers(t *testing.T, rt http.RoundTripper, ids ...string) {
	t.Helper()
	for i, got := range together(rt, ids...) {
		wantUser(t, got, ids[i])
	}
}

// numbers returns the IDs from first to last.
func numbers(first, last int) (ids []string) {
	for n := first; n <= last; n++ {
		ids = append(ids, strconv.Itoa(n))
	}
	return ids
}
