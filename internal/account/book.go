// Package account keeps the counts of requests by API, route, workflow and
// priority, in bounded memory.
package account

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ration/ration/internal/call"
)

// Label names one line of the accounts.
type Label struct {
	API, Route, Workflow string
	Priority             call.Priority
}

// Other stands for the values of a label that found no room.
const Other = "(other)"

const (
	maxLines = 2000
	maxLabel = 128 // bytes
)

// Book holds the lines. The zero value is empty, and safe for concurrent use.
type Book struct {
	lines atomic.Pointer[map[Label]*call.Tally] // replaced, never changed
	mu    sync.Mutex                            // orders the replacements
}

// Tally returns the line for l. It neither locks nor allocates for one that
// exists, and does not keep l's strings.
func (b *Book) Tally(l Label) *call.Tally {
	l.API, l.Route, l.Workflow = cut(l.API), cut(l.Route), cut(l.Workflow)
	lines := b.Lines()
	if t := lines[l]; t != nil {
		return t
	}
	if len(lines) >= maxLines {
		l = Label{API: Other, Route: Other, Workflow: Other, Priority: l.Priority}
		if t := lines[l]; t != nil {
			return t
		}
	}
	return b.add(Label{strings.Clone(l.API), strings.Clone(l.Route), strings.Clone(l.Workflow), l.Priority})
}

func cut(s string) string { return s[:min(len(s), maxLabel)] }

func (b *Book) add(l Label) *call.Tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.Lines()[l]; t != nil {
		return t
	}
	lines := map[Label]*call.Tally{l: {}}
	maps.Copy(lines, b.Lines())
	b.lines.Store(&lines)
	return lines[l]
}

// Lines returns every line. The caller must not change the map.
func (b *Book) Lines() map[Label]*call.Tally {
	if lines := b.lines.Load(); lines != nil {
		return *lines
	}
	return nil
}
