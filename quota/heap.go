package quota

import "container/heap"

// A place is what an element of a ranking knows of its position.
type place struct{ index int }

func (p *place) position() *int { return &p.index }

type ranked[T any] interface {
	before(T) bool
	position() *int
}

// A ranking is a heap whose first element comes before all others.
type ranking[T ranked[T]] []T

func (r *ranking[T]) add(x T)    { heap.Push(r, x) }
func (r *ranking[T]) remove(x T) { heap.Remove(r, *x.position()) }
func (r *ranking[T]) fix(x T)    { heap.Fix(r, *x.position()) }

func (r ranking[T]) Len() int           { return len(r) }
func (r ranking[T]) Less(i, j int) bool { return r[i].before(r[j]) }

func (r ranking[T]) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	*r[i].position(), *r[j].position() = i, j
}

func (r *ranking[T]) Push(x any) {
	*x.(T).position() = len(*r)
	*r = append(*r, x.(T))
}

func (r *ranking[T]) Pop() any {
	last := len(*r) - 1
	clear((*r)[last:])
	*r = (*r)[:last]
	return nil
}
