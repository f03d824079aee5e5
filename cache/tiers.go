package cache

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A key holds the first variant that was stored for it, which also tells the
// headers that replies vary by. Other variants lie under keys derived from it.

// choose returns the variant that suits req, from a tier that get reads.
func choose(key *Key, req *http.Request, stranger bool, get func(Key) *entry) *entry {
	e := get(*key)
	if e != nil && len(e.Vary) > 0 {
		if want := variant(e.Vary, req); want != e.Variant {
			names := e.Vary
			if e = get(extend(*key, "variant", want)); e != nil && !slices.Equal(e.Vary, names) {
				return nil
			}
		}
	}
	if e != nil && stranger && e.Personal && !e.Identified {
		return nil // stored by a client that was the only user of its cache
	}
	return e
}

// recall returns the entry for req that is in memory, fresh or not.
func (t *Transport) recall(key *Key, req *http.Request, stranger bool) *entry {
	return choose(key, req, stranger, func(k Key) *entry { return t.memory.get(&k) })
}

// recallAgain is recall for a request that [Transport.Cached] has looked for.
func (t *Transport) recallAgain(key *Key, req *http.Request, stranger bool) *entry {
	return choose(key, req, stranger, func(k Key) *entry { return t.memory.getAgain(&k) })
}

// load returns the later of have and the Store's entry, and keeps it in memory.
func (rd *read) load(req *http.Request, have *entry) *entry {
	t, ctx := rd.t, req.Context()
	e := choose(&rd.key, req, rd.call.Stranger, func(k Key) *entry {
		// The position keeps a later read from sharing a load that began before
		// a write.
		position := t.memory.marks.Now()
		e, _, _ := t.loads.Do(ctx, string(k[:])+strconv.FormatUint(position, 36), func(ctx context.Context) (*entry, error) {
			return t.loadKey(ctx, k, rd, position), nil
		})
		return e
	})
	if e == nil || have != nil && !t.void(have) && !e.Received.After(have.Received) {
		return have
	}
	return e
}

func (t *Transport) loadKey(ctx context.Context, key Key, rd *read, position uint64) *entry {
	value, err := t.store.Get(ctx, key)
	if err != nil || value == nil {
		return nil
	}
	r, body, err := decode(value)
	if errors.Is(err, errNewer) {
		t.advice.newerEntry()
		rd.foreign.Store(true)
	}
	if err != nil {
		return nil
	}
	have := t.memory.getAgain(&key)
	if have != nil && !r.Received.After(have.Received) {
		// Keep what this process knows of it: it may have voided it while the
		// Store could not be told.
		return have
	}
	e := t.newEntry(r, body, rd.scopes, position)
	t.memory.set(&key, e, max(t.keepFor(e, rd.rule), time.Second))
	return e
}

// slotFor returns the key under which the given variant of rd's reply lies.
func (rd *read) slotFor(r *record) Key {
	if first := rd.t.memory.getAgain(&rd.key); first != nil && first.Variant != r.Variant && slices.Equal(first.Vary, r.Vary) {
		return extend(rd.key, "variant", r.Variant)
	}
	return rd.key
}

// save stores e, unless a read that began later has stored its own.
func (rd *read) save(ctx context.Context, e *entry) {
	t, key := rd.t, rd.slotFor(&e.record)
	if have := t.memory.getAgain(&key); have != nil && have.Began.After(e.Began) && !have.Began.After(e.Received) {
		return
	}
	keep := t.keepFor(e, rd.rule)
	t.memory.set(&key, e, keep)
	if t.store == nil || e.directives.noStore || rd.foreign.Load() {
		return
	}
	if value, err := encode(e.record, e.body); err == nil {
		_ = t.store.Set(context.WithoutCancel(ctx), key, value, keep)
	}
}

// forget removes e, which the API has superseded with a reply that we cannot
// store.
func (rd *read) forget(ctx context.Context, e *entry) {
	key := rd.slotFor(&e.record)
	rd.t.memory.delete(&key)
	if rd.t.store != nil && !rd.foreign.Load() {
		_ = rd.t.store.Delete(context.WithoutCancel(ctx), key)
	}
}
