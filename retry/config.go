package retry

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Config sets up a [Transport]. The zero value is ready for use.
type Config struct {
	// Base sends each attempt. The default is http.DefaultTransport. With a
	// *quota.Transport here, every attempt is admitted like a first one.
	Base http.RoundTripper
	// Policy applies to every request for which PolicyFor gives none.
	Policy Policy
	// PolicyFor, if set, returns a request's own policy, or nil.
	PolicyFor func(*http.Request) *Policy
	// MaxBody is how much is kept of a request body that has no GetBody, to
	// send it again. A longer one is sent once. The default is 8 MiB.
	MaxBody int64
	// Logger is told of each retry. The default is slog.Default().
	Logger *slog.Logger
}

// Policy says what is sent again, and when. The zero value is the default.
type Policy struct {
	// Attempts is how often a call is sent at most; 1 turns retries off. The
	// default is 5.
	Attempts int `yaml:"attempts"`
	// Backoff is the first wait where the API names none. It doubles with each
	// attempt, up to MaxBackoff. The defaults are a second and a minute.
	Backoff    time.Duration `yaml:"backoff"`
	MaxBackoff time.Duration `yaml:"max_backoff"`
	// Budget is how many retries each call earns for its host, so that an
	// outage adds only this share to the traffic. The default is 0.1. Retries
	// after rate-limit refusals, and those that succeed, are free.
	Budget float64 `yaml:"budget"`
	// Statuses are retried besides refusals, 502, 503, 504 and 529.
	Statuses []int `yaml:"statuses"`

	// RefusedWrites says that the API does no work on a call that it refuses
	// for a rate limit or for overload (529), so that a refused POST or PATCH
	// may be sent again.
	RefusedWrites bool `yaml:"refused_writes"`
	// IdempotencyKey names a header by which the API recognises a repeated
	// call. A POST or PATCH that carries it is retried like a read.
	IdempotencyKey string `yaml:"idempotency_key"`
}

const (
	defaultAttempts   = 5
	defaultBackoff    = time.Second
	defaultMaxBackoff = time.Minute
	defaultBudget     = 0.1
	defaultMaxBody    = 8 << 20

	maxAttempts = 1000
	longestWait = 24 * time.Hour
)

// Validate reports the first setting that is wrong. The text begins with its
// name in a config file.
func (p Policy) Validate() error {
	switch {
	case p.Attempts < 0 || p.Attempts > maxAttempts:
		return fmt.Errorf("attempts: give 1 (no retries) to %d, not %d", maxAttempts, p.Attempts)
	case p.Backoff < 0 || p.Backoff > longestWait:
		return fmt.Errorf("backoff: give a wait of up to 24h, not %v", p.Backoff)
	case p.MaxBackoff < 0 || p.MaxBackoff > longestWait:
		return fmt.Errorf("max_backoff: give a wait of up to 24h, not %v", p.MaxBackoff)
	case p.MaxBackoff > 0 && p.MaxBackoff < p.Backoff:
		return fmt.Errorf("max_backoff: %v is less than backoff (%v)", p.MaxBackoff, p.Backoff)
	case !(p.Budget >= 0 && p.Budget <= maxAttempts):
		return fmt.Errorf("budget: give the retries that a call earns, such as 0.1, not %v", p.Budget)
	case slices.ContainsFunc(p.Statuses, func(s int) bool { return s < 400 || s > 599 }):
		return errors.New("statuses: each must be from 400 to 599")
	case p.IdempotencyKey != "" && !httpguts.ValidHeaderFieldName(p.IdempotencyKey):
		return errors.New("idempotency_key: give one header's name, such as Idempotency-Key")
	}
	return nil
}

func (p Policy) withDefaults() Policy {
	p.Attempts = cmp.Or(p.Attempts, defaultAttempts)
	p.Backoff = cmp.Or(p.Backoff, defaultBackoff)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(defaultMaxBackoff, p.Backoff))
	p.Budget = cmp.Or(p.Budget, defaultBudget)
	return p
}

// backoff is the wait after the nth attempt, without jitter.
func (p Policy) backoff(n int) time.Duration {
	d := p.Backoff
	for ; n > 1 && d < p.MaxBackoff; n-- {
		d *= 2
	}
	return min(d, p.MaxBackoff)
}
