package batch

import (
	"context"
	"sync/atomic"
)

// A loan is a context that never ends and has another's values until revoke.
// Admission needs one member's values, but the ticket may be used for another
// member, who must not get them: a transport below may take a credential from
// the context.
type loan struct {
	context.Context
	values atomic.Pointer[context.Context]
}

func lend(ctx context.Context) *loan {
	l := &loan{Context: context.Background()}
	ctx = context.WithoutCancel(ctx)
	l.values.Store(&ctx)
	return l
}

func (l *loan) revoke() { l.values.Store(&l.Context) }

func (l *loan) Value(key any) any { return (*l.values.Load()).Value(key) }

// ticketed is a context with the values of ticket behind its own.
type ticketed struct {
	context.Context
	ticket context.Context
}

func withTicket(ctx, ticket context.Context) context.Context {
	if ticket == nil {
		return ctx
	}
	return ticketed{ctx, context.WithoutCancel(ticket)}
}

func (c ticketed) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.ticket.Value(key)
}
