// Package deadline orders named deadlines, so that the next is found without looking at the rest.
package deadline

import (
	"container/heap"
	"time"
)

// Queue holds at most one deadline for each key. Equal deadlines come out in key order. The zero value is empty.
type Queue struct {
	byKey map[string]*entry
	order entries
}

type entry struct {
	key   string
	due   time.Time
	index int
}

// Set adds or moves a deadline.
func (q *Queue) Set(key string, due time.Time) {
	if e, ok := q.byKey[key]; ok {
		e.due = due
		heap.Fix(&q.order, e.index)
		return
	}
	if q.byKey == nil {
		q.byKey = map[string]*entry{}
	}
	e := &entry{key: key, due: due}
	q.byKey[key] = e
	heap.Push(&q.order, e)
}

// Remove drops a deadline, if there is one.
func (q *Queue) Remove(key string) {
	if e, ok := q.byKey[key]; ok {
		heap.Remove(&q.order, e.index)
		delete(q.byKey, key)
	}
}

// Next returns the earliest deadline and leaves it in place.
func (q *Queue) Next() (key string, due time.Time, ok bool) {
	if len(q.order) == 0 {
		return "", time.Time{}, false
	}
	return q.order[0].key, q.order[0].due, true
}

type entries []*entry

func (h entries) Len() int { return len(h) }

func (h entries) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].key < h[j].key
}

func (h entries) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entries) Push(x any) {
	e := x.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *entries) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
