package batch

import (
	"net/http"
	"slices"
)

// maxSearches is how many bad IDs are looked for in one batch.
const maxSearches = 4

// isolate answers members, whose bulk call the API rejected, as it does when
// one ID is malformed. Each search halves its way to one bad ID, which is sent
// as a single call so that its caller gets the API's own words. The IDs that
// the search passed over are then tried together.
func (g *group) isolate(members []*member, rejected *exchange) {
	singlesRejected := true
	for search := 1; ; search++ {
		suspects, untried := g.narrow(perID(g.remaining(members)))
		if len(suspects) > 0 {
			s := g.sendAlone(suspects[0])
			g.dismiss(suspects[1:])
			singlesRejected = singlesRejected && s.status == rejected.reply.StatusCode && s.status != http.StatusOK
		}
		if members = g.remaining(untried); len(members) <= 1 {
			g.dismiss(members)
			return
		}
		if rejected = g.ask(members, 0); rejected == nil {
			return
		}
		if search == maxSearches || search == 2 && !g.succeeded {
			break
		}
	}
	if singlesRejected && !g.succeeded {
		// The fault lies in what all the requests have in common.
		g.relay(rejected, rejected.members)
		return
	}
	g.fail(members, g.t.route.misfit("the API keeps rejecting the bulk call (status %d): check the rule and max, or set pattern to keep malformed IDs out",
		rejected.reply.StatusCode))
}

// narrow finds, among IDs of which one is bad, the members who ask for it. It
// answers those whom it clears, and returns those it learned nothing about.
func (g *group) narrow(ids [][]*member) (suspects, untried []*member) {
	for len(ids) > 1 {
		half, rest := ids[:len(ids)/2], ids[len(ids)/2:]
		if g.ask(slices.Concat(half...), 0) == nil {
			ids = rest
		} else {
			ids, untried = half, append(untried, slices.Concat(rest...)...)
		}
	}
	return slices.Concat(ids...), untried
}

// perID puts members who ask for the same ID together.
func perID(members []*member) [][]*member {
	var ids [][]*member
	index := make(map[string]int, len(members))
	for _, m := range members {
		i, ok := index[m.id]
		if !ok {
			i, index[m.id], ids = len(ids), len(ids), append(ids, nil)
		}
		ids[i] = append(ids[i], m)
	}
	return ids
}
