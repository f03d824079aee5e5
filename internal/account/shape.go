package account

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ration/ration/internal/pathshape"
)

const (
	// anyName stands for the words in one place of a path after the first
	// maxNames: that many are data, such as the names of users.
	anyName  = "{name}"
	maxNames = 32

	// The first segments of an API's paths have a budget of their own, so that a
	// crawl deep below one endpoint cannot hide the others.
	shallowSegments = 2
	maxShallow      = 150
	maxDeep         = 250
	maxShapes       = 2000 // in all APIs
)

// shape is a node in the tree of an API's path templates.
type shape struct {
	segment  string
	template string                   // from the root up to here
	children atomic.Pointer[[]*shape] // replaced, never changed
	routes   [len(methods)]atomic.Pointer[Route]
}

func (s *shape) all() []*shape {
	if children := s.children.Load(); children != nil {
		return *children
	}
	return nil
}

func (s *shape) child(segment string) *shape {
	for _, c := range s.all() {
		if c.segment == segment {
			return c
		}
	}
	return nil
}

// shape finds the template of a path. Known words, which most segments are, are
// not examined again.
func (a *API) shape(path string) *shape {
	path = strings.TrimPrefix(path, "/")
	s := &a.paths
	for n := 0; ; n++ {
		end := 0
		for end < len(path) && path[end] != '/' {
			end++
		}
		more := end < len(path)
		next := s.child(path[:end])
		if next == nil {
			next = a.below(s, n, pathshape.Segment(path[:end], n, s.segment, more))
		}
		if !more || next.segment == pathshape.Rest {
			return next
		}
		s, path = next, path[end+1:]
	}
}

// below returns the child of s under which the nth segment of a template counts.
func (a *API) below(s *shape, n int, segment string) *shape {
	if c := s.child(segment); c != nil {
		return c
	}
	if c := s.child(a.fit(s, n, segment)); c != nil {
		return c
	}
	a.book.mu.Lock()
	defer a.book.mu.Unlock()
	if s.child(segment) == nil {
		segment = a.fit(s, n, segment)
	}
	if c := s.child(segment); c != nil {
		return c
	}
	if segment != pathshape.Rest {
		used, _ := a.budget(n)
		used.Add(1)
		a.book.shapes.Add(1)
	}
	c := &shape{segment: strings.Clone(segment), template: s.template + "/" + segment}
	children := append(slices.Clip(s.all()), c)
	s.children.Store(&children)
	return c
}

// fit returns the segment, or what stands in if s has no room for it.
func (a *API) fit(s *shape, n int, segment string) string {
	if len(s.all()) >= maxNames && !strings.HasPrefix(segment, pathshape.ID) {
		if segment = anyName; s.child(anyName) != nil {
			return anyName
		}
	}
	if used, most := a.budget(n); n == pathshape.MaxSegments || used.Load() >= most || a.book.shapes.Load() >= maxShapes {
		return pathshape.Rest
	}
	return segment
}

func (a *API) budget(n int) (used *atomic.Int32, most int32) {
	if n < shallowSegments {
		return &a.shallow, maxShallow
	}
	return &a.deep, maxDeep
}
