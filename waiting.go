package berth

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

// maxWaiting is how many connections from the network may be without a request, with ample memory.
const maxWaiting = 8192

// waitingRoom holds the connections that are idle, or still sending a header. When it is full, the one that has waited
// longest is closed: if newcomers were refused, a stranger could keep everyone out.
type waitingRoom struct {
	size int

	mu     sync.Mutex
	queue  list.List // of net.Conn, oldest first
	places map[net.Conn]*list.Element
}

func newWaitingRoom(size int) *waitingRoom {
	return &waitingRoom{size: size, places: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState, for which a connection is active only once its header is complete.
func (w *waitingRoom) track(conn net.Conn, state http.ConnState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if place, waits := w.places[conn]; waits {
		w.queue.Remove(place)
		delete(w.places, conn)
	}
	if state != http.StateNew && state != http.StateIdle {
		return
	}
	if w.places[conn] = w.queue.PushBack(conn); w.queue.Len() > w.size {
		oldest := w.queue.Remove(w.queue.Front()).(net.Conn)
		delete(w.places, oldest)
		go oldest.Close() // which can wait for the peer, under TLS or on a node's link
	}
}
